"""Turns a table's cells into float32 features, and into labels, ids and other facts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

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
from stages.ingest.columns.float32 import (
    FLOAT32_MAX,
    LARGE,
    keeping_sides,
    loses_information,
    rounding_warning,
)
from stages.ingest.columns.missing import is_encoded, is_marked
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


@dataclass
class FeatureColumns:
    """One frame's features, by column. Those of plain numbers are filled in first, in bulk."""

    cells: Cells
    names: Sequence[str]
    missing_value: float | None
    warnings: dict[object, str] = field(default_factory=dict)
    large: dict[int, np.ndarray] = field(default_factory=dict)
    """The columns with large numbers, before rounding."""
    double_thresholds: ArrayLike | None = None

    def fill_plain(self, candidates: Sequence[int]) -> None:
        """Leaves `values`, each column's count of `numbers`, and the `others` still to fill.

        `ranges` has each filled column's least and greatest number.
        """
        width, index_of = len(self.names), {self.names[index]: index for index in candidates}
        self.values = np.empty((width, len(self.cells)), np.float32)
        self.numbers, is_filled = np.zeros(width, np.int64), np.zeros(width, bool)
        self.ranges = np.full((2, width), np.nan)
        for frame in self.cells.plain_numbers(list(index_of)):
            features = [index_of[name] for name in frame.columns]
            written = np.ascontiguousarray(frame.to_numpy(order="fortran", writable=True).T)
            singles, has_number = self._narrowed(written, features, self.cells, True)
            counts = frame.height - np.array(frame.null_count().row(0))
            self.numbers[features], is_filled[features] = counts * has_number, True
            if features == list(range(width)):
                self.values = singles
            else:
                self.values[features] = singles
        self.others = {
            index: self.cells.distinct(self.names[index])
            for index in np.flatnonzero(~is_filled).tolist()
        }

    def fill(self, index: int, values: np.ndarray, as_written: bool, offset: float = 0) -> None:
        """`values` are those of the column's distinct cells. Markers apply only `as_written`."""
        cells, rows = self.others[index]
        column = np.array([values], np.float64)
        self.values[index] = self._narrowed(column, [index], cells, as_written, offset)[0][0][rows]

    def _narrowed(
        self,
        values: np.ndarray,
        features: list[int],
        cells: Cells,
        as_written: bool,
        offset: float = 0,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The columns as float32, and which of them hold a number."""
        ranges = _ranges(values)
        has_number = ~np.isnan(ranges[0])
        if as_written and self.missing_value is not None:
            values[is_marked(values, [self.missing_value])] = np.nan
            ranges = _ranges(values)
        if offset:
            values, ranges = values - offset, ranges - offset
        self.ranges[:, features], peaks = ranges, abs(ranges).max(axis=0)
        if (peaks > FLOAT32_MAX).any():
            row, at = np.argwhere((abs(values) > FLOAT32_MAX).T)[0].tolist()
            raise UserError(
                f"{cells.place(self.names[features[at]], row)}: {values[at, row]:g} is beyond "
                "float32's 3.4e38. Write a smaller number, or leave the cell empty."
            )
        if self.double_thresholds is not None:
            owners = np.array(features)[:, None]
            return keeping_sides(values, owners, self.double_thresholds), has_number
        singles = values.astype(np.float32, copy=False)
        if singles is not values:
            self.large |= {features[at]: values[at] for at in np.flatnonzero(peaks > LARGE)}
            suspect = (peaks > LARGE) | ((singles == 0) & (values != 0)).any(axis=1)
            for at in np.flatnonzero(suspect).tolist():
                if (damaged := loses_information(values[at])).any():
                    row, name = int(damaged.argmax()), self.names[features[at]]
                    self.warnings["rounding", name] = rounding_warning(
                        f"Column {quoted(name)}", values[at, row], cells.origin(row)
                    )
        return singles, has_number


def _ranges(values: np.ndarray) -> np.ndarray:
    return np.stack([np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)])


class TrainedColumns:
    """Fills in the features that are not plain numbers, as a model's training data had them."""

    def __init__(self, schema: Schema) -> None:
        self._schema, self._offsets = schema, schema.offsets or {}
        self._categories = {f: Categories.of(names) for f, names in schema.categories.items()}
        self._kinds = dict.fromkeys(schema.dates, "date")
        self._kinds |= dict.fromkeys(schema.durations or (), "duration")
        self._encoded = {f for f in (*schema.dates, *schema.categories) if is_encoded(schema, f)}

    def fill(self, features: FeatureColumns) -> None:
        if (thresholds := self._schema.double_thresholds) is not None:
            features.double_thresholds, features.warnings = thresholds, {}
            features.fill_plain([f for f in range(len(features.names)) if f not in features.others])
        # These were taken for plain numbers, and rounded too soon.
        for index in sorted(self._offsets.keys() - features.others.keys()):
            features.others[index] = features.cells.distinct(features.names[index])
            features.warnings.pop(("rounding", features.names[index]), None)
        for index, (cells, _) in features.others.items():
            name = features.names[index]
            if index in self._categories:
                values = _codes(cells, name, self._categories[index], features.warnings)
            else:
                values = self._numbers(cells, name, self._kinds.get(index, "number"))
            features.fill(index, values, index not in self._encoded, self._offsets.get(index, 0))

    def _numbers(self, cells: Cells, name: str, kind: str) -> np.ndarray:
        column = cells.column(name)
        is_plain = kind == "number" and self._schema.durations is not None
        if is_plain and is_duration(column) and column.count():
            raise UserError(
                f"{cells.place(name, column.is_not_null().arg_true()[0])}: this is a duration, and "
                "the training data had plain numbers. Convert it to their unit."
            )
        return cells.required(name, kind)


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
        fact: cells.required_numbers(roles[role])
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
        facts["base_margins"] = np.column_stack([*map(cells.required_numbers, plan.margins)])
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
    values = cells.required_numbers(name)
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
