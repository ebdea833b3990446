"""Turns a table's cells into float32 features, and into labels, ids and other facts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from stages.core.errors import UserError
from stages.core.hashing import id_hashes
from stages.core.types import Schema
from stages.ingest.columns.categories import (
    MAY_BE_TIME,
    AmbiguousCategory,
    Categories,
    unseen_warning,
)
from stages.ingest.columns.cells import Cells, as_written, is_duration, looks_numeric
from stages.ingest.columns.dates import duration_microseconds, microseconds
from stages.ingest.columns.float32 import LARGE, adjusted, is_narrow, rounded
from stages.ingest.columns.roles import Plan
from stages.ingest.columns.targets import TEXT, RowFacts
from stages.ingest.messages import quoted

_LONGEST_PADDED = 48
NO_SEGMENT = "(missing)"
NUMBER_FACTS = {
    "weight": "weights",
    "query_weight": "query_weights",
    "position": "positions",
    "baseline": "baselines",
    "propensity": "propensities",
}


class FeatureColumns:
    """One batch's features, by column. Those of plain numbers are filled in at once, in bulk."""

    def __init__(
        self, cells: Cells, names: Sequence[str], schema: Schema, candidates: Sequence[int]
    ) -> None:
        self.cells, self.names, self._schema = cells, names, schema
        self.values = np.empty((len(names), len(cells)), np.float32)
        self.warnings: dict[object, str] = {}
        self.numbers, self.ranges = np.zeros(len(names), np.int64), np.full((2, len(names)), np.nan)
        """Each column's count of plain numbers, and its least and greatest number."""
        self.large: dict[int, np.ndarray] = {}
        """The columns with large or close numbers, before rounding."""
        waiting = {name: index for index, name in enumerate(names)}
        for frame in cells.plain_numbers([names[index] for index in candidates]):
            features = [waiting.pop(name) for name in frame.columns]
            written = frame.to_numpy(order="fortran", writable=True)
            singles, has_number = self._rounded(written, np.array(features), cells, True)
            self.numbers[features] = has_number * (len(cells) - np.array(frame.null_count().row(0)))
            if features == list(range(len(names))):
                self.values = singles
            else:
                self.values[features] = singles
        self.others = {index: cells.distinct(name) for name, index in waiting.items()}
        """Those still to `fill`: the distinct cells of each, and which of them each row has."""

    def fill(self, index: int, values: np.ndarray, as_written: bool = True) -> None:
        """`values` are those of the column's distinct cells. Markers apply only `as_written`."""
        cells, rows = self.others[index]
        singles, _ = self._rounded(values[:, None], np.array([index]), cells, as_written)
        self.values[index] = singles[0][rows]

    def fill_as_trained(self, categories: Mapping[int, Categories]) -> None:
        schema = self._schema
        for index, (cells, _) in self.others.items():
            column = cells.column(name := self.names[index])
            if index in categories:
                self.fill(index, _codes(cells, name, categories[index], self.warnings))
                continue
            kind = "duration" if index in (schema.durations or ()) else "number"
            kind = "date" if index in schema.dates else kind
            is_plain = kind == "number" and schema.durations is not None
            if is_plain and is_duration(column) and column.count():
                raise UserError(
                    f"{cells.place(name, column.is_not_null().arg_true()[0])}: this is a duration, "
                    "and the training data had plain numbers. Convert it to their unit."
                )
            self.fill(index, cells.required(name, kind))

    def _rounded(
        self, written: np.ndarray, features: np.ndarray, cells: Cells, as_written: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """float32 (columns, rows) for (rows, columns), and which of them hold a number."""

        def cell(row: int, column: int) -> tuple[str, str]:
            return cells.origin(row), self.names[features[column]]

        marker = self._schema.missing_value if as_written else None
        values = adjusted(written, features, self._schema, [] if marker is None else [marker])
        self.ranges[:, features] = ranges = np.fmin.reduce(values), np.fmax.reduce(values)
        highs = ranges[1] if values is written else np.fmax.reduce(written)
        peaks, singles = np.abs(ranges).max(axis=0), values
        if values.dtype != np.float32 or np.isinf(peaks).any():
            may_merge = np.flatnonzero((peaks > LARGE) | is_narrow(*ranges))
            self.large |= {int(features[at]): values[:, at] for at in may_merge}
            singles = rounded(values, features, cell, self.warnings)
        return np.ascontiguousarray(singles.T), ~np.isnan(highs)


def _codes(cells: Cells, name: str, known: Categories, warnings: dict[object, str]) -> np.ndarray:
    """Polars finds the cells that are written as their category is. `known` judges the rest."""
    column, text = cells.column(name), cells.text(name)
    codes, values = np.full(len(column), np.nan), column
    if column.dtype.is_float():
        values = column.fill_nan(None)
        if values.null_count() > column.null_count() and (code := known.code("NaN")) is not None:
            codes[column.is_nan().fill_null(False).to_numpy()] = code  # see `data.literal_text`
    else:
        written = as_written(column)
        codes[:] = written.cast(pl.Enum(known.names), strict=False).to_physical().to_numpy()
        if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
            values = written
    rows = np.flatnonzero(np.isnan(codes) & values.is_not_null().to_numpy())
    for row, value in zip(rows.tolist(), values.gather(rows).to_list(), strict=True):
        try:
            code = known.code(value)
            if code is None and cells.decimal == "," and isinstance(value, str):
                code = known.code(value.replace(",", "."))
        except AmbiguousCategory as error:
            raise UserError(f"{cells.place(name, row)}: {error}") from None
        codes[row] = np.nan if code is None else code
    rows = np.flatnonzero(np.isnan(codes) & (text.is_not_null() & values.is_not_null()).to_numpy())
    if len(rows) and text.gather(rows).str.contains(MAY_BE_TIME.pattern).any():
        codes[rows] = _codes_of_times(text.gather(rows), pl.Series(known.names, dtype=pl.String))
        rows = rows[np.isnan(codes[rows])]
    if len(rows):
        row = int(rows[0])
        warnings["unseen", name] = unseen_warning(cells.place(name, row), values[row])
    return codes


def _codes_of_times(text: pl.Series, names: pl.Series) -> np.ndarray:
    """Each library writes a time or a duration in its own way."""

    def keys(text: pl.Series) -> pl.Series:
        text = text.set(~text.str.contains(MAY_BE_TIME.pattern), None)
        times = "at " + microseconds(text, lambda: None).cast(pl.String)
        return times.fill_null(duration_microseconds(text).cast(pl.Int64).cast(pl.String))

    code_of = {key: code for code, key in enumerate(keys(names)) if key is not None}
    return np.array([code_of.get(key, np.nan) for key in keys(text)])


def row_facts(cells: Cells, plan: Plan, has_classes: bool, only_scoring: bool) -> RowFacts:
    roles: Mapping[str, str] = plan.roles
    facts = {
        fact: cells.required(roles[role])
        for role, fact in NUMBER_FACTS.items()
        if role in roles and not only_scoring
    }
    if "label" in roles:
        facts["labels"] = _labels(cells, roles["label"], has_classes, only_scoring)
    if "query" in roles:
        facts["query_ids"] = _query_ids(cells, roles["query"])
    if "doc" in roles:
        facts["doc_ids"] = _doc_ids(replace(cells, missing=()).text(roles["doc"]))
    if plan.margins:
        facts["base_margins"] = np.column_stack([*map(cells.required, plan.margins)])
    extras = plan.extras
    columns = {
        "segments": [_segments(cells, name) for name in extras.segments],
        "units": [_units(cells, name) for name in (*extras.units, *extras.likely_units)],
        "outcomes": [_outcomes(cells, name) for name in extras.outcomes],
    }
    facts |= {fact: np.column_stack(each) for fact, each in columns.items() if each}
    return RowFacts(**facts)


def _labels(cells: Cells, name: str, has_classes: bool, only_scoring: bool) -> np.ndarray:
    rows: slice | np.ndarray = slice(None)
    if not cells.column(name).dtype.is_numeric():
        cells, rows = cells.distinct(name)
    if has_classes and not cells.column(name).dtype.is_numeric():
        cells = cells.literal
    values, wrong = cells.numbers(name)
    if wrong.any() and has_classes:
        return _text(cells.text(name).zip_with(wrong, values.cast(pl.String)))[rows]
    if wrong.any() and not only_scoring:
        row = wrong.arg_true()[0]
        cell = str(cells.frame[name][row]).strip()
        raise UserError(
            f"{cells.place(name, row)}: the label {quoted(cell)} is not a number. "
            + (
                cells.remedy(cell)
                if looks_numeric(pl.Series([cell]))[0]
                else "Correct or remove the row, or set data.label. Text labels need a "
                "binary: or multi: objective."
            )
        )
    return values.to_numpy(writable=True)[rows]


def _query_ids(cells: Cells, name: str) -> np.ndarray:
    """int64 where that loses nothing, and otherwise text."""
    column = cells.column(name)
    if column.dtype.is_signed_integer() and column.dtype != pl.Int128 and not column.has_nulls():
        return column.cast(pl.Int64).to_numpy(writable=True)
    cells, rows = cells.distinct(name)
    ids = cells.literal.keys(name)
    whole = ids.cast(pl.Int64, strict=False)
    if (whole.cast(pl.String) == ids).fill_null(False).all():
        return whole.to_numpy()[rows]
    if (shortened := ids.str.contains(r"^\d[.,]\d+E\+\d\d$")).any():
        row = shortened.arg_true()[0]
        raise UserError(
            f"{cells.place(name, row)}: the query id {quoted(ids[row])} has lost digits, so "
            "queries may have merged. Save the column from the spreadsheet as text."
        )
    return _text(ids)[rows]


def _segments(cells: Cells, name: str) -> np.ndarray:
    """Objects, so that the rows share a few strings."""
    cells, rows = cells.distinct(name)
    return np.array(cells.literal.categories(name).fill_null(NO_SEGMENT).to_list(), object)[rows]


def _units(cells: Cells, name: str) -> np.ndarray:
    if name not in cells.frame.columns or cells.column(name).dtype.is_nested():
        return np.zeros(len(cells), np.uint64)
    cells, rows = cells.distinct(name)
    return id_hashes(_doc_ids(cells.literal.keys(name)))[rows]


def _outcomes(cells: Cells, name: str) -> np.ndarray:
    """An empty cell is a row to which nothing happened."""
    values = cells.required(name)
    return np.where(np.isnan(values), 0, values)


def _doc_ids(column: pl.Series) -> np.ndarray:
    """Short ids are padded by Polars, which spares making a Python string for every row."""
    column = column.fill_null("")
    width = int(column.str.len_chars().to_numpy().max(initial=1))
    if width > _LONGEST_PADDED:
        return _text(column)
    return np.array([column.str.pad_end(width, "\0").str.join("").item()]).view(f"U{width}")


def _text(column: pl.Series) -> np.ndarray:
    return np.array(column.fill_null("").to_list(), TEXT)
