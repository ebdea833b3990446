"""Chooses a log's rows: by `data.filter`, and for a split by `data.split` or `data.time`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from stages.core.errors import UserError
from stages.ingest.cells import MICROSECONDS_A_DAY, Cells, column_of
from stages.ingest.params import PARTS, DataParams
from stages.ingest.roles import Names
from stages.ingest.spelling import quoted
from stages.ingest.targets import refuse_first

_PART_OF_WORD = {
    **dict.fromkeys(("train", "training"), 0),
    **dict.fromkeys(("valid", "validation", "vali", "val", "dev"), 1),
    **dict.fromkeys(("test", "testing"), 2),
}
_BEFORE_TEXT = r'"?\s*(?:[=<>!]+|(?:NOT\s+)?(?:I?LIKE|BETWEEN|IN\s*\())\s*\''
_TIME = re.compile(r"(?:(?:DATE|TIMESTAMP)\s+)?'(\d{4}-\d\d-\d\d(?:[ T][\d:.+Z-]+)?)'", re.I)


class RowFilter:
    """`data.filter`. Text counts as numbers or times, unless it is compared with quoted words."""

    def __init__(self, condition: str) -> None:
        self._condition = condition
        self._sql = _TIME.sub(_timestamp, condition)
        try:
            self._expression = pl.sql_expr(self._sql)
        except pl.exceptions.PolarsError as error:
            raise self._error(error) from None
        self.columns = tuple(dict.fromkeys(self._expression.meta.root_names()))

    def found_in(self, names: Names) -> tuple[str, ...]:
        return tuple(names.require(column, "data.filter") for column in self.columns)

    def __call__(self, cells: Cells, found: tuple[str, ...]) -> np.ndarray:
        columns = [
            self._typed(cells, name, written).alias(written)
            for name, written in zip(found, self.columns, strict=True)
        ]
        try:
            holds = pl.DataFrame(columns).select(self._expression).to_series()
        except pl.exceptions.PolarsError as error:
            raise self._error(error) from None
        if holds.dtype != pl.Boolean or not columns or len(holds) != len(cells):
            raise self._error("it is not true or false of each row")
        return holds.fill_null(False).to_numpy()

    def _typed(self, cells: Cells, name: str, written: str) -> pl.Series:
        column = cells.column(name)
        if column.dtype.is_numeric() or column.dtype == pl.Boolean or column.dtype.is_nested():
            return column.fill_nan(None) if column.dtype.is_float() else column
        if re.search(rf"(?<!\w){re.escape(written)}{_BEFORE_TEXT}", self._sql, re.I):
            return cells.literal.text(name)
        if column.dtype in (pl.Date, pl.Datetime):
            return column.dt.epoch("us").cast(pl.Datetime("us"))
        text = cells.text(name)
        if text.null_count() == len(text):
            return pl.repeat(None, len(text), eager=True)
        if text.drop_nulls().str.to_lowercase().is_in(["true", "false"]).all():
            return text.str.to_lowercase() == "true"
        if (whole := text.cast(pl.Int64, strict=False)).null_count() == text.null_count():
            return whole
        numbers, wrong = cells.numbers(name)
        if not wrong.any():
            return numbers
        days, wrong = cells.days(name)
        return cells.literal.text(name) if wrong.any() else _as_times(days)

    def _error(self, cause: object) -> UserError:
        return UserError(
            f"data.filter: {self._condition} cannot be used ({str(cause).splitlines()[0]}). Write "
            "an SQL condition such as country = 'DE' AND price > 5, with text in single quotes."
        )


def _as_times(days: pl.Series) -> pl.Series:
    return (days * MICROSECONDS_A_DAY).round().cast(pl.Int64).cast(pl.Datetime("us"))


def _timestamp(literal: re.Match[str]) -> str:
    """Polars compares times only with times, and in one zone."""
    time = _as_times(column_of([literal[1]]).days("")[0])[0]
    return literal[0] if time is None else f"TIMESTAMP '{time:%Y-%m-%d %H:%M:%S.%f}'"


@dataclass(frozen=True)
class Split:
    """Picks the rows of one of train, valid and test."""

    params: DataParams
    part: str
    straddlers: Mapping[str, int] = field(default_factory=dict)
    """The part of each query whose rows lie on both sides of a time."""

    def __call__(self, cells: Cells, roles: Mapping[str, str]) -> np.ndarray:
        parts = self._parts(cells, roles)
        if self.straddlers:
            queries, rows = cells.distinct(roles["query"])
            keys = queries.keys(roles["query"]).to_list()
            parts = np.maximum(parts, np.array([self.straddlers.get(k, 0) for k in keys])[rows])
        return parts == PARTS.index(self.part)

    def keeping_queries_whole(self, log: Iterable[tuple[Cells, Mapping[str, str]]]) -> "Split":
        """A query goes where its last row does, so that nothing later is trained on."""
        seen = []
        for cells, roles in log:
            if "query" in roles and "time" in roles:
                queries, rows = cells.distinct(roles["query"])
                pairs = np.unique(rows * len(PARTS) + self._parts(cells, roles))
                keys = queries.keys(roles["query"]).gather(pairs // len(PARTS))
                seen.append(pl.DataFrame({"query": keys, "part": pairs % len(PARTS)}))
        if not seen:
            return self
        spans = pl.concat(seen).group_by("query").agg(first=pl.min("part"), last=pl.max("part"))
        spans = spans.drop_nulls().filter(pl.col("first") != pl.col("last")).sort("query")
        return replace(self, straddlers=dict(spans.select("query", "last").iter_rows()))

    def _parts(self, cells: Cells, roles: Mapping[str, str]) -> np.ndarray:
        name = roles.get("split") if self.params.split is not None else roles.get("time")
        assert name is not None
        cells, rows = cells.distinct(name)
        read = self._marked if self.params.split is not None else self._timed
        return read(cells, name)[rows]

    def _marked(self, cells: Cells, name: str) -> np.ndarray:
        words = cells.text(name).fill_null("").to_list()
        parts = np.array([_PART_OF_WORD.get(word.lower(), -1) for word in words])
        refuse_first(
            parts < 0,
            lambda row: cells.place(name, row),
            lambda row: (
                f"{quoted(words[row])} is not train, valid or test. Correct it, or leave such "
                "rows out with data.filter."
            ),
        )
        for number, part in enumerate(PARTS):
            if getattr(self.params, f"{part}_fraction", 0) and number in parts:
                raise UserError(f"Unset data.{part}_fraction: data.split marks {part} rows.")
        return parts

    def _timed(self, cells: Cells, name: str) -> np.ndarray:
        starts = {part: self._start(part) for part in PARTS[1:]}
        given = {PARTS.index(part): start for part, start in starts.items() if start is not None}
        (first, is_date), (last, last_is_date) = given[min(given)], given[max(given)]
        if is_date != last_is_date or (len(given) > 1 and first >= last):
            raise UserError("data.valid_from must come before data.test_from, and be of its kind.")
        times = cells.required_numbers(name, dates=is_date)
        refuse_first(
            np.isnan(times),
            lambda row: cells.place(name, row),
            lambda _: "the time is missing. Give the row one, or leave it out with data.filter.",
        )
        parts = np.zeros(len(times), np.int64)
        for part, (start, _) in given.items():
            parts[times >= start] = part
        return parts

    def _start(self, part: str) -> tuple[float, bool] | None:
        """Where the part begins, and whether that is a date."""
        if (written := getattr(self.params, f"{part}_from")) is None:
            return None
        cell = column_of([str(written)])
        for read, is_date in (cell.numbers, False), (cell.days, True):
            if (value := read("")[0][0]) is not None:
                return value, is_date
        raise UserError(
            f"data.{part}_from must be a number, or a time such as 2024-01-31 or "
            f"2024-01-31T12:00, not {written!r}."
        )
