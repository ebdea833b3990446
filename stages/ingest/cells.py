"""What a table's cells mean: numbers, dates, ids and categories."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from pipelines.errors import UserError
from stages.ingest.markers import numbers_among
from stages.ingest.reader import Origin
from stages.ingest.spelling import quoted

_MICROSECONDS_A_DAY = 86_400e6
_ISO_DATE = r"^\d{4}-\d\d-\d\d"
_ISO_FORMATS = ("%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M", "%Y-%m-%d")
_NOT_PLAIN = (
    r"^[-+(−]?[$€£¥]?\s?[-+]?[\d.,'’_\s]*\d([eE][-+]?\d+)?\s?[%$€£)]?$"  # 1,234 or $5 or 12%
    r"|^\d{1,4}[-/.]\s?(\d{1,2}|[A-Za-z]{3})[-/.]\s?\d{2,4}(\s.*)?$"  # 01/02/2024
    r"|^(\d{1,2} [A-Za-z]{3,9}|[A-Za-z]{3,9} \d{1,2},) \d{4}$"  # 2 March 2024
)


@dataclass(frozen=True)
class Cells:
    """Reads the columns of one frame."""

    frame: pl.DataFrame
    origin: Origin
    missing: tuple[str, ...]
    decimal: str

    def place(self, name: str, row: int) -> str:
        return f"{self.origin(row)}, column {quoted(name)}"

    def column(self, name: str) -> pl.Series:
        """Without its name, which Polars would take for a pattern if it were * or ^…$."""
        return self.frame[name].alias("")

    def plain_numbers(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        """Those of the columns that hold nothing but plain numbers: float32 if all are."""
        types, has_markers = self.frame.schema, bool(numbers_among(self.missing))
        plain = [
            name
            for name in names
            if types[name] in (pl.Boolean, pl.Null)
            or (types[name].is_numeric() and not has_markers)
            or (types[name] == pl.String and self.decimal == "." and not has_markers)
        ]
        if not plain:
            return {}
        before = self.frame[plain]
        is_single = all(dtype == pl.Float32 for dtype in before.dtypes)
        after = before if is_single else before.cast(pl.Float64, strict=False)
        return {
            a.name: a.to_numpy()
            for a, b in zip(after, before, strict=True)
            if a.null_count() == b.null_count()
        }

    def text(self, name: str) -> pl.Series:
        """Without surrounding spaces; null where missing."""
        column = self.column(name)
        if column.dtype.is_nested() or column.dtype == pl.Object:
            raise UserError(
                f"{self.origin.source}: column {quoted(name)} holds {column.dtype}, which is not "
                "a number, date or text. Add it to data.ignore."
            )
        try:
            text = column.cast(pl.String).str.strip_chars()
        except pl.exceptions.PolarsError:
            raise UserError(
                f"{self.origin.source}: column {quoted(name)} holds {column.dtype}, which cannot "
                "be read as text. Convert it, or add it to data.ignore."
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
        return self.keys(name).str.replace_all("\xa0", " ", literal=True).str.normalize("NFC")

    def numbers(self, name: str) -> tuple[pl.Series, pl.Series]:
        """float64 values, and a mask of the cells that are neither numbers nor missing."""
        column = self.column(name)
        if isinstance(column.dtype, pl.Duration):
            values = column.dt.total_microseconds() / _MICROSECONDS_A_DAY
            return values, values.is_null() & column.is_not_null()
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
            values = column.dt.epoch("us") / _MICROSECONDS_A_DAY
            return values, values.is_null() & column.is_not_null()
        text = self.text(name)
        written = text.set(~text.str.contains(_ISO_DATE).fill_null(True), None).str.replace(
            " ", "T"
        )
        values = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
        if written.null_count() < len(written):
            for form in ("%Y-%m-%dT%H:%M:%S%.f%#z", *_ISO_FORMATS):
                parsed = written.str.to_datetime(form, strict=False).dt.epoch("us")
                values = values.zip_with(values.is_not_null(), parsed)
        return values / _MICROSECONDS_A_DAY, values.is_null() & text.is_not_null()

    def required_numbers(self, name: str, dates: bool = False) -> np.ndarray:
        values, wrong = self.days(name) if dates else self.numbers(name)
        if wrong.any():
            row = wrong.arg_true()[0]
            cell = str(self.column(name)[row]).strip()
            raise UserError(
                f"{self.place(name, row)}: {quoted(cell)} is not "
                f"{'a date such as 2024-01-31' if dates else 'a number'}. {self.remedy(cell)}"
            )
        return values.to_numpy()

    def remedy(self, cell: str) -> str:
        if not looks_numeric(pl.Series([cell]))[0]:
            return "Correct it, or list it in data.missing if it marks a missing value."
        other = "comma" if self.decimal == "." else "point"
        return (
            "Write numbers without thousands marks, units or currency, and dates as 2024-01-31. "
            f"If the decimal mark is a {other}, set data.decimal={other}."
        )

    def _parsed(self, text: pl.Series) -> pl.Series:
        if self.decimal == ",":
            text = text.str.replace_many([".", ","], [",", "."])
        return text.cast(pl.Float64, strict=False)


def looks_numeric(text: pl.Series) -> pl.Series:
    """Marks numbers and dates written in a way that could be read in more than one."""
    return text.str.contains(_NOT_PLAIN)
