"""Picks the queries that are worth a look, and lays their results side by side."""

from dataclasses import dataclass, replace

import numpy as np

from stages.analysis.comparison.result import QueryDifference, Result
from stages.core.types import Evaluation, Targets


@dataclass(frozen=True)
class Rankings:
    """Both rankers' scores and the labels, on the host and in grouped order."""

    model: np.ndarray
    baseline: np.ndarray
    labels: np.ndarray
    targets: Targets
    depth: int

    def rows_of(self, query: int) -> np.ndarray:
        assert self.targets.queries is not None
        return np.arange(*self.targets.queries.starts[query : query + 2])

    def top(self, query: int, own: np.ndarray, other: np.ndarray) -> tuple[Result, ...]:
        rows = self.rows_of(query)
        other_ranks = np.argsort(-other[rows], kind="stable").argsort() + 1
        best = np.argsort(-own[rows], kind="stable")[: self.depth]
        return tuple(
            Result(self._doc(row), _short(self.labels[row]), _short(own[row]), int(rank))
            for row, rank in zip(rows[best], other_ranks[best], strict=True)
        )

    def _doc(self, row: int) -> str:
        moved, docs = self.targets.input_rows, self.targets.doc_ids
        place = row if moved is None else moved[row]
        return f"row {place + 1}" if docs is None else str(docs[place])


def most_changed(
    ours: Evaluation,
    theirs: Evaluation,
    metric: str,
    sign: int,
    most: int,
    rankings: Rankings | None = None,
) -> tuple[QueryDifference, ...]:
    """The largest rises of `metric` if `sign` is 1, and its largest falls if it is -1."""
    change = sign * (ours.by_query[metric] - theirs.by_query[metric])
    queries = [q for q in np.argsort(-change, kind="stable")[:most] if change[q] > 0]
    return tuple(_query(ours, theirs, metric, q, rankings) for q in queries)


def worst(
    ours: Evaluation,
    theirs: Evaluation,
    metric: str,
    sign: int,
    most: int,
    rankings: Rankings | None = None,
) -> tuple[QueryDifference, ...]:
    """Among equals, the best for the baseline first. `sign` is 1 if higher is better."""
    found: list[QueryDifference] = []
    for query in np.lexsort((-sign * theirs.by_query[metric], sign * ours.by_query[metric])):
        if len(found) == most:
            break
        # Where all the labels are equal, no order would do better.
        if rankings is None or len(np.unique(rankings.labels[rankings.rows_of(query)])) > 1:
            found.append(_query(ours, theirs, metric, query, rankings))
    return tuple(found)


def _query(
    ours: Evaluation, theirs: Evaluation, metric: str, query: int, rankings: Rankings | None
) -> QueryDifference:
    model, baseline = (float(side.by_query[metric][query]) for side in (ours, theirs))
    name = query if ours.query_ids is None else ours.query_ids[query]
    found = QueryDifference(str(name), model, baseline, model - baseline)
    if rankings is None:
        return found
    return replace(
        found,
        model_top=rankings.top(query, rankings.model, rankings.baseline),
        baseline_top=rankings.top(query, rankings.baseline, rankings.model),
    )


def _short(value: np.float32) -> float:
    return float(str(value))
