"""Checks what is known of each row besides its features, and groups the rows by query.

Columns may be NumPy's or CuPy's, so only methods that both have are called on them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.hashing import shuffle_keys
from stages.core.types import Queries, Targets
from stages.ingest.columns.float32 import FLOAT32_MAX
from stages.ingest.messages import Place, refuse_first
from stages.ingest.params import ReadingRules

TEXT = np.dtypes.StringDType()
_FREE_CHARACTERS = 1 << 20
_LEAST_PROPENSITY = 1e-30


@dataclass(frozen=True)
class RowFacts:
    """One value a row in each column, in input order."""

    labels: Any = None  # numbers, or TEXT for classes
    query_ids: Any = None  # integers or TEXT
    doc_ids: Any = None  # TEXT, or padded strings
    weights: Any = None
    query_weights: Any = None
    positions: Any = None
    base_margins: Any = None  # (rows, outputs)
    baselines: Any = None
    propensities: Any = None
    segments: Any = None  # str objects (rows, columns)
    units: Any = None  # uint64 hashes (rows, columns), 0 where missing
    outcomes: Any = None  # float64 (rows, columns)
    judged: Any = None

    def map(self, change: Callable[[Any], Any]) -> "RowFacts":
        return RowFacts(**{k: None if v is None else change(v) for k, v in vars(self).items()})


@dataclass(frozen=True)
class Extras:
    """The columns that only evaluation reads, in the order in which `RowFacts` holds them."""

    segments: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    likely_units: tuple[str, ...] = ()
    """Found by their usual names, and used only if they turn out to be fit. They follow `units`."""
    outcomes: tuple[str, ...] = ()

    @staticmethod
    def asked_by(rules: ReadingRules | None) -> "Extras":
        if rules is None:
            return Extras()
        return Extras(rules.segments or (), rules.units or (), outcomes=rules.outcomes or ())

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.segments, *self.units, *self.likely_units, *self.outcomes)


@dataclass(frozen=True)
class Grouping:
    starts: np.ndarray  # int64 (queries + 1,)
    ids: np.ndarray | None = None
    order: np.ndarray | None = None
    """The input row of each grouped row; None if no row moves."""

    @staticmethod
    def of_sizes(sizes: Any) -> "Grouping":
        return Grouping(np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64))


def is_on_gpu(array: Any) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def on_host(array: Any) -> np.ndarray:
    return array.get() if is_on_gpu(array) else np.asarray(array)


def group_by_query(query_ids: Any) -> Grouping:
    """Queries in order of first appearance, and the rows of each in input order."""
    changes = on_host((query_ids[1:] != query_ids[:-1]).nonzero()[0]) + 1
    run_starts = np.concatenate([[0], changes, [len(query_ids)]]).astype(np.int64)
    run_ids = on_host(query_ids[run_starts[:-1]])
    _, first_runs, sorted_query = np.unique(run_ids, return_index=True, return_inverse=True)
    ids = _plain_ids(run_ids[np.sort(first_runs)])
    if len(ids) == len(run_ids):
        return Grouping(run_starts, ids)
    query_of_row = np.repeat(first_runs.argsort().argsort()[sorted_query], np.diff(run_starts))
    starts = Grouping.of_sizes(np.bincount(query_of_row)).starts
    return Grouping(starts, ids, query_of_row.argsort(kind="stable"))


def _plain_ids(ids: np.ndarray) -> np.ndarray:
    """int64 where that loses nothing, so that 7 and "7" are one query and "007" is another."""
    if ids.dtype.kind in "iu" and ids.max() < 2**63:
        return ids.astype(np.int64)
    if ids.dtype.kind == "f" and ((ids == ids.round()) & (abs(ids) < 2.0**63)).all():
        return ids.astype(np.int64)
    text = ids.astype(TEXT)
    try:
        numbers = text.astype(np.int64)
    except (ValueError, OverflowError):
        return fixed_width(text)
    return numbers if (numbers.astype(TEXT) == text).all() else fixed_width(text)


def fixed_width(text: np.ndarray) -> np.ndarray:
    """Strings padded to the longest, which are quick to store, unless a few are far longer."""
    lengths = np.strings.str_len(text)
    longest = int(lengths.max(initial=1))
    if longest * text.size > max(4 * int(lengths.sum()), _FREE_CHARACTERS):
        return text.astype(TEXT, copy=False)
    return text.astype(f"U{longest}", copy=False)


def check_facts(facts: RowFacts, place: Place) -> None:
    if facts.labels is not None:
        refuse_first(
            ~(abs(facts.labels) <= FLOAT32_MAX),
            place,
            lambda _: "the label is missing or infinite. Give the row a label, or remove it.",
        )
    for name, column in ("weight", facts.weights), ("query weight", facts.query_weights):
        if column is not None:
            check_weights(name, column, place)
    if facts.base_margins is not None:
        refuse_first(
            ~(abs(facts.base_margins) <= FLOAT32_MAX).all(axis=1),
            place,
            lambda _: "the base margin is missing or infinite. Write a finite number.",
        )
    # Beside judgments, a row without a score is one that the baseline did not retrieve.
    if facts.baselines is not None and facts.judged is None:
        refuse_first(
            ~np.isfinite(facts.baselines),
            place,
            lambda _: (
                "the baseline's score is missing or infinite. Give the row one, or leave it out "
                "with data.filter."
            ),
        )
    if facts.outcomes is not None:
        refuse_first(
            ~((facts.outcomes >= 0) & (facts.outcomes <= FLOAT32_MAX)).all(axis=1),
            place,
            lambda _: "a column of compare.guardrails is negative or infinite. Write 0 or more.",
        )
    if (chances := facts.propensities) is not None:
        refuse_first(
            ~((chances >= _LEAST_PROPENSITY) & (chances <= 1)),
            place,
            lambda row: (
                f"the propensity is {float(chances[row]):g}; write a chance above 0, up to 1."
            ),
        )
    if (positions := facts.positions) is not None:
        refuse_first(
            ~((positions >= 0) & (positions < 2.0**31) & (positions == positions.round())),
            place,
            lambda row: f"the position is {float(positions[row]):g}; write a whole number from 0.",
        )


def check_weights(name: str, weights: Any, place: Place) -> None:
    refuse_first(
        ~((weights >= 0) & (weights <= FLOAT32_MAX)),
        place,
        lambda row: f"the {name} is {float(weights[row]):g}; write a finite number, 0 or more.",
    )


def build_targets(
    rows: int,
    facts: RowFacts,
    grouping: Grouping | None,
    source: str,
    place: Place,
    backend: Backend,
    extras: Extras | None = None,
) -> Targets:
    order, extras = None if grouping is None else grouping.order, extras or Extras()

    def in_order(column: Any) -> Any:
        return column if order is None or column is None else column[order]

    def grouped(column: Any, dtype: type) -> Any:
        return None if column is None else backend.to_device(in_order(column), dtype)

    queries = None
    if grouping is not None:
        weights = _weight_of_each_query(facts.query_weights, grouping, place)
        by_column = {
            name: _segment_of_each_query(name, facts.segments[:, index], grouping, place)
            for index, name in enumerate(extras.segments)
        }
        units = _units_of_each_query(facts.units, extras, grouping, place)
        queries = Queries(grouping.starts, grouping.ids, weights, by_column or None, units or None)
    elif extras.segments or extras.units:
        key = "evaluation.segments" if extras.segments else "evaluation.units"
        raise UserError(f"{source} has no queries, which {key} needs. Set data.query.")
    elif facts.query_weights is not None:
        raise UserError(f"{source} has query weights but no queries. Set data.query.")
    return Targets(
        rows,
        grouped(facts.labels, np.float32),
        queries,
        grouped(facts.weights, np.float32),
        grouped(facts.positions, np.int32),
        margins_by_output(facts.base_margins, order, backend),
        input_rows=order,
        source=source,
        doc_ids=None if facts.doc_ids is None else fixed_width(facts.doc_ids),
        baseline=in_order(facts.baselines),
        propensities=grouped(facts.propensities, np.float32),
        judged=in_order(facts.judged),
        outcomes={
            name: np.ascontiguousarray(in_order(facts.outcomes[:, index]))
            for index, name in enumerate(extras.outcomes)
        }
        or None,
    )


def margins_by_output(by_row: Any, order: np.ndarray | None, backend: Backend) -> Any:
    if by_row is None:
        return None
    return backend.to_device((by_row if order is None else by_row[order]).T, np.float32)


def _weight_of_each_query(by_row: Any, grouping: Grouping, place: Place) -> np.ndarray | None:
    if by_row is None:
        return None
    return _of_each_query(
        on_host(by_row).astype(np.float32),
        grouping,
        place,
        lambda here, before: (
            f"the query weight {here:g} here and {before:g} before. Give all its rows the same "
            "one, or give the values as row weights (data.weight)."
        ),
    )


def _segment_of_each_query(
    name: str, by_row: np.ndarray, grouping: Grouping, place: Place
) -> np.ndarray:
    values = _of_each_query(
        by_row,
        grouping,
        place,
        lambda here, before: (
            f"{name} {here!r} here and {before!r} before. A column of evaluation.segments must "
            "be the same on every row of a query."
        ),
    )
    return fixed_width(values.astype(TEXT))


def _units_of_each_query(
    by_row: np.ndarray, extras: Extras, grouping: Grouping, place: Place
) -> dict[str, np.ndarray]:
    """A query without a value is a unit of its own."""
    found = {}
    for index, name in enumerate((*extras.units, *extras.likely_units)):
        fault = (
            f"another {name} here than before. A column of evaluation.units must be the same on "
            "every row of a query."
        )
        try:
            values = _of_each_query(by_row[:, index], grouping, place, lambda *_, f=fault: f)
        except UserError:
            if name in extras.units:
                raise
        else:
            # One value on all queries is a placeholder, unless the column was asked for.
            if name in extras.units or (values != values[0]).any():
                found[name] = np.where(values == 0, shuffle_keys(len(values), 0, "units"), values)
    return found


def _of_each_query(
    by_row: np.ndarray, grouping: Grouping, place: Place, complaint: Callable[[Any, Any], str]
) -> np.ndarray:
    """The value that all of a query's rows must share."""
    order = np.arange(len(by_row)) if grouping.order is None else grouping.order
    by_row = by_row[order]
    values = by_row[grouping.starts[:-1]]

    def about(row: int) -> str:
        query = np.searchsorted(grouping.starts, row, side="right") - 1
        name = query if grouping.ids is None else grouping.ids[query]
        return f"query {name} has {complaint(by_row[row], values[query])}"

    varies = by_row != np.repeat(values, np.diff(grouping.starts))
    refuse_first(varies, lambda row: place(int(order[row])), about)
    return values
