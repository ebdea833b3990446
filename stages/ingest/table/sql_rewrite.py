"""Amends or refuses SQL that Polars would run without a word, to a wrong or a varying result."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass

import polars as pl

from stages.core.errors import UserError
from stages.ingest.columns.missing import NUMBER
from stages.ingest.table.sql_text import (
    PATTERNS,
    Operand,
    Tokens,
    add_order,
    comparisons,
    levels,
    term_end,
    text_of,
    word,
)
from stages.ingest.table.typed import time_of

_BY_ROW = re.compile(r"ROW_NUMBER|NTILE|LAG|LEAD|(FIRST|LAST|NTH)_VALUE")
_SPREADS = re.compile(r"STD(D?EV)?(_\w+)?|VAR(IANCE|_\w+)?|COVAR(_\w+)?|CORR")
_WHOLE_DECIMAL = re.compile(r"\d+\.0*")
_SUM_BITS = 90


@dataclass(frozen=True)
class Amender:
    """Changes the tokens of one SELECT, or of a condition."""

    select: Callable[[str], pl.LazyFrame]
    """Gives an expression's values."""
    keys: Sequence[str] = ()
    """They order the rows that a join has shuffled."""
    result_keys: Sequence[str] = ()
    """They order the rows that windows see, which may be groups."""

    def amend(self, tokens: Tokens) -> None:
        for operator, side, other in comparisons(tokens):
            self._compare(operator, side, other)
        windows = {
            word(tokens, at - 1): tokens[at + 1]
            for at in range(len(tokens))
            if (word(tokens, at), word(tokens, at + 1)) == ("AS", "(")
        }
        for level in levels(tokens):
            for at in reversed(range(len(level))):
                if word(level, at) == "OVER" and word(level, at + 1) in windows:
                    level[at + 1] = deepcopy(windows[word(level, at + 1)])
                elif _WHOLE_DECIMAL.fullmatch(word(level, at)):
                    # Polars would divide as decimals, and keep only six digits of 1.0 * a / b.
                    level[at] += "e0" * bool({word(level, at - 1), word(level, at + 1)} & {*"*/"})
                elif word(level, at) == "/":
                    self._divide(level, at + 1)
                elif word(level, at) != "(" == word(level, at + 1):
                    self._call(level, at)
        for _, side, _ in comparisons(tokens):
            if "-" in side.tokens and self._dtype(side.tokens).is_unsigned_integer():
                raise SyntaxError(
                    f"{text_of(side.tokens)} cannot go below 0. CAST its terms AS INT"
                )

    def _dtype(self, tokens: Tokens) -> pl.DataType:
        with suppress(pl.exceptions.PolarsError, IndexError):
            return self.select(text_of(tokens)).collect_schema().dtypes()[0]
        return pl.Null()

    def _compare(self, operator: str, side: Operand, other: Operand) -> None:
        """A quoted time or number takes the type of the other side."""
        dtype, written, shown = self._dtype(side.tokens), other.literal, text_of(side.tokens)
        is_time = dtype in (pl.Date, pl.Datetime)
        if written is None or side.literal is not None:
            kinds = _kind(dtype), _kind(self._dtype(other.tokens))
            if kinds[0] in ("time", "duration", "text") and kinds[1] == "number":
                raise SyntaxError(
                    f"{shown} is {kinds[0]}, and {text_of(other.tokens)} a number. Quote text, "
                    "write a time as '2024-01-31' and a duration as INTERVAL '7 days', or use CAST"
                )
        elif is_time and operator in PATTERNS and side.column:
            side.level[side.start] = f"CAST({shown} AS TEXT)"
        elif is_time and (time := time_of(written)) is not None:
            text = pl.Series([time]).cast(pl.Datetime("us")).cast(pl.String).item()
            other.level[other.start] = f"TIMESTAMP '{text}'"
        elif dtype.is_numeric() and NUMBER.fullmatch(written):
            other.level[other.start] = written
        elif is_time or dtype.is_numeric():
            raise SyntaxError(
                f"{shown} is a {_kind(dtype)}, and '{written}' is not. Write a time as "
                "'2024-01-31', and compare seconds since 1970 with "
                "EXTRACT(EPOCH FROM TIMESTAMP '2024-01-31 00:00:00')"
            )

    def _divide(self, level: Tokens, start: int) -> None:
        """By zero it gives null. Polars' infinity and NaN would be greater than any number."""
        divisor = level[start : (end := term_end(level, start))]
        if not NUMBER.fullmatch(text_of(divisor)) and self._dtype(divisor) != pl.Duration:
            level[start:end] = [f"NULLIF({text_of(divisor)}, 0)"]

    def _call(self, level: Tokens, at: int) -> None:
        """Frees a function's result from the order of the threads, and lets DATE take a time."""
        name, arguments, end = word(level, at), level[at + 1], at + 2
        for clause in "FILTER", "OVER":
            end += 2 * (word(level, end) == clause)
        rest, window = text_of(level[at + 2 : end]), level[end - 1] if end > at + 2 else []
        if word(level, end - 2) == "OVER" and end > at + 2 and isinstance(window, list):
            if _BY_ROW.fullmatch(name) or any(
                word(window, i) == "ROWS" for i in range(len(window))
            ):
                add_order(window, self.result_keys, {"ROWS", "RANGE", "GROUPS"})
                rest = text_of(level[at + 2 : end])
        elif name.endswith("_AGG"):
            add_order(arguments, self.keys, {"LIMIT"})
        elif name in ("FIRST", "LAST", "ANY_VALUE") and len(self.keys) > 1:
            order = ", ".join(key + " DESC" * (name == "LAST") for key in self.keys)
            level[at:end] = [
                f"ARRAY_GET(ARRAY_AGG({text_of(arguments)} ORDER BY {order}) {rest}, 1)"
            ]
        if name == "DATE" and self._dtype(arguments) in (pl.Date, pl.Datetime):
            level[at:end] = [f"CAST({text_of(arguments)} AS DATE)"]
        elif _SPREADS.fullmatch(name):
            level[at:end] = [f"CAST({text_of(level[at:end])} AS REAL)"]
        elif name in ("SUM", "AVG") and word(arguments, 0) != "DISTINCT":
            dtype, value = self._dtype(arguments), text_of(arguments)
            if dtype == pl.Boolean:  # Its sum would be unsigned.
                level[at + 1] = [f"CAST({value} AS BIGINT)"]
            elif dtype.is_float():
                # An integer sum, on a power-of-two scale, is the same in any order.
                largest = self.select(f"ABS({value})").max().collect().item() or 1
                scale = 2.0 ** min(_SUM_BITS - math.frexp(largest)[1], 1000)
                total = f"SUM(CAST(CAST({value} AS DOUBLE) * {scale:.17e} AS HUGEINT)) {rest}"
                count = f" / COUNT({value}) {rest}" * (name == "AVG")
                level[at:end] = [f"(CAST({total} AS DOUBLE) / {scale:.17e}{count})"]


def _kind(dtype: pl.DataType) -> str | None:
    kinds = {pl.Date: "time", pl.Datetime: "time", pl.Duration: "duration", pl.String: "text"}
    return "number" if dtype.is_numeric() else kinds.get(dtype.base_type())


@contextmanager
def explained(subject: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except SyntaxError as error:
        raise UserError(f"{subject} cannot be used: {error}.") from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        # Polars knows only the columns that were named, and those of row numbers.
        cause = re.split(r"\n|; valid columns", str(error))[0]
        if "join keys" in cause:
            remedy = "Give both keys one type, as in ON CAST(a.id AS TEXT) = b.id."
        raise UserError(f"{subject} cannot be used ({cause}). {remedy}") from None
