"""How one query's rows moved from the baseline's ranking to the model's."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from stages.analysis.comparison.reasons import Pair
from stages.analysis.comparison.result import Reason, Result, Rival
from stages.analysis.comparison.scoring import Scored
from stages.core.backend import Backend

_MOST_RELEVANT = 20
_LONGEST_TEXT = 300


class _Ranking:
    """One side's results for a query. Each array is in rank order, and a place counts from 0."""

    def __init__(self, side: Scored, query: int, backend: Backend) -> None:
        targets = side.targets
        starts = [0, targets.rows] if targets.queries is None else targets.queries.starts
        part = slice(int(starts[query]), int(starts[query + 1]))
        margins = backend.to_host(side.scores.margins[0, part])
        order = np.argsort(-margins, kind="stable")
        self.rows = part.start + order
        self.labels = backend.to_host(targets.labels[part])[order]  # type: ignore[index]
        self.margins, self.scores = margins[order], margins[order]
        if side.given is not None and np.isfinite(given := side.given[self.rows]).all():
            self.scores = -given if side.side.is_rank else given
        rows = self.rows if targets.input_rows is None else targets.input_rows[self.rows]
        docs = targets.doc_ids
        self.docs = [f"row {row + 1}" for row in rows] if docs is None else [*map(str, docs[rows])]
        # A document that a query has twice is told apart by the order of its rows.
        seen = Counter[str]()
        self.places: dict[tuple[str, int], int] = {}
        for place in order.argsort().tolist():
            doc = self.docs[place]
            seen[doc] += 1
            self.places[doc, seen[doc]] = place

    def places_in(self, other: "_Ranking") -> np.ndarray:
        """Where `other` puts each row. A row that it lacks is just past its end."""
        found = np.empty(len(self.rows), np.int64)
        found[[*self.places.values()]] = [other.places.get(k, len(other.rows)) for k in self.places]
        return found

    def result(self, place: int, other: "_Ranking", there: int) -> Result:
        is_there = there < len(other.rows)
        return Result(
            self.docs[place],
            _short(self.labels[place]),
            _short(self.scores[place]),
            int(there) + 1 if is_there else None,
            place + 1,
            _short(other.scores[there]) if is_there else None,
        )


class Moves:
    """Picks the model's top rows, the relevant ones, and for some of those a row that beat them."""

    def __init__(
        self, model: Scored, baseline: Scored, query: int, depth: int, backend: Backend
    ) -> None:
        self._ours, self._theirs = (_Ranking(side, query, backend) for side in (model, baseline))
        ours, self._depth = self._ours, depth
        self._before = before = ours.places_in(self._theirs)
        relevant = np.flatnonzero(ours.labels > 0)
        # Those that either ranker puts high decide the metric.
        best = np.minimum(relevant, before[relevant])
        relevant = relevant[np.argsort(best, kind="stable")[:_MOST_RELEVANT]]
        lost = ours.labels[relevant] * (1 / (1.0 + before[relevant]) - 1 / (1.0 + relevant))
        rivals = [(at, self._rival(at)) for at in relevant[np.argsort(-lost, kind="stable")]]
        self._rivals = dict([(int(at), rival) for at, rival in rivals if rival is not None][:depth])
        top = range(min(depth, len(ours.rows)))
        self._listed = sorted({*top, *relevant.tolist(), *self._rivals.values()})
        texts = {column: values[ours.rows] for column, values in (model.texts or {}).items()}
        self._texts = {column: own for column, own in texts.items() if (own != own[:1]).any()}
        self.shared_texts = _texts_at({c: t for c, t in texts.items() if c not in self._texts}, 0)
        """The columns that have one value on all rows, such as the query's text."""

    def pairs(self) -> list[Pair]:
        """What `of_model` wants reasons for."""
        return [self._pair(place) for place in self._rivals]

    def of_model(self, reasons: Mapping[Pair, tuple[Reason, ...]]) -> tuple[Result, ...]:
        ours, results = self._ours, []
        for place in self._listed:
            rival = None
            if (above := self._rivals.get(place)) is not None:
                is_tied = bool(ours.margins[above] == ours.margins[place])
                why = () if is_tied else reasons.get(self._pair(place), ())
                rival = Rival(ours.docs[above], above + 1, is_tied, why)
            result = ours.result(place, self._theirs, self._before[place])
            results.append(
                replace(result, texts=_texts_at(self._texts, place) or None, rival=rival)
            )
        return tuple(results)

    def of_baseline(self) -> tuple[Result, ...]:
        now = self._theirs.places_in(self._ours)[: self._depth]
        return tuple(self._theirs.result(at, self._ours, there) for at, there in enumerate(now))

    def _rival(self, place: int) -> int | None:
        """The highest less relevant row that has passed this one, or else that is not below it."""
        ours = self._ours
        above = np.flatnonzero(
            (ours.labels < ours.labels[place]) & (ours.margins >= ours.margins[place])
        )
        passed = above[self._before[above] > self._before[place]]
        return next(map(int, [*passed[:1], *above[:1]]), None)

    def _pair(self, place: int) -> Pair:
        return int(self._ours.rows[place]), int(self._ours.rows[self._rivals[place]])


def _texts_at(texts: Mapping[str, np.ndarray], place: int) -> dict[str, str]:
    return {column: str(values[place])[:_LONGEST_TEXT] for column, values in texts.items()}


def _short(value: np.floating) -> float:
    """With no more digits than float32 needs, if it is one."""
    with np.errstate(over="ignore"):
        return float(str(np.float32(value)) if np.float32(value) == value else value)
