"""Turns a table's cells into float32 features, and into labels, ids and other facts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from stages.core.errors import UserError
from stages.core.hashing import id_hashes
from stages.ingest.cells import Cells, looks_numeric
from stages.ingest.markers import is_marked
from stages.ingest.matrix import loses_information, rounding_warning
from stages.ingest.roles import Plan
from stages.ingest.spelling import quoted
from stages.ingest.targets import FLOAT32_MAX, TEXT, RowFacts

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

    def fill_plain(self, candidates: Sequence[int]) -> None:
        """Leaves `values`, each column's count of `numbers`, and the `others` still to fill."""
        width, index_of = len(self.names), {self.names[index]: index for index in candidates}
        self.values = np.empty((width, len(self.cells)), np.float32)
        self.numbers, is_filled = np.zeros(width, np.int64), np.zeros(width, bool)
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

    def fill(self, index: int, values: np.ndarray, as_written: bool) -> None:
        """`values` are those of the column's distinct cells. Markers apply only `as_written`."""
        cells, rows = self.others[index]
        singles, _ = self._narrowed(np.array([values], np.float64), [index], cells, as_written)
        self.values[index] = singles[0][rows]

    def _narrowed(
        self, values: np.ndarray, features: list[int], cells: Cells, as_written: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The columns as float32, and which of them hold a number."""
        peaks = _peaks(values)
        has_number = ~np.isnan(peaks)
        if as_written and self.missing_value is not None:
            values[is_marked(values, [self.missing_value])] = np.nan
            peaks = _peaks(values)
        if (peaks > FLOAT32_MAX).any():
            row, at = np.argwhere((abs(values) > FLOAT32_MAX).T)[0].tolist()
            raise UserError(
                f"{cells.place(self.names[features[at]], row)}: {values[at, row]:g} is beyond "
                "float32's 3.4e38. Write a smaller number, or leave the cell empty."
            )
        singles = values.astype(np.float32, copy=False)
        if singles is not values:
            suspect = (peaks > 2**24) | ((singles == 0) & (values != 0)).any(axis=1)
            for at in np.flatnonzero(suspect).tolist():
                if (damaged := loses_information(values[at])).any():
                    row, name = int(damaged.argmax()), f"Column {quoted(self.names[features[at]])}"
                    warning = rounding_warning(name, values[at, row], cells.origin(row))
                    self.warnings["rounding", name] = warning
        return singles, has_number


def _peaks(values: np.ndarray) -> np.ndarray:
    return np.fmax(np.fmax.reduce(values, axis=1), -np.fmin.reduce(values, axis=1))


def category_codes(
    cells: Cells, name: str, categories: tuple[str, ...], warnings: dict[object, str]
) -> np.ndarray:
    text, known = cells.categories(name), pl.Enum(categories)
    # An imported model's categories were never tidied, and may be "NA", "1.0" or " a".
    exact = cells.column(name).cast(pl.String).cast(known, strict=False).to_physical()
    has_words = not set(cells.missing).isdisjoint(categories)
    tidy = replace(cells, missing=()).categories(name) if has_words else text
    codes = exact.fill_null(tidy.cast(known, strict=False).to_physical())
    if (unseen := codes.is_null() & text.is_not_null()).any():
        row = unseen.arg_true()[0]
        warnings["unseen", name] = (
            f"{cells.place(name, row)}: {quoted(text[row])} is not in the training data. "
            "New categories are scored as missing values."
        )
    return codes.cast(pl.Float64).to_numpy()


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
    if name not in cells.frame.columns or (column := cells.column(name)).dtype.is_nested():
        return np.zeros(len(cells), np.uint64)
    if column.dtype == pl.Binary:
        cells = replace(cells, frame=column.bin.encode("hex").to_frame(name))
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
