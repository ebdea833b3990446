"""A table as a Polars lazy frame, with one type for each column, decided from all its cells."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TypeAlias

import polars as pl

from stages.ingest.columns.cells import MICROSECONDS_A_DAY, Cells, column_of
from stages.ingest.columns.missing import MISSING_WORDS, NUMBER
from stages.ingest.params import DataParams
from stages.ingest.sources.scratch import Scratch, writing_in
from stages.ingest.table.sql_text import (
    ORDERS,
    PATTERNS,
    Tokens,
    comparisons,
    names_in,
    text_of,
    word,
)
from stages.ingest.table.table import Table

Reading: TypeAlias = Callable[[Cells, str], pl.Series | None]
"""A column as one type, or None if a cell is not of that type."""

_CODE = r"^[-+]?(0\d|\d{16,}$)"


class Spool:
    """Holds frames in memory while they are few, and then in a temporary folder."""

    def __init__(self, params: DataParams) -> None:
        self._folder, self._room = (
            params.limits.folder,
            min(params.limits.reading_bytes() // 4, 1 << 30),
        )
        self._files: list[tuple[Scratch, pl.LazyFrame]] = []

    def hold(self, frame: pl.DataFrame) -> pl.LazyFrame:
        self._room -= int(frame.estimated_size())
        if self._room >= 0:
            return frame.lazy()
        scratch = self._files[0][0] if self._files else Scratch(self._folder)
        with writing_in(self._folder):
            frame.write_ipc(path := scratch.path / str(len(self._files)), compression="lz4")
        self._files.append((scratch, pl.scan_ipc(path, glob=False, hive_partitioning=False)))
        return self._files[-1][1]


def time_of(text: str) -> float | None:
    """Microseconds since 1970, if the text is a date or a time."""
    days = column_of([text]).days("")[0][0]
    return None if days is None else round(days * MICROSECONDS_A_DAY)


def readings_asked_by(sql: Tokens) -> dict[str, tuple[Reading, ...]]:
    """How to read the columns that are compared with something written in the SQL itself."""
    asked: dict[str, tuple[Reading, ...]] = {}
    for operator, side, other in comparisons(sql):
        column, words = side.column, other.literal
        is_time = words is not None and operator not in PATTERNS and time_of(words) is not None
        if column and (is_time or NUMBER.fullmatch(text_of(other.tokens).removeprefix("- "))):
            asked.setdefault(column, _TIMES if is_time else _NUMBERS)
        elif column and words is not None and operator not in ORDERS:
            asked[column] = (_as_written,)
        elif column and words is not None and words[:1].isalpha():
            asked.setdefault(column, (_times, _plain_numbers, _as_written))
    for operator, side, other in comparisons(sql):
        if other.literal is not None and (operator not in ORDERS or not side.column):
            for name in names_in(side.tokens):
                asked.setdefault(name, _TIMES if word(side.tokens, 0) == "DATE" else _IN_FUNCTION)
    return asked


def lazy_frame(
    table: Table,
    batches: Iterable[Cells],
    columns: Mapping[str, str],
    asked: Mapping[str, tuple[Reading, ...]],
    spool: Spool,
) -> pl.LazyFrame:
    """`columns` has the table's name for each of the result's.

    Each batch is kept in every type that its column may yet turn out to have.
    """
    possible: dict[str, list[Reading]] = {}
    pieces = []
    for cells in batches:
        found = {"": pl.repeat(False, len(cells), eager=True)}
        for new, name in columns.items():
            if (dtype := cells.frame[name].dtype) != pl.Null:
                readings = possible.setdefault(new, _readings(table, name, dtype, asked.get(new)))
                for reading in readings[:]:
                    if (values := reading(cells, name)) is None:
                        readings.remove(reading)
                    else:
                        found[f"{reading.__name__} {new}"] = values
        pieces.append(spool.hold(pl.DataFrame(found)))
    if not pieces:
        return pl.LazyFrame(schema=dict.fromkeys(columns, pl.Null))
    kept = {new: pl.col(f"{readings[0].__name__} {new}") for new, readings in possible.items()}
    chosen = (kept.get(new, pl.repeat(None, pl.len())).alias(new) for new in columns)
    return pl.concat(pieces, how="diagonal_relaxed").select(chosen)


def _readings(
    table: Table, name: str, dtype: pl.DataType, asked: tuple[Reading, ...] | None
) -> list[Reading]:
    """In order of preference. The last never fails."""
    if dtype in (pl.Categorical, pl.Enum):
        return [_own] if asked is None else [_as_written]
    if dtype != pl.String:
        return [Cells.text if dtype == pl.Binary else _own]
    if table.form == "csv" or name in table.partitions:
        return [*(asked or (_whole, _truths, _plain_numbers, _times, Cells.text))]
    # Other formats have types of their own, except that JSON has none for times.
    if asked in (None, _IN_FUNCTION):
        return [_times, _as_written] if table.form == "jsonl" and not asked else [_as_written]
    return [_as_written if each is Cells.text else each for each in asked or ()]


def _own(cells: Cells, name: str) -> pl.Series:
    """Wide enough for arithmetic not to wrap, with times in UTC, and NaN as null."""
    column = cells.column(name)
    if column.dtype.is_integer():
        return column.cast(pl.Int128 if column.dtype in (pl.UInt64, pl.Int128) else pl.Int64)
    if column.dtype == pl.Datetime:
        return column.dt.epoch("us").cast(pl.Datetime("us"))
    return column.fill_nan(None) if column.dtype.is_float() else column


def _as_written(cells: Cells, name: str) -> pl.Series:
    """Words such as NA are text, unless `data.missing` lists them."""
    if cells.missing is MISSING_WORDS:
        if cells.has_nulls:
            return cells.column(name).cast(pl.String)
        cells = replace(cells, missing=())
    return cells.text(name)


def _whole(cells: Cells, name: str, may_be_code: bool = False) -> pl.Series | None:
    text = cells.text(name)
    whole = text.cast(pl.Int64, strict=False)
    is_whole = whole.null_count() == text.null_count()
    return whole if is_whole and (may_be_code or (whole.cast(pl.String) == text).all()) else None


def _padded_whole(cells: Cells, name: str) -> pl.Series | None:
    return _whole(cells, name, may_be_code=True)


def _truths(cells: Cells, name: str) -> pl.Series | None:
    text = cells.text(name).str.to_lowercase()
    return text == "true" if text.is_in(["true", "false"]).all() else None


def _numbers(cells: Cells, name: str) -> pl.Series | None:
    numbers, wrong = cells.numbers(name)
    return None if wrong.any() else numbers


def _plain_numbers(cells: Cells, name: str) -> pl.Series | None:
    """Codes such as 00123, and ids too long for a float, are text."""
    return None if cells.text(name).str.contains(_CODE).any() else _numbers(cells, name)


def _times(cells: Cells, name: str) -> pl.Series | None:
    days, wrong = cells.days(name)
    return (
        None
        if wrong.any()
        else (days * MICROSECONDS_A_DAY).round().cast(pl.Int64).cast(pl.Datetime("us"))
    )


_NUMBERS = (_padded_whole, _numbers, _times, Cells.text)
_TIMES = (_times, _whole, Cells.text)
_IN_FUNCTION = (_times, _as_written)
