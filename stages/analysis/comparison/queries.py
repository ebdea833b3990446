"""Picks the queries that are worth a look, and lays their results side by side."""

from dataclasses import dataclass, replace

import numpy as np

from stages.analysis.comparison.differences import counted_queries
from stages.analysis.comparison.result import QueryDifference, Result
from stages.analysis.comparison.scoring import Measured, Scored
from stages.core.backend import Backend


@dataclass(frozen=True)
class QueryPicker:
    model: Measured
    baseline: Measured
    metric: str
    most: int
    depth: int
    backend: Backend

    def most_changed(self, sign: int) -> tuple[QueryDifference, ...]:
        """The largest rises of the metric if `sign` is 1, and its largest falls if it is -1."""
        ours, theirs = self._values()
        change = sign * (ours - theirs)
        changed = np.flatnonzero(change > 0)
        return tuple(map(self._query, changed[_least(-change[changed], self.most)]))

    def worst(self, sign: int) -> tuple[QueryDifference, ...]:
        """Among equals, the best for the baseline first. `sign` is 1 if higher is better."""
        (ours, theirs), queries = self._values(), counted_queries(self.model.evaluation)
        if (at_random := self.model.evaluation.at_random) is not None:
            # Where all the labels are equal, no order would do better.
            queries = queries[(ours != at_random)[queries] | (ours < ours.max())[queries]]
        queries = queries[_least(sign * ours[queries], self.most, with_ties=True)]
        order = np.lexsort((-sign * theirs[queries], sign * ours[queries]))
        return tuple(map(self._query, queries[order[: self.most]]))

    def _values(self) -> tuple[np.ndarray, np.ndarray]:
        name = self.metric
        return self.model.evaluation.by_query[name], self.baseline.evaluation.by_query[name]

    def _query(self, query: int) -> QueryDifference:
        model, baseline = (float(values[query]) for values in self._values())
        ids = self.model.evaluation.query_ids
        found = QueryDifference(
            str(query if ids is None else ids[query]), model, baseline, model - baseline
        )
        if self.model.scored is None or self.baseline.scored is None:
            return found
        ours, theirs = (self._ranking(s, query) for s in (self.model.scored, self.baseline.scored))
        return replace(
            found, model_top=self._top(ours, theirs), baseline_top=self._top(theirs, ours)
        )

    def _ranking(self, side: Scored, query: int) -> list[Result]:
        targets, host = side.targets, self.backend.to_host
        starts = [0, targets.rows] if targets.queries is None else targets.queries.starts
        part = slice(int(starts[query]), int(starts[query + 1]))
        scores, labels = host(side.scores.margins[0, part]), host(targets.labels[part])  # type: ignore[index]
        moved, docs = targets.input_rows, targets.doc_ids
        rows = np.arange(part.start, part.stop) if moved is None else moved[part]
        names = [f"row {row + 1}" for row in rows] if docs is None else [*map(str, docs[rows])]
        return [
            Result(names[at], _short(labels[at]), _short(scores[at]), None)
            for at in np.argsort(-scores, kind="stable")
        ]

    def _top(self, own: list[Result], other: list[Result]) -> tuple[Result, ...]:
        ranks = {result.doc: rank for rank, result in reversed([*enumerate(other, 1)])}
        return tuple(replace(each, other_rank=ranks.get(each.doc)) for each in own[: self.depth])


def _least(values: np.ndarray, count: int, with_ties: bool = False) -> np.ndarray:
    """The places of the least values, least first, without sorting the rest."""
    if not count or not len(values):
        return np.zeros(0, np.int64)
    places = np.flatnonzero(
        values <= np.partition(values, min(count, len(values)) - 1)[:count].max()
    )
    return places if with_ties else places[np.argsort(values[places], kind="stable")[:count]]


def _short(value: np.float32) -> float:
    return float(str(value))
