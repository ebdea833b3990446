"""Checks what is known of each row besides its features, and groups the rows by query.

Columns may be NumPy's or CuPy's, so only methods that both have are called on them.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.hashing import shuffle_keys
from stages.core.types import Queries, Targets
from stages.ingest.messages import Place, refuse_first
from stages.ingest.params import FLOAT32_MAX, ReadingRules

TEXT = np.dtypes.StringDType()
_FREE_CHARACTERS = 1 << 20
_FINITE, _AMOUNTS = (-FLOAT32_MAX, FLOAT32_MAX), (0, FLOAT32_MAX)
# By fact, its least and greatest value, and what to say of any other.
_RANGES = {
    "labels": (_FINITE, "the label is missing or infinite. Give the row a label, or remove it."),
    "weights": (_AMOUNTS, "the weight is {:g}; write a finite number, 0 or more."),
    "query_weights": (_AMOUNTS, "the query weight is {:g}; write a finite number, 0 or more."),
    "base_margins": (_FINITE, "the base margin is missing or infinite. Write a finite number."),
    "baselines": (
        (np.finfo(float).min, np.finfo(float).max),
        "the baseline's score is missing or infinite. Give the row one, or leave it out with "
        "data.filter.",
    ),
    "outcomes": (_AMOUNTS, "a column of compare.guardrails is {:g}. Write 0 or more."),
    "propensities": ((1e-30, 1), "the propensity is {:g}; write a chance above 0, up to 1."),
    "positions": ((0, np.float64(2**31 - 1)), "the position is {:g}; write a whole number from 0."),
}
# Each is filled in with the column's name, and two of its values in one query.
_VARYING_WEIGHT = (
    "the query weight {1:g} here and {2:g} before. Give all its rows the same one, or give the "
    "values as row weights (data.weight)."
)
_SAME = "must be the same on every row of a query."
_VARYING_SEGMENT = "{0} {1!r} here and {2!r} before. A column of evaluation.segments " + _SAME
_VARYING_UNIT = "another {0} here than before. A column of evaluation.units " + _SAME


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
    def settings(self) -> list[str]:
        """The keys of those that were asked for."""
        keys = "evaluation.segments", "evaluation.units", "compare.guardrails"
        return [*compress(keys, (self.segments, self.units, self.outcomes))]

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
    for fact, ((least, most), fault) in _RANGES.items():
        values = getattr(facts, fact)
        # Beside judgments, a row without a score is one that the baseline did not retrieve.
        if values is None or (fact == "baselines" and facts.judged is not None):
            continue
        is_fit = (values >= least) & (values <= most)
        if fact == "positions":
            is_fit &= values == values.round()
        if not is_fit.all():
            at = np.unravel_index(int(is_fit.argmin()), values.shape)
            raise UserError(f"{place(int(at[0]))}: {fault.format(float(values[at]))}")


def check_query_ids(ids: Any, place: Place) -> None:
    if ids.dtype.kind in "Tf":
        fault = (
            "the query id is missing. Give the row one, or remove it. If a word such as null or "
            "NA is the id, set data.missing to a list without it."
        )
        refuse_first(ids == "" if ids.dtype.kind == "T" else ids != ids, place, lambda _: fault)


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

    if grouping is None and (extras.segments or extras.units):
        raise UserError(
            f"{source} has no queries, which {extras.settings[0]} needs. Set data.query."
        )
    if grouping is None and facts.query_weights is not None:
        raise UserError(f"{source} has query weights but no queries. Set data.query.")
    outcomes = {
        name: np.ascontiguousarray(in_order(facts.outcomes[:, index]))
        for index, name in enumerate(extras.outcomes)
    }
    return Targets(
        rows,
        grouped(facts.labels, np.float32),
        None if grouping is None else _queries(facts, grouping, extras, place),
        grouped(facts.weights, np.float32),
        grouped(facts.positions, np.int32),
        margins_by_output(facts.base_margins, order, backend),
        input_rows=order,
        source=source,
        doc_ids=None if facts.doc_ids is None else fixed_width(facts.doc_ids),
        baseline=in_order(facts.baselines),
        propensities=grouped(facts.propensities, np.float32),
        judged=in_order(facts.judged),
        outcomes=outcomes or None,
    )


def margins_by_output(by_row: Any, order: np.ndarray | None, backend: Backend) -> Any:
    if by_row is None:
        return None
    return backend.to_device((by_row if order is None else by_row[order]).T, np.float32)


def _queries(facts: RowFacts, grouping: Grouping, extras: Extras, place: Place) -> Queries:
    def shared(by_row: np.ndarray, fault: str, name: str = "") -> np.ndarray:
        """Each query's value, which all its rows must have."""
        order = np.arange(len(by_row)) if grouping.order is None else grouping.order
        by_row, starts = by_row[order], grouping.starts
        values = by_row[starts[:-1]]
        if (varies := by_row != values.repeat(np.diff(starts))).any():
            query = starts.searchsorted(row := varies.argmax(), side="right") - 1
            shown = query if grouping.ids is None else grouping.ids[query]
            fault = fault.format(name, by_row[row], values[query])
            raise UserError(f"{place(int(order[row]))}: query {shown} has {fault}")
        return values

    weights, segments, units = facts.query_weights, {}, {}
    if weights is not None:
        weights = shared(on_host(weights).astype(np.float32), _VARYING_WEIGHT)
    for index, name in enumerate(extras.segments):
        values = shared(facts.segments[:, index], _VARYING_SEGMENT, name)
        segments[name] = fixed_width(values.astype(TEXT))
    for index, name in enumerate((*extras.units, *extras.likely_units)):
        is_asked = name in extras.units
        with suppress(*[] if is_asked else [UserError]):
            values = shared(facts.units[:, index], _VARYING_UNIT, name)
            # One value on all queries is a placeholder. A query with none is a unit of its own.
            if is_asked or (values != values[0]).any():
                units[name] = np.where(values == 0, shuffle_keys(len(values), 0, "units"), values)
    return Queries(grouping.starts, grouping.ids, weights, segments or None, units or None)
