"""Times and durations as people and libraries write them. A bare number is neither."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import polars as pl

DateOrder: TypeAlias = Literal["day", "month"]
"""Which comes first in a date such as 01/02/2026."""

_MARK = r"[-/.] ?"
_WORD = r"[A-Za-z]{3,9}\.?"
_WEEKDAY = r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_DATE_AND_TIME = (
    rf"^(?<date>\d{{1,4}}{_MARK}\d\d?{_MARK}\d{{1,4}}\.?"  # 2026/01/13 or 13.01.2026
    rf"|\d{{1,4}}[-/. ] ?{_WORD}[-/, ] ?\d{{1,4}}"  # 13 Jan 2026
    rf"|{_WORD} \d\d?,? \d{{4}})"  # Jan 13, 2026
    r"(?:[T, ] ?(?<time>\d\d?:.*))?$"
)
# By the shape of a date whose marks have become single spaces.
_FORMATS = {
    r"^\d{4} \d+ \d\d?$": "%Y %m %d",
    r"^\d{4} \D+ \d\d?$": "%Y %B %d",
    r"^\d\d? \D+ \d{4}$": "%d %B %Y",
    r"^\D+ \d\d? \d{4}$": "%B %d %Y",
}
_EITHER_WAY = r"^\d\d? \d\d? \d{4}$"
_ISO_DATE = r"^\d{4}-\d\d-\d\d"
_TIMES = ("T%H:%M:%S%.f%#z", "T%H:%M:%S%.f", "T%H:%M", "", "T%I:%M:%S %p", "T%I:%M %p", "T%H:%M%#z")
_SECONDS = r"(?<seconds>\d+(?:\.\d+)?)"
_DURATIONS = (
    # ISO 8601, as in JSON: P1DT2H or -PT90.5S
    r"^(?<minus>-)?P(?:(?<days>-?\d+)D)?"
    rf"(?:T(?:(?<hours>\d+)H)?(?:(?<minutes>\d+)M)?(?:{_SECONDS}S)?)?$",
    # A clock's, pandas' and Python's: 02:00:00, -1 days +23:58:29.5 or 1 day, 2:00:00
    r"^(?:(?<days>-?\d+) days?(?:,? \+?|$)|(?<minus>-))?"
    rf"(?:(?<hours>\d+):(?<minutes>[0-5]\d):{_SECONDS})?$",
)
_MICROSECONDS = {"days": 86_400e6, "hours": 3_600e6, "minutes": 60e6, "seconds": 1e6}


def microseconds(text: pl.Series, order: Callable[[], DateOrder | None]) -> pl.Series:
    """Since 1970 in UTC; null for any other text. `order` is called only if it is needed."""
    is_iso = text.str.contains(_ISO_DATE).fill_null(True)
    written = text.str.replace(" ", "T")
    if not is_iso.all():
        written = written.zip_with(is_iso, _as_iso(text.set(is_iso, None), order))
    written = written.str.replace(" (UTC|GMT)$", "Z")
    values = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    for time in _TIMES:
        if values.null_count() > written.null_count():
            parsed = written.str.to_datetime(f"%Y-%m-%d{time}", strict=False).dt.epoch("us")
            values = values.fill_null(parsed)
    return values


def duration_microseconds(text: pl.Series) -> pl.Series:
    """Null for any other text."""
    parts = [(pl.col(unit).cast(pl.Float64) * size).round() for unit, size in _MICROSECONDS.items()]
    sign = pl.when(pl.col("minus").is_null()).then(1).otherwise(-1)
    total = pl.when(pl.coalesce(parts).is_not_null()).then(sign * pl.sum_horizontal(parts))
    iso, clock = (
        text.str.extract_groups(pattern).struct.unnest().select(total).to_series()
        for pattern in _DURATIONS
    )
    return iso.fill_null(clock).alias(text.name)


def order_shown(text: pl.Series) -> DateOrder | None:
    """That of the first date that can be read in only one order."""
    day, month = _both_ways(_split(text)[0])
    if not (is_plain := day.is_null() != month.is_null()).any():
        return None
    return "day" if month[is_plain.arg_true()[0]] is None else "month"


def is_either_way(cell: str) -> bool:
    return _split(pl.Series([cell]))[0].str.contains(_EITHER_WAY).any()


def _as_iso(text: pl.Series, order: Callable[[], DateOrder | None]) -> pl.Series:
    written, times = _split(text)
    if written.null_count() == len(written):
        return written
    day, month = _both_ways(written)
    dates = day.set((day != month).fill_null(True), None)
    if day.ne_missing(month).any() and (known := order()):
        dates = day if known == "day" else month
    for shape, form in _FORMATS.items():
        dates = dates.fill_null(_parsed(written, shape, form))
    return dates.cast(pl.String) + ("T" + times).fill_null("")


def _split(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    text = text.str.replace(_WEEKDAY, "").str.replace(r"(\d)(st|nd|rd|th)\b", "$1")
    text = text.str.replace(r"(?i)\bsept\b", "Sep")
    date, time = text.str.extract_groups(_DATE_AND_TIME).struct.unnest()
    return date.str.replace_all(r"[-/., ]+", " ").str.strip_chars_end(), time


def _both_ways(written: pl.Series) -> tuple[pl.Series, pl.Series]:
    return _parsed(written, _EITHER_WAY, "%d %m %Y"), _parsed(written, _EITHER_WAY, "%m %d %Y")


def _parsed(written: pl.Series, shape: str, form: str) -> pl.Series:
    fitting = written.set(~written.str.contains(shape).fill_null(True), None)
    return fitting.str.to_date(form, strict=False)
