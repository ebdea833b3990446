"""Writes a table of results, in parts, so that `output` holds all of it or is left as it was."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from stages.core.errors import UserError
from stages.core.store import staged
from stages.ingest import DataParams, input_files

if TYPE_CHECKING:
    import polars as pl

TABLE_FORMATS = {".csv": "csv", ".tsv": "tsv", ".parquet": "parquet", ".pq": "parquet"}
_RECORDS = ("config.json", "history.json", "manifest.json", "model.json", "summary.json")
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_PLAIN_NUMBER = r"^-\d+(\.\d+)?$"


def format_by_suffix(output: str, formats: dict[str, str]) -> str:
    """The format that `formats` lists for the ending of `output`."""
    path = Path(output).expanduser()
    if path.is_dir():
        raise UserError(f"output={output} is a folder; name a file.")
    if path.suffix.lower() not in formats:
        raise UserError(f"output={output} must end in one of {', '.join(formats)}.")
    return formats[path.suffix.lower()]


@contextmanager
def replacing(output: str, data: DataParams | None = None) -> Iterator[Path]:
    """A temporary name that becomes `output` if the block succeeds.

    Refuses an `output` that is a run's own record, or one of the files of `data`.
    """
    path = Path(output).expanduser().resolve()
    if path.exists() and not path.is_file():
        raise UserError(f"output={output} is not a regular file; name one.")
    if path.exists() and data and any(map(path.samefile, input_files("test", data))):
        raise UserError(f"output={output} is the data being scored. Name another file.")
    in_a_run = any((folder / "manifest.json").is_file() for folder in path.parents[:2])
    if in_a_run and path.name in _RECORDS and path.exists():
        raise UserError(f"output={output} is a run's own {path.stem}. Name another file.")
    if blocker := next((parent for parent in path.parents if parent.is_file()), None):
        raise UserError(f"output: cannot write {output}, because {blocker} is a file.")
    try:
        with staged(path) as draft:
            yield draft
    except OSError as error:
        raise UserError(f"output: cannot write {output}: {error.strerror or error}.") from error


def write_table(parts: Iterable["pl.DataFrame"], path: Path, form: str) -> list[str]:
    """Writes the parts as one table, holding one at a time, and returns any warnings."""
    if form == "parquet":
        _write_parquet(parts, path)
        return []
    import polars as pl

    separator, escaped, names = "\t" if form == "tsv" else ",", 0, None
    with path.open("wb") as file:
        for part in parts:
            tables = [part]
            if names is None:
                names = part.columns
                tables.insert(0, pl.DataFrame([names], orient="row"))
            for table in tables:
                columns, counts = zip(*map(_kept_as_text, table), strict=True)
                pl.DataFrame(columns).write_csv(file, include_header=False, separator=separator)
                escaped += sum(counts)
    warning = (
        f"{escaped:,} cells would be formulas in a spreadsheet, so each was written with ' before "
        "it. A .parquet output keeps them as they are."
    )
    return [warning] if escaped else []


def _kept_as_text(column: "pl.Series") -> tuple["pl.Series", int]:
    """The column with an apostrophe before each formula, and the number of those."""
    if column.dtype.is_numeric():
        return column, 0
    is_formula = column.str.contains(_FORMULA) & ~column.str.contains(_PLAIN_NUMBER)
    return column.zip_with(~is_formula, "'" + column), int(is_formula.sum())


def _write_parquet(parts: Iterable["pl.DataFrame"], path: Path) -> None:
    import polars as pl

    with TemporaryDirectory(prefix=".parts-", dir=path.parent) as folder:
        scans = []
        for number, part in enumerate(parts):
            part.write_ipc(stored := Path(folder, str(number)))
            scans.append(pl.scan_ipc(stored, glob=False, hive_partitioning=False))
        # Relaxed, because ids may be numbers in one part and text in another.
        table = pl.concat(scans, how="vertical_relaxed")
        try:
            table.sink_parquet(path)
        except pl.exceptions.ComputeError as error:  # As which it reports a full disk.
            raise OSError(str(error)) from error
