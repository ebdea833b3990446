"""Checks what is known of each row besides its features, and groups the rows by query.

Columns may be NumPy's or CuPy's, so only methods that both have are called on them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.types import Queries, Targets

TEXT = np.dtypes.StringDType()
FLOAT32_MAX = float(np.finfo(np.float32).max)
_FREE_CHARACTERS = 1 << 20
_LEAST_PROPENSITY = 1e-30

Place: TypeAlias = Callable[[int], str]
"""How a message names a row, such as "train.txt, line 12"."""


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

    def map(self, change: Callable[[Any], Any]) -> "RowFacts":
        return RowFacts(**{k: None if v is None else change(v) for k, v in vars(self).items()})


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


def refuse_first(wrong: Any, place: Place, complaint: Callable[[int], str]) -> None:
    """Raises for the first row that the mask `wrong` marks."""
    if wrong.any():
        row = int(wrong.argmax())
        raise UserError(f"{place(row)}: {complaint(row)}")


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
    if facts.baselines is not None:
        refuse_first(
            ~np.isfinite(facts.baselines),
            place,
            lambda _: (
                "the baseline's score is missing or infinite. Give the row one, or leave it out "
                "with data.filter."
            ),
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
    segments: Sequence[str] = (),
) -> Targets:
    order = None if grouping is None else grouping.order

    def grouped(column: Any, dtype: type) -> Any:
        if column is None:
            return None
        return backend.to_device(column if order is None else column[order], dtype)

    queries = None
    if grouping is not None:
        weights = _weight_of_each_query(facts.query_weights, grouping, place)
        by_column = {
            name: _segment_of_each_query(name, facts.segments[:, index], grouping, place)
            for index, name in enumerate(segments)
        }
        queries = Queries(grouping.starts, grouping.ids, weights, by_column or None)
    elif segments:
        raise UserError(
            f"{source} has no queries, which evaluation.segments needs. Set data.query."
        )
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
        baseline=facts.baselines
        if order is None or facts.baselines is None
        else facts.baselines[order],
        propensities=grouped(facts.propensities, np.float32),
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
            "one, or use the column as a row weight (data.weight)."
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
