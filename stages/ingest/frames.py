"""A table as a stream of Polars frames, from Parquet, Arrow, JSON Lines or memory."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import polars as pl

from pipelines.errors import UserError
from stages.ingest.files import DataFile, opened, text_blocks
from stages.ingest.params import DataParams
from stages.ingest.reader import Origin
from stages.ingest.spelling import listed, quoted

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_BATCH_CELLS = 1 << 21
_WINDOWS = 8
_LEAST_WINDOW_CELLS, _MOST_WINDOW_CELLS = 1 << 22, 1 << 26
_STRING_OR_NAN = re.compile(rb'("(?:[^"\\\n]|\\.)*")|\bNaN\b')


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    has_header: bool = True
    decimal: str = "."
    notes: tuple[str, ...] = ()
    numbered: tuple[str, ...] = ()
    """Columns that were made from query sizes."""


class Table(Protocol):
    """Prints as its source. Each iteration starts again, and every frame has `layout.names`."""

    layout: Layout

    def __iter__(self) -> Iterator[tuple[pl.DataFrame, Origin]]: ...


class ColumnarTable:
    """Typed columns, in memory or in a Parquet or Arrow file."""

    def __init__(
        self,
        frame: pl.LazyFrame,
        source: str,
        params: DataParams,
        first_row: int,
        in_windows: bool = False,
    ) -> None:
        self._frame, self._source, self._first_row = frame, source, first_row
        self._flatten, self._in_windows = _Flattener(params), in_windows
        with reading(source):
            head = frame.head(1000).collect()
        head = self._flatten(head, Origin(source, np.arange(head.height) + first_row, "row"))
        self._rows = batch_rows(params, head.width)
        self.layout = Layout(tuple(head.columns), decimal=params.decimal_mark or ".")

    def __str__(self) -> str:
        return self._source

    def __iter__(self) -> Iterator[tuple[pl.DataFrame, Origin]]:
        row = self._first_row
        with reading(self._source):
            for frame in self._frames():
                origin = Origin(self._source, np.arange(row, row + frame.height), "row")
                yield self._flatten(frame, origin), origin
                row += frame.height

    def _frames(self) -> Iterator[pl.DataFrame]:
        if not self._in_windows:
            yield from self._frame.collect_batches(chunk_size=self._rows)
            return
        # Polars would read a Parquet file's row groups far ahead. A window decodes every group
        # that it touches, so windows are few.
        rows, width = self._frame.select(pl.len()).collect().item(), max(len(self.layout.names), 1)
        cells = np.clip(rows * width // _WINDOWS, _LEAST_WINDOW_CELLS, _MOST_WINDOW_CELLS)
        size = max(1, int(cells) // width)
        for top in range(0, rows, size):
            yield from self._frame.slice(top, size).collect().iter_slices(self._rows)


def open_columnar(file: DataFile, form: str, params: DataParams) -> ColumnarTable:
    with opened(file) as stream, reading(str(file)):
        is_arrow_file = stream.read(6) == b"ARROW1"
        stream.seek(0)
        content: Any = io.BytesIO(stream.read()) if file.compressed else file.path
        if form == "parquet":
            frame = pl.scan_parquet(content, glob=False, hive_partitioning=False)
        elif is_arrow_file:
            frame = pl.scan_ipc(content, glob=False, hive_partitioning=False)
        else:
            # Unlike a file, a stream that is cut off still parses.
            stream.seek(-len(_END_OF_STREAM), io.SEEK_END)
            if stream.read() != _END_OF_STREAM:
                raise UserError(f"{file} is cut off, or is not Arrow. Write it again.")
            frame = pl.read_ipc_stream(content).lazy()
    return ColumnarTable(frame, str(file), params, first_row=1, in_windows=form == "parquet")


def batch_rows(params: DataParams, width: int) -> int:
    return max(1, min(params.batch_rows, _BATCH_CELLS // max(width, 1)))


class JsonLinesTable:
    """One object a line. A key that a line lacks is missing there."""

    def __init__(self, file: DataFile, params: DataParams) -> None:
        self._file, self._params, self._flatten = file, params, _Flattener(params)
        names: dict[str, None] = {}
        for frame, _ in self._frames():
            names |= dict.fromkeys(frame.columns)
        # A list or object that is null throughout one block shows there as a plain column.
        parents = {name.rpartition(".")[0] for name in names}
        self.layout = Layout(
            tuple(name for name in names if not name or name not in parents),
            decimal=params.decimal_mark or ".",
        )

    def __str__(self) -> str:
        return str(self._file)

    def __iter__(self) -> Iterator[tuple[pl.DataFrame, Origin]]:
        for frame, origin in self._frames():
            if strays := [
                name
                for name in set(frame.columns) - set(self.layout.names)
                if frame[name].null_count() < frame.height
            ]:
                row = frame[strays[0]].is_not_null().arg_true()[0]
                raise UserError(
                    f"{origin(row)}: {listed(strays)} is a plain value here, and a list or object "
                    "elsewhere. Write it one way."
                )
            absent = set(self.layout.names) - set(frame.columns)
            frame = frame.with_columns(pl.lit(None).alias(name) for name in absent)
            yield frame[list(self.layout.names)], origin

    def _frames(self) -> Iterator[tuple[pl.DataFrame, Origin]]:
        for text, first in text_blocks(self._file, self._params.encoding, self._params.block_bytes):
            if b"NaN" in text:  # Not JSON, but Python writes it.
                text = _STRING_OR_NAN.sub(lambda found: found[1] or b"null", text)
            lines = {n: line for n, line in enumerate(text.split(b"\n"), first) if line.strip()}
            if not lines:
                continue
            origin = Origin(str(self), np.fromiter(lines, np.int64))
            try:
                frame = pl.read_ndjson(b"\n".join(lines.values()), infer_schema_length=None)
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
                raise self._error(lines) from None
            if frame.height != len(lines):
                raise self._error(lines)
            yield self._flatten(frame, origin), origin

    def _error(self, lines: dict[int, bytes]) -> UserError:
        def refuse(word: str) -> None:
            raise ValueError(f"{word} is not allowed")

        for number, line in lines.items():
            try:
                if not isinstance(json.loads(line, parse_constant=refuse), dict):
                    raise ValueError("it is not an object")
            except (ValueError, RecursionError) as error:
                return UserError(
                    f"{self}, line {number}: this is not JSON Lines ({getattr(error, 'msg', error)}"
                    "). Write one whole {…} object a line, and check that the file is not cut off."
                )
        return UserError(
            f"{self}, lines {min(lines)} to {max(lines)}: a key holds values of kinds that do not "
            "mix, such as lists and numbers, or a number out of range. Write it one way."
        )


class _Flattener:
    """Turns objects and lists of numbers into columns `name.key` and `name.0`, `name.1`, …"""

    def __init__(self, params: DataParams) -> None:
        self._ignored = params.ignore
        self._list_lengths: dict[str, int] = {}

    def __call__(self, frame: pl.DataFrame, origin: Origin) -> pl.DataFrame:
        if not any(dtype.is_nested() for dtype in frame.dtypes):
            return frame
        columns = [part for column in frame for part in self._parts(column, origin)]
        if len({column.name for column in columns}) < len(columns):
            raise UserError(f"{origin.source}: a nested field is named like a column. Rename one.")
        return pl.DataFrame(columns)

    def _parts(self, column: pl.Series, origin: Origin) -> Iterator[pl.Series]:
        if isinstance(column.dtype, pl.Array):
            column = column.arr.to_list()
        if column.name in self._ignored:
            yield column
        elif isinstance(column.dtype, pl.Struct):
            for field in column.struct.unnest():
                yield from self._parts(field.alias(f"{column.name}.{field.name}"), origin)
        elif isinstance(column.dtype, pl.List) and column.dtype.inner.is_numeric():
            lengths = column.list.len()
            length = self._list_lengths.setdefault(column.name, next(iter(lengths.drop_nulls()), 0))
            if (differs := lengths != length).any():
                row = differs.arg_true()[0]
                raise UserError(
                    f"{origin(row)}: {quoted(column.name)} lists {lengths[row]} numbers here and "
                    f"{length} before. Give all rows the same, with null for a missing one, or add "
                    "it to data.ignore."
                )
            for index in range(length):
                yield column.list.get(index, null_on_oob=True).alias(f"{column.name}.{index}")
        else:
            yield column


@contextmanager
def reading(source: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise UserError(
            f"{source} cannot be read ({str(error).partition(chr(10))[0]}). "
            "It may be cut off; if it is whole, set data.format."
        ) from None


def as_polars(table: Any, source: str) -> pl.LazyFrame:
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return table.lazy()
    try:
        return pl.from_pandas(table).lazy()
    except (TypeError, ValueError, NotImplementedError) as error:
        raise UserError(
            f"{source} is not a Polars or pandas frame with one name and one type for each column "
            f"({error})."
        ) from None


def concatenate_frames(tables: list[Any], source: str) -> pl.DataFrame:
    frames = [as_polars(table, source).collect() for table in tables]
    if any(set(frame.columns) != set(frames[0].columns) for frame in frames):
        raise ValueError("their names differ")
    return pl.concat(frames, how="diagonal_relaxed")
