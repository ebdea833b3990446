"""What a table's file gives, and those with typed columns: Parquet, Arrow, or a frame in memory."""

import io
import json
import math
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
import polars as pl

from stages.core.errors import UserError
from stages.ingest.formats.nested import Flattener, is_vector
from stages.ingest.formats.text import unpacked
from stages.ingest.messages import Origin, quoted
from stages.ingest.params import DataParams
from stages.ingest.sources.files import DataFile, opened

SMALL_FILE_BYTES = 8 << 20
SMALL_ROWS = 1 << 16
_STARTS = {"parquet": (b"PAR1",), "arrow": (b"ARROW1", b"\xff\xff\xff\xff")}
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_NESTED_HEAD_ROWS = 1000
_MOST_JOINED_ROWS = 1 << 18
_FILE = "\0file"
_WINDOWS = 8
_LEAST_WINDOW_CELLS, _MOST_WINDOW_CELLS = 1 << 22, 1 << 26

Frames: TypeAlias = Iterator[tuple[pl.DataFrame, Origin]]


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    has_header: bool = True
    decimal: str | None = None
    """The mark that the file shows, if it does."""
    notes: tuple[str, ...] = ()
    numbered: tuple[str, ...] = ()
    """Columns that were made from query sizes."""


class TableFile(Protocol):
    """Prints as its source."""

    layout: Layout

    def frames(self, used: Collection[str], numeric: Collection[str]) -> Frames:
        """A pass. Frames need hold only the `used` columns, and may parse the `numeric` ones."""


@dataclass
class ColumnarFile:
    frame: pl.DataFrame | pl.LazyFrame
    source: str
    params: DataParams
    flatten: Flattener | None = None
    first_row: int = 1
    is_small: bool = False
    room: float = math.inf
    origin: Origin | None = None
    """Of all rows, if they come from several files."""

    def __post_init__(self) -> None:
        with reading(self.source):
            schema = self.frame.collect_schema()
            names, self._growth = schema.names(), 1
            if not any(dtype.is_nested() for dtype in schema.values()):
                self.flatten = None
            if self.flatten:
                # A small file of sparse vectors can be large once they are dense.
                is_small = self.is_small and not any(map(is_vector, schema.values()))
                head = (
                    self.frame.lazy().head(SMALL_ROWS if is_small else _NESTED_HEAD_ROWS).collect()
                )
                flat, _ = self.flatten(head, self._origin(0, head))
                names, self._growth = flat.columns, 1 + flat.height // (head.height + 1)
        self.layout = Layout(tuple(names))

    def __str__(self) -> str:
        return self.source

    def frames(self, used: Collection[str], numeric: Collection[str]) -> Frames:
        top = 0
        with reading(self.source):
            for frame in self._slices(used):
                origin, top = self._origin(top, frame), top + frame.height
                if self.flatten:
                    frame, origin = self.flatten(frame, origin)
                if frame.width > len(self.layout.names):
                    name = min({*frame.columns} - {*self.layout.names}).rpartition(".")[0]
                    raise UserError(
                        f"{self}: {quoted(name)} is null in the first {_NESTED_HEAD_ROWS:,} rows, "
                        "so its length is unknown. Write lists of nulls, or add it to data.ignore."
                    )
                yield frame, origin

    def _origin(self, top: int, frame: pl.DataFrame) -> Origin:
        rows = np.arange(top, top + frame.height)
        return (
            self.origin.take(rows)
            if self.origin
            else Origin(self.source, rows + self.first_row, "row")
        )

    def _slices(self, used: Collection[str]) -> Iterator[pl.DataFrame]:
        frame, names = self.frame, self.layout.names
        columns = [index for index, name in enumerate(names) if name in used] or [0]
        width = len(names) if self.flatten else len(columns)
        size = max(1, batch_rows(self.params, width) // self._growth)
        if isinstance(frame, pl.DataFrame):
            yield from frame.iter_slices(size) if frame.height > size else [frame]
            return
        if width < len(names):
            frame = frame.select(pl.nth(columns))
        rows = 0 if self.room == math.inf else frame.select(pl.len()).collect().item()
        if 8 * rows * width * self._growth <= self.room:
            yield from frame.collect_batches(chunk_size=size)
            return
        # Polars would read a Parquet file's row groups far ahead. A window decodes every group
        # that it touches, so windows are few.
        cells = np.clip(rows * width // _WINDOWS, _LEAST_WINDOW_CELLS, _MOST_WINDOW_CELLS)
        window = max(1, int(cells) // width // self._growth)
        for top in range(0, rows, window):
            yield from frame.slice(top, window).collect().iter_slices(size)


def open_columnar(
    file: DataFile, form: str, params: DataParams, flatten: Flattener | None, room: float
) -> ColumnarFile:
    if file.lake:
        return ColumnarFile(file.lake.scan(), str(file), params, flatten, room=room)
    with opened(file) as stream, reading(str(file)):
        start = stream.read(6)
        content: Any = file.path
        if file.compressed:
            if not start.startswith(_STARTS[form]):
                raise UserError(f"{file} does not unpack to {form}. Check data.format.")
            content = unpacked(file, params.limits)
        if form == "parquet":
            frame = pl.scan_parquet(content, glob=False, hive_partitioning=False)
        elif start == b"ARROW1":
            frame = pl.scan_ipc(content, glob=False, hive_partitioning=False)
        else:
            # Unlike a file, a stream that is cut off still parses.
            stream.seek(-len(_END_OF_STREAM), io.SEEK_END)
            if stream.read() != _END_OF_STREAM:
                raise UserError(f"{file} is cut off, or is not Arrow. Write it again.")
            frame = pl.read_ipc_stream(content).lazy()
    is_small, room = file.size <= SMALL_FILE_BYTES, room if form == "parquet" else math.inf
    return ColumnarFile(frame, str(file), params, flatten, 1, is_small, room)


def read_together(files: list[DataFile], params: DataParams) -> ColumnarFile | None:
    """Small Parquet files with the same flat columns, which Polars reads far faster in one call.

    None if they must be read one by one, which also names any that is at fault.
    """
    names = {os.path.abspath(file.path): str(file) for file in files}
    try:
        scan = pl.scan_parquet(
            [*names], glob=False, hive_partitioning=False, include_file_paths=_FILE
        )
        if any(dtype.is_nested() for dtype in scan.collect_schema().values()):
            return None
        frame = scan.head(_MOST_JOINED_ROWS).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        return None
    if not 0 < frame.height < _MOST_JOINED_ROWS:
        return None
    sizes = frame.drop_in_place(_FILE).alias("path").rle().struct.unnest().iter_rows()
    origin = Origin.joined([Origin(names[path], np.arange(n) + 1, "row") for n, path in sizes])
    return ColumnarFile(frame, origin.source, params, origin=origin)


def pandas_index(file: DataFile) -> list[str]:
    """The columns of a Parquet file that were the index of the frame which pandas wrote."""
    with suppress(pl.exceptions.PolarsError, OSError, LookupError, TypeError, ValueError):
        index = json.loads(pl.read_parquet_metadata(file.path)["pandas"])["index_columns"]
        return [name for name in index if isinstance(name, str)]
    return []


def batch_rows(params: DataParams, width: int) -> int:
    return max(1, min(params.batch_rows, params.batch_cells // max(width, 1)))


@contextmanager
def reading(source: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise UserError(
            f"{source} cannot be read ({str(error).partition(chr(10))[0]}). "
            "It may be cut off; if it is whole, set data.format."
        ) from None
