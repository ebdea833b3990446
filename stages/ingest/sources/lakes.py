"""Delta and Iceberg tables, whose own log says which of their files count."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stages.core.errors import UserError
from stages.ingest.sources import object_stores

_VERSIONED = re.compile(r"(.+?)/*(?:@v(\d+))?", re.S)
_METADATA = re.compile(r"v?(\d*).*\.metadata\.json")


@dataclass(frozen=True)
class LakeTable:
    kind: str
    location: str
    version: int
    log: str
    """Delta's folder, or Iceberg's metadata file."""
    commit: Path
    """The file that made this version. Data files never change, so it stands for them all."""

    def __str__(self) -> str:
        return f"{self.location}@v{self.version}"

    def scan(self) -> Any:
        import polars as pl

        with _explained(self.kind, str(self)):
            if self.kind == "Delta":
                return pl.scan_delta(_delta_in_order(self.log, self.version))
            return pl.scan_iceberg(self.log, snapshot_id=self.version)


def lake_at(entry: str, key: str) -> LakeTable | None:
    """The table at `FOLDER` or `FOLDER@vVERSION`, or None for any other location."""
    location, written = found.groups() if (found := _VERSIONED.fullmatch(entry)) else ("", None)
    root = location if object_stores.is_url(location) else os.path.expanduser(location)
    kind = "Iceberg" if root.endswith(".metadata.json") else location and _kind_of(root, key)
    if not kind:
        return None
    version = None if written is None else int(written)
    with _explained(kind, f"{key}: {entry}"):
        log, version, commit = (_delta if kind == "Delta" else _iceberg)(root, version, key)
    if object_stores.is_url(commit):
        return LakeTable(kind, location, version, log, object_stores.fetch(commit, key))
    return LakeTable(kind, location, version, log, Path(re.sub("^file:(//)?", "", commit)))


def refuse_parts_of_lakes(files: Iterable[str], key: str) -> None:
    """A table's folder also holds deleted files, which a glob or a folder would take in."""
    folders = {
        file[: cut.start()] for file in files for cut in re.finditer("(?<![:/])/(?!/)", file)
    }
    for folder in sorted(filter(None, folders)):
        kind = _kind_of(folder, key)
        if kind == "Delta" or (kind and f"{folder}/data" in folders):
            raise UserError(
                f"{key} covers files of the {kind} table {folder}, which may have been deleted "
                "from it. Name that folder alone, and choose rows with data.filter."
            )


def _names(folder: str, key: str) -> list[str]:
    if object_stores.is_url(folder):
        return object_stores.listing(folder, key)
    return os.listdir(folder) if os.access(f"{folder}/.", os.R_OK) else []


def _kind_of(folder: str, key: str) -> str | None:
    if _names(f"{folder}/_delta_log", key):
        return "Delta"
    if _names(f"{folder}/.hoodie", key) or os.path.isdir(f"{folder}/.hoodie"):
        raise UserError(
            f"{key}: {folder} is a Hudi table, which is not read. Export it as Parquet."
        )
    return "Iceberg" if any(map(_METADATA.fullmatch, _names(f"{folder}/metadata", key))) else None


def _delta(root: str, version: int | None, key: str) -> tuple[str, int, str]:
    from deltalake import DeltaTable

    version = DeltaTable(root, version).version()
    names = [name for name in _names(f"{root}/_delta_log", key) if name[:20] == f"{version:020}"]
    commit = min(names, key=lambda name: (name[20:] != ".json", name))
    return root, version, f"{root}/_delta_log/{commit}"


def _delta_in_order(root: str, version: int) -> Any:
    """Its files oldest first. The library's own order changes when the log is compacted."""
    import polars as pl
    from deltalake import DeltaTable

    table: Any = DeltaTable(root, version)
    files = pl.DataFrame(table.get_add_actions())
    files = files.with_columns(uri=pl.Series(table.file_uris(), dtype=pl.String))
    files = files.sort("modification_time", "path")
    table.file_uris, table.get_add_actions = files.drop_in_place("uri").to_list, lambda: files
    return table


def _iceberg(root: str, version: int | None, key: str) -> tuple[str, int, str]:
    from pyiceberg.table import StaticTable

    log = root
    if not root.endswith(".metadata.json"):
        found = filter(None, map(_METADATA.fullmatch, _names(f"{root}/metadata", key)))
        *earlier, (number, name) = sorted((int(each[1] or 0), each[0]) for each in found)
        if earlier and earlier[-1][0] == number:
            raise ValueError(f"{earlier[-1][1]} or {name} may be current; name the one that is")
        log = f"{root}/metadata/{name}"
    table = StaticTable.from_metadata(log)
    snapshot = table.current_snapshot() if version is None else table.snapshot_by_id(version)
    if snapshot is None:
        raise ValueError("it has no such snapshot")
    return log, snapshot.snapshot_id, snapshot.manifest_list


@contextmanager
def _explained(kind: str, source: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except ImportError:
        raise UserError(
            f"{source} is a table of {kind}, which needs an extra. In Rankline's folder, run "
            f'pip install ".[{kind.lower()}]".'
        ) from None
    except Exception as error:  # Each library has kinds of its own, with no common base.
        cause = str(error).partition("\n")[0].partition("<")[0]
        raise UserError(
            f"{source} cannot be read as a table of {kind} ({cause}). Check that the table is "
            "whole, and that the version is still kept."
        ) from None
