"""A table as a stream of Polars frames, from Parquet, Arrow or memory."""

import io
import json
import math
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import polars as pl

from stages.core.errors import UserError
from stages.ingest.files import DataFile, opened, unpacked
from stages.ingest.nested import Flattener, is_vector
from stages.ingest.params import DataParams
from stages.ingest.reader import Origin
from stages.ingest.spelling import quoted

_STARTS = {"parquet": (b"PAR1",), "arrow": (b"ARROW1", b"\xff\xff\xff\xff")}
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
SMALL_FILE_BYTES = 8 << 20
_HEAD_ROWS = 1 << 16
_NESTED_HEAD_ROWS = 1000
_MOST_JOINED_ROWS = 1 << 18
_FILE = "\0file"
_WINDOWS = 8
_LEAST_WINDOW_CELLS, _MOST_WINDOW_CELLS = 1 << 22, 1 << 26


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    has_header: bool = True
    decimal: str = "."
    notes: tuple[str, ...] = ()
    numbered: tuple[str, ...] = ()
    """Columns that were made from query sizes."""


class Table(Protocol):
    """Prints as its source."""

    layout: Layout

    def frames(
        self, used: Collection[str], numeric: Collection[str]
    ) -> Iterator[tuple[pl.DataFrame, Origin]]:
        """A pass. Frames need hold only the `used` columns, and may parse the `numeric` ones."""


class ColumnarTable:
    """Typed columns, in memory or in a Parquet or Arrow file."""

    def __init__(
        self,
        frame: pl.LazyFrame,
        source: str,
        params: DataParams,
        first_row: int,
        is_small: bool = True,
        room: float = math.inf,
    ) -> None:
        self._frame, self._source, self._first_row = frame, source, first_row
        self._flatten, self._params, self._room = Flattener(params), params, room
        with reading(source):
            head = frame.head(_HEAD_ROWS if is_small else 0).collect()
            self._is_nested = any(dtype.is_nested() for dtype in head.dtypes)
            # A small file of sparse vectors can be large once they are dense.
            is_small &= head.height < _NESTED_HEAD_ROWS or not any(map(is_vector, head.dtypes))
            if self._is_nested and not is_small:
                head = frame.head(_NESTED_HEAD_ROWS).collect()
        self.is_whole = is_small and head.height < _HEAD_ROWS
        if self._is_nested:
            head = self._flatten(head, self._origin(first_row, head))
        self._whole = head if self.is_whole else None
        self.layout = Layout(tuple(head.columns), decimal=params.decimal_mark or ".")

    def __str__(self) -> str:
        return self._source

    def frames(
        self, used: Collection[str], numeric: Collection[str]
    ) -> Iterator[tuple[pl.DataFrame, Origin]]:
        row = self._first_row
        with reading(self._source):
            for frame in self._slices(used):
                origin = self._origin(row, frame)
                is_flat = self.is_whole or not self._is_nested
                yield frame if is_flat else self._flattened(frame, origin), origin
                row += frame.height

    def _flattened(self, frame: pl.DataFrame, origin: Origin) -> pl.DataFrame:
        flat = self._flatten(frame, origin)
        if flat.width > len(self.layout.names):
            name = min({*flat.columns} - {*self.layout.names}).rpartition(".")[0]
            raise UserError(
                f"{self}: {quoted(name)} is null in the first {_NESTED_HEAD_ROWS:,} rows, so its "
                "length is unknown. Write lists of nulls there, or add it to data.ignore."
            )
        return flat

    def _origin(self, row: int, frame: pl.DataFrame) -> Origin:
        return Origin(self._source, np.arange(row, row + frame.height), "row")

    def _slices(self, used: Collection[str]) -> Iterator[pl.DataFrame]:
        frame, names = self._frame, self.layout.names
        columns = [index for index, name in enumerate(names) if name in used] or [0]
        width = len(names) if self._is_nested else len(columns)
        size = batch_rows(self._params, width)
        if (whole := self._whole) is not None:
            yield from whole.iter_slices(size) if whole.height > size else [whole]
            return
        if width < len(names):
            frame = frame.select(pl.nth(columns))
        rows = 0 if self._room == math.inf else frame.select(pl.len()).collect().item()
        if 8 * rows * width <= self._room:
            yield from frame.collect_batches(chunk_size=size)
            return
        # Polars would read a Parquet file's row groups far ahead. A window decodes every group
        # that it touches, so windows are few.
        cells = np.clip(rows * width // _WINDOWS, _LEAST_WINDOW_CELLS, _MOST_WINDOW_CELLS)
        window = max(1, int(cells) // width)
        for top in range(0, rows, window):
            yield from frame.slice(top, window).collect().iter_slices(size)


def open_columnar(file: DataFile, form: str, params: DataParams, room: float) -> ColumnarTable:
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
    is_small = file.size <= SMALL_FILE_BYTES
    return ColumnarTable(
        frame, str(file), params, 1, is_small, room if form == "parquet" else math.inf
    )


def pandas_index(file: DataFile) -> list[str]:
    """The columns of a Parquet file that were the index of the frame which pandas wrote."""
    with suppress(pl.exceptions.PolarsError, OSError, LookupError, TypeError, ValueError):
        index = json.loads(pl.read_parquet_metadata(file.path)["pandas"])["index_columns"]
        return [name for name in index if isinstance(name, str)]
    return []


class JoinedFiles:
    """Small Parquet files with the same flat columns, which Polars reads far faster together."""

    def __init__(self, frame: pl.DataFrame, files: list[DataFile], params: DataParams) -> None:
        found = frame.drop_in_place(_FILE).alias("path").rle().struct.unnest()
        names = {os.path.abspath(file.path): str(file) for file in files}
        self._frame, self._size = frame, batch_rows(params, frame.width)
        self._origin = Origin.joined(
            [Origin(names[path], np.arange(size) + 1, "row") for size, path in found.iter_rows()]
        )
        self.layout = Layout(tuple(frame.columns), decimal=params.decimal_mark or ".")

    @staticmethod
    def of(files: list[DataFile], params: DataParams) -> "JoinedFiles | None":
        """None if they must be read one by one, which also names any that is at fault."""
        paths = [os.path.abspath(file.path) for file in files]
        try:
            scan = pl.scan_parquet(
                paths, glob=False, hive_partitioning=False, include_file_paths=_FILE
            )
            frame = scan.head(_MOST_JOINED_ROWS).collect()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            return None
        is_flat = not any(dtype.is_nested() for dtype in frame.dtypes)
        return (
            JoinedFiles(frame, files, params)
            if is_flat and 0 < frame.height < _MOST_JOINED_ROWS
            else None
        )

    def __str__(self) -> str:
        return self._origin.source

    def frames(
        self, used: Collection[str], numeric: Collection[str]
    ) -> Iterator[tuple[pl.DataFrame, Origin]]:
        for top in range(0, self._frame.height, self._size):
            frame = self._frame.slice(top, self._size)
            yield frame, self._origin.take(np.arange(top, top + frame.height))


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
