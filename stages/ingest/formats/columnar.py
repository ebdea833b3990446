"""What a table's file gives, and those with typed columns: Parquet, Arrow, or a frame in memory."""

import io
import json
import math
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from stages.core.errors import UserError
from stages.ingest.formats.nested import Flattener
from stages.ingest.formats.text import unpacked
from stages.ingest.messages import Origin
from stages.ingest.params import DataParams
from stages.ingest.sources.files import DataFile, opened

POLARS_ERRORS = pl.exceptions.PolarsError, pl.exceptions.PanicException
_STARTS = {"parquet": (b"PAR1",), "arrow": (b"ARROW1", b"\xff\xff\xff\xff")}
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_AS_NAMED: dict[str, Any] = {"glob": False, "hive_partitioning": False}
_HEAD_ROWS = 1000
_MOST_JOINED_ROWS = 1 << 18
_FILE = "\0file"
_WINDOWS = 8
_LEAST_WINDOW_CELLS, _MOST_WINDOW_CELLS = 1 << 22, 1 << 26

Frames: TypeAlias = Iterator[tuple[pl.DataFrame, Origin]]


@dataclass(frozen=True)
class TableFile:
    """One file, or several small ones that are read together and go by the first's name."""

    source: str
    names: tuple[str, ...]
    frames: Callable[[Collection[str], Collection[str]], Frames]
    """A pass. It is given the columns that are used, and those of them that may be numbers."""
    has_header: bool = True
    decimal: str | None = None
    """The mark that the file shows, if it does."""
    notes: tuple[str, ...] = ()
    numbered: tuple[str, ...] = ()
    """Columns that were made from query sizes."""


def open_columnar(
    file: DataFile, form: str, params: DataParams, flatten: Flattener | None, room: float
) -> TableFile:
    """More than `room` bytes of Parquet are read in windows."""
    source, room = str(file), room if form == "parquet" else math.inf
    with reading(source):
        schema = (table := _scan(file, form, params)).collect_schema()
    flatten = flatten if any(dtype.is_nested() for dtype in schema.values()) else None
    names, growth = schema.names(), 1

    def flattened(slices: Iterable[pl.DataFrame]) -> Frames:
        top = 1 if file.frame is None else 0  # Python counts from 0.
        with reading(source):
            for frame in slices:
                origin = Origin(source, np.arange(top, top := top + frame.height), "row")
                yield flatten(frame, origin) if flatten else (frame, origin)

    def frames(used: Collection[str], _: object = ()) -> Frames:
        places = [at for at, name in enumerate(schema) if flatten or name in used] or [0]
        width = len(names if flatten else places)
        size = max(1, params.rows_of_batch(width) // growth)
        if isinstance(table, pl.DataFrame):
            return flattened(table.iter_slices(size) if table.height > size else [table])
        chosen = table if len(places) == len(schema) else table.select(pl.nth(places))
        return flattened(_slices(chosen, size, width * growth, room))

    if flatten:
        with reading(source):
            head = table.lazy().head(_HEAD_ROWS).collect()
        [(flat, _)] = flattened([head])
        names, growth = flat.columns, 1 + flat.height // (head.height + 1)
        # A list that has been null so far gives no columns until its length shows.
        for flat, _ in frames(()) if flatten.is_unsure else ():
            names = flat.columns
            if not flatten.is_unsure:
                break
    return TableFile(source, tuple(names), frames)


def _scan(file: DataFile, form: str, params: DataParams) -> pl.LazyFrame | pl.DataFrame:
    if file.lake or file.frame is not None:
        return file.lake.scan() if file.lake else file.frame
    with opened(file) as stream:
        start = stream.read(6)
        if file.compressed and not start.startswith(_STARTS[form]):
            raise UserError(f"{file} does not unpack to {form}. Check data.format.")
        content: Any = unpacked(file, params.limits) if file.compressed else file.path
        if form == "parquet" or start == b"ARROW1":
            return (pl.scan_parquet if form == "parquet" else pl.scan_ipc)(content, **_AS_NAMED)
        # Unlike a file, a stream that is cut off still parses.
        stream.seek(-len(_END_OF_STREAM), io.SEEK_END)
        if stream.read() != _END_OF_STREAM:
            raise UserError(f"{file} is cut off, or is not Arrow. Write it again.")
        return pl.read_ipc_stream(content)


def _slices(table: pl.LazyFrame, size: int, row_cells: int, room: float) -> Iterator[pl.DataFrame]:
    rows = 0 if room == math.inf else table.select(pl.len()).collect().item()
    if 8 * rows * row_cells <= room:
        yield from table.collect_batches(chunk_size=size)
        return
    # Polars would read a Parquet file's row groups far ahead. A window decodes every group that it
    # touches, so windows are few.
    cells = np.clip(rows * row_cells // _WINDOWS, _LEAST_WINDOW_CELLS, _MOST_WINDOW_CELLS)
    for top in range(0, rows, window := max(1, int(cells) // row_cells)):
        yield from table.slice(top, window).collect().iter_slices(size)


def read_together(files: list[DataFile], params: DataParams) -> TableFile | None:
    """Small Parquet files with the same flat columns, which Polars reads far faster in one call.

    None if they must be read one by one, which also names any that is at fault.
    """
    names = {os.path.abspath(file.path): str(file) for file in files}
    try:
        scan = pl.scan_parquet([*names], include_file_paths=_FILE, **_AS_NAMED)
        if any(dtype.is_nested() for dtype in scan.collect_schema().values()):
            return None
        frame = scan.head(_MOST_JOINED_ROWS).collect()
    except (*POLARS_ERRORS, OSError):
        return None
    if not 0 < frame.height < _MOST_JOINED_ROWS:
        return None
    sizes = frame.drop_in_place(_FILE).alias("path").rle().struct.unnest().iter_rows()
    origin = Origin.joined([Origin(names[path], np.arange(n) + 1, "row") for n, path in sizes])
    size = params.rows_of_batch(frame.width)
    slices = [slice(top, top + size) for top in range(0, frame.height, size)]
    batches = [(frame[rows], origin.take(rows)) for rows in slices]
    return TableFile(origin.source, tuple(frame.columns), lambda *_: iter(batches))


def pandas_index(file: DataFile) -> list[str]:
    """The columns of a Parquet file that were the index of the frame which pandas wrote."""
    with suppress(*POLARS_ERRORS, OSError, LookupError, TypeError, ValueError):
        index = json.loads(pl.read_parquet_metadata(file.path)["pandas"])["index_columns"]
        return [name for name in index if isinstance(name, str)]
    return []


@contextmanager
def reading(source: str) -> Iterator[None]:
    try:
        yield
    except (*POLARS_ERRORS, OSError) as error:
        raise UserError(
            f"{source} cannot be read ({str(error).partition(chr(10))[0]}). "
            "It may be cut off; if it is whole, set data.format."
        ) from None
