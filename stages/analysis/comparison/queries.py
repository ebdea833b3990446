"""Picks the queries that are worth a look, and says how their rows moved and why."""

from dataclasses import dataclass, replace

import numpy as np

from stages.analysis.comparison.differences import counted_queries
from stages.analysis.comparison.moves import Moves
from stages.analysis.comparison.reasons import Pair, reasons_for
from stages.analysis.comparison.result import QueryDifference, Reason
from stages.analysis.comparison.scoring import Measured
from stages.core.backend import Backend


@dataclass(frozen=True)
class QueryPicker:
    model: Measured
    baseline: Measured
    metric: str
    most: int
    depth: int
    backend: Backend

    def lists(self, sign: int | None) -> list[tuple[QueryDifference, ...]]:
        """The largest rises, the largest falls, and the worst, if `sign` says which way that is."""
        lists = [self._most_changed(1), self._most_changed(-1), self._worst(sign) if sign else []]
        queries, moves = {query for each in lists for query in each}, {}
        if (ours := self.model.scored) and (theirs := self.baseline.scored):
            moves = {q: Moves(ours, theirs, q, self.depth, self.backend) for q in queries}
        # All at once, since laying out the trees costs more than explaining a few rows.
        pairs = [pair for each in moves.values() for pair in each.pairs()]
        reasons = reasons_for(pairs, ours, self.backend) if ours else {}
        found = {query: self._query(query, moves.get(query), reasons) for query in queries}
        return [tuple(map(found.__getitem__, each)) for each in lists]

    def _most_changed(self, sign: int) -> list[int]:
        ours, theirs = self._values()
        change = sign * (ours - theirs)
        changed = np.flatnonzero(change > 0)
        return changed[_least(-change[changed], self.most)].tolist()

    def _worst(self, sign: int) -> list[int]:
        """Among equals, the best for the baseline first. `sign` is 1 if higher is better."""
        (ours, theirs), queries = self._values(), counted_queries(self.model.evaluation)
        if (at_random := self.model.evaluation.at_random) is not None:
            # Where all the labels are equal, no order would do better.
            queries = queries[(ours != at_random)[queries] | (ours < ours.max())[queries]]
        queries = queries[_least(sign * ours[queries], self.most, with_ties=True)]
        order = np.lexsort((-sign * theirs[queries], sign * ours[queries]))
        return queries[order[: self.most]].tolist()

    def _values(self) -> tuple[np.ndarray, np.ndarray]:
        name = self.metric
        return self.model.evaluation.by_query[name], self.baseline.evaluation.by_query[name]

    def _query(
        self, query: int, moves: Moves | None, reasons: dict[Pair, tuple[Reason, ...]]
    ) -> QueryDifference:
        model, baseline = (float(values[query]) for values in self._values())
        ours, ids = self.model.evaluation, self.model.evaluation.query_ids
        segments = (self.baseline.evaluation.segments or {}) | (ours.segments or {})
        about = {column: str(values[query]) for column, values in segments.items()}
        name = str(query if ids is None else ids[query])
        found = QueryDifference(name, model, baseline, model - baseline, about=about or None)
        if moves is None:
            return found
        results = moves.of_model(reasons)
        return replace(
            found,
            model_top=results[: self.depth],
            model_lower=results[self.depth :],
            baseline_top=moves.of_baseline(),
            about=moves.shared_texts | about or None,
        )


def _least(values: np.ndarray, count: int, with_ties: bool = False) -> np.ndarray:
    """The places of the least values, least first, without sorting the rest."""
    if not count or not len(values):
        return np.zeros(0, np.int64)
    places = np.flatnonzero(
        values <= np.partition(values, min(count, len(values)) - 1)[:count].max()
    )
    return places if with_ties else places[np.argsort(values[places], kind="stable")[:count]]
