"""What a table's cells mean: numbers, times, durations, ids and categories."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from stages.core.errors import UserError
from stages.ingest.columns.categories import tidy
from stages.ingest.columns.dates import (
    DateOrder,
    duration_microseconds,
    is_either_way,
    microseconds,
)
from stages.ingest.columns.missing import NUMBER, numbers_among
from stages.ingest.messages import Origin, quoted

MICROSECONDS_A_DAY = 86_400e6
_EXACT_IN_FLOAT32 = {pl.Float32, pl.Boolean, pl.Null, pl.Int8, pl.UInt8, pl.Int16, pl.UInt16}
_THOUSANDS = re.compile(r"[-+]?\d{1,3}([,.'’_\s]\d{2,3})*[,.'’_\s]\d{3}([.,]\d+)?")
_NOT_PLAIN = (
    r"^[-+(−]?[$€£¥]?\s?[-+]?[\d.,'’_\s]*\d([eE][-+]?\d+)?\s?[%$€£)]?$"  # 1,234 or $5 or 12%
    r"|^\d{1,4}[-/.]\s?(\d{1,2}|[A-Za-z]{3})[-/.]\s?\d{2,4}(,?\s.*)?$"  # 01/02/2024
    r"|^(\d{1,2} [A-Za-z]{3,9}|[A-Za-z]{3,9} \d{1,2},) \d{4}$"  # 2 March 2024
)
_HEX_OF_TEXT = (
    r"^(0[9ad]|[2-6].|7[^f]|(c[^01]|d.)[89ab].|e.([89ab].){2}|f[0-4]([89ab].){3})*$"  # UTF-8
)
_EXAMPLES = {
    "number": "a number",
    "date": "a date such as 2024-01-31",
    "duration": "a duration such as 36:00:00 or P1DT12H",
}


@dataclass(frozen=True)
class Cells:
    """Reads the columns of one frame."""

    frame: pl.DataFrame
    origin: Origin
    missing: tuple[str, ...]
    decimal: str
    has_nulls: bool = False
    """Whether the format has nulls of its own, so that among text a word such as NA is text."""
    date_order: Callable[[str], DateOrder | None] = lambda _: None

    def __len__(self) -> int:
        return len(self.origin)

    @property
    def literal(self) -> "Cells":
        """The cells as a column of text reads them."""
        return replace(self, missing=()) if self.has_nulls else self

    def where(self, kept: np.ndarray) -> "Cells":
        if kept.all():
            return self
        return replace(self, frame=self.frame.filter(kept), origin=self.origin.take(kept))

    def distinct(self, name: str) -> tuple["Cells", np.ndarray]:
        """The first cell with each of a column's values, and which of those each row has."""
        column = self.column(name)
        if len(column) < 256 or column.dtype.is_nested() or column.dtype == pl.Object:
            return self, np.arange(len(column))
        numbered = column.to_frame("cell").with_row_index("row")
        firsts = numbered.select(pl.first("row").over("cell")).to_series().to_numpy()
        is_first = firsts == np.arange(len(column))
        own = replace(self, frame=column.to_frame(name))
        return own.where(is_first), (is_first.cumsum() - 1)[firsts]

    def place(self, name: str, row: int) -> str:
        return f"{self.origin(row)}, column {quoted(name)}"

    def column(self, name: str) -> pl.Series:
        """Without its name, which Polars would take for a pattern if it were * or ^…$."""
        return self.frame[name].alias("")

    def plain_numbers(self, names: Sequence[str]) -> list[pl.DataFrame]:
        """Those of the columns that hold nothing but plain numbers, as float32 and as float64."""
        types = dict(zip(self.frame.columns, map(type, self.frame.dtypes), strict=True))
        has_markers, groups = numbers_among(self.missing), defaultdict[Any, list[str]](list)
        for name in names:
            groups[types[name]].append(name)
        frames = []
        for kind, group in groups.items():
            if has_markers and kind not in (pl.Boolean, pl.Null):
                continue
            if kind in _EXACT_IN_FLOAT32 or kind.is_numeric():
                wanted = pl.Float32 if kind in _EXACT_IN_FLOAT32 else pl.Float64
                frames.append(
                    self.frame[group] if kind is wanted else self.frame[group].cast(wanted)
                )
            elif kind is pl.String and self.decimal == ".":
                parsed = self.frame[group].cast(pl.Float64, strict=False)
                plain = [own.name for own in parsed if self._parsed_whole(own)]
                frames += [parsed[plain]] if plain else []
        return frames

    def _parsed_whole(self, parsed: pl.Series) -> bool:
        """Whether every cell that is not missing gave a number. Nothing but `nan` may be text."""
        text = self.column(parsed.name)
        if self.has_nulls and text.count() and not parsed.is_not_nan().any():
            return False
        is_whole = parsed.null_count() == text.null_count()
        return is_whole or text.filter(parsed.is_null()).is_in(["", *self.missing]).all()

    def text(self, name: str) -> pl.Series:
        """Without surrounding spaces; null where missing."""
        column = self.column(name)
        try:
            text = as_written(column).str.strip_chars()
        except pl.exceptions.PolarsError:
            raise UserError(
                f"{self.origin.source}: column {quoted(name)} holds {column.dtype}, which is not "
                "a number, date or text. Convert it, or leave it out (add it to data.ignore)."
            ) from None
        is_missing = text.is_in(["", *self.missing])
        if markers := numbers_among(self.missing):
            is_missing |= self._parsed(text).is_in(markers)
        return text.set(is_missing.fill_null(False), None)

    def keys(self, name: str) -> pl.Series:
        """Text in which 7 and 7.0 are the same, as pandas turns one into the other."""
        whole = r"^(-?\d+)[.,]0$" if self.decimal == "," else r"^(-?\d+)\.0$"
        text = self.text(name)
        if self.column(name).dtype.is_float():
            exact = self.column(name).cast(pl.Int64, strict=False)
            text = exact.cast(pl.String).zip_with(
                (exact == self.column(name)).fill_null(False), text
            )
        return text.str.replace(whole, "$1")

    def categories(self, name: str) -> pl.Series:
        """Keys in which text that looks the same is the same."""
        keys = self.keys(name)
        odd = keys.str.contains(r"[^\x00-\x7f]").arg_true()
        return keys.scatter(odd, [*map(tidy, keys.gather(odd))]) if len(odd) else keys

    def numbers(self, name: str) -> tuple[pl.Series, pl.Series]:
        """float64 values, and a mask of the cells that are neither numbers nor missing."""
        column = self.column(name)
        if is_duration(column):
            return self.durations(name)
        if column.dtype in (pl.Date, pl.Datetime):
            return pl.repeat(None, len(column), dtype=pl.Float64, eager=True), column.is_not_null()
        if column.dtype.is_numeric() and not numbers_among(self.missing):
            return column.cast(pl.Float64).fill_nan(None), pl.repeat(False, len(column), eager=True)
        text = self.text(name)
        if column.dtype.is_numeric():
            values = column.cast(pl.Float64).set(text.is_null(), None)
        else:
            values = self._parsed(text.str.to_lowercase().replace({"true": "1", "false": "0"}))
        return values, values.is_null() & text.is_not_null()

    def days(self, name: str) -> tuple[pl.Series, pl.Series]:
        """Days since 1970 in UTC, and a mask of the cells that are neither dates nor missing."""
        column = self.column(name)
        if column.dtype in (pl.Date, pl.Datetime):
            values = column.dt.epoch("us") / MICROSECONDS_A_DAY
            return values, values.is_null() & column.is_not_null()
        text = self.text(name)
        values = microseconds(text, lambda: self.date_order(name))
        return values / MICROSECONDS_A_DAY, values.is_null() & text.is_not_null()

    def durations(self, name: str) -> tuple[pl.Series, pl.Series]:
        """Days, and a mask of the cells that are neither durations nor missing."""
        if is_duration(given := self.column(name)):
            spans = (
                given.cast(pl.Int64).cast(pl.Duration("ns")) if given.dtype == pl.Time else given
            )
            values = spans.dt.total_microseconds()
        else:
            values = duration_microseconds(given := self.text(name))
        return values / MICROSECONDS_A_DAY, values.is_null() & given.is_not_null()

    def required(self, name: str, kind: str = "number") -> np.ndarray:
        """float64 for a column whose every cell is a `number`, `date` or `duration`, or missing."""
        read = {"number": self.numbers, "date": self.days, "duration": self.durations}[kind]
        values, wrong = read(name)
        if wrong.any():
            row = wrong.arg_true()[0]
            cell = str(self.column(name)[row]).strip()
            is_bare = kind != "number" and NUMBER.fullmatch(cell)
            remedy = "A bare number has no unit, so convert it." if is_bare else self.remedy(cell)
            raise UserError(
                f"{self.place(name, row)}: {quoted(cell)} is not {_EXAMPLES[kind]}. {remedy}"
            )
        return values.to_numpy()

    def remedy(self, cell: str) -> str:
        if not looks_numeric(pl.Series([cell]))[0]:
            return "Correct it (or list it in data.missing if it marks a missing value)."
        if is_either_way(cell):
            return (
                "The order of day and month is unclear, or differs from an earlier date's. Write "
                "dates as 2024-01-31."
            )
        other = "comma" if self.decimal == "." else "point"
        if _THOUSANDS.fullmatch(cell):
            return (
                "Write numbers without thousands separators. If the decimal mark is a "
                f"{other}, set data.decimal={other}."
            )
        return (
            "Write numbers as -1234.5, with a plain minus and no thousands marks, brackets, units "
            "or currency, and dates as 2024-01-31. "
            f"If the decimal mark is a {other}, set data.decimal={other}."
        )

    def _parsed(self, text: pl.Series) -> pl.Series:
        if self.decimal == ",":
            text = text.str.replace_many([".", ","], [",", "."])
        return text.cast(pl.Float64, strict=False)


def column_of(values: list[str]) -> Cells:
    """A setting's values as the cells of a column with no name."""
    return Cells(pl.DataFrame({"": values}), Origin("", np.arange(len(values))), (), ".")


def is_duration(column: pl.Series) -> bool:
    """A time of day is the duration since midnight."""
    return column.dtype in (pl.Duration, pl.Time)


def as_written(column: pl.Series) -> pl.Series:
    """Any plain column as text. Bytes that are not text are hexadecimal, and 16 of them a UUID."""
    if column.dtype.is_nested() or column.dtype == pl.Object:
        raise pl.exceptions.InvalidOperationError
    if column.dtype == pl.Duration:
        return column.dt.to_string()
    if column.dtype != pl.Binary:
        return column.cast(pl.String)
    digits = column.bin.encode("hex")
    is_text = digits.str.contains(_HEX_OF_TEXT).fill_null(True)
    others = digits.str.replace(r"^(.{8})(.{4})(.{4})(.{4})(.{12})$", "$1-$2-$3-$4-$5")
    texts = column.to_frame("bytes").select(pl.when(is_text).then("bytes")).to_series()
    return texts.cast(pl.String).fill_null(others).alias(column.name)


def looks_numeric(text: pl.Series) -> pl.Series:
    """Marks numbers and dates written in a way that could be read in more than one."""
    return text.str.contains(_NOT_PLAIN)
