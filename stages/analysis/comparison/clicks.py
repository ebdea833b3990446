"""Compares rankers on clicks: DCG, with each click weighed by 1 over its position's attention."""

from dataclasses import dataclass, replace

import numpy as np

from stages.analysis.comparison.differences import Tester
from stages.analysis.comparison.paired import Terms, portable, total
from stages.analysis.comparison.params import CompareParams
from stages.analysis.comparison.position_bias import (
    STRENGTHS,
    Attention,
    ClickLog,
    cut_by_clicks,
    estimated_attention,
    from_top,
    given_attention,
)
from stages.analysis.comparison.result import MetricDifference, PositionBias
from stages.analysis.comparison.scoring import Scored
from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.ranking import discounts_of, lay_out, order_by
from stages.core.stage import Array
from stages.core.types import Targets

_SHOWN_POSITIONS = 10
# Users never quite fit the method, so even an endless log gives the bias's strength no closer.
_MISFIT = 0.04


@dataclass(frozen=True)
class ClickMeasure:
    """The model's DCG as a share of the baseline's. Arrays have a value for each clicked row."""

    attention: Attention
    count: int
    """Of all queries."""
    queries: np.ndarray
    positions: np.ndarray
    """Where in the attention's curves."""
    model: np.ndarray
    baseline: np.ndarray
    """The gain, times the discount at the rank that the side gives."""

    def difference(self, queries: np.ndarray, tester: Tester | None) -> MetricDifference | None:
        """Between bounds, the interval covers every strength of the bias."""
        found = self.by_curve(queries, tester)
        if not found or len(found) == 1:
            return found[0] if found else None
        middle, intervals = found[len(found) // 2], [each.interval for each in found]
        if None in intervals:
            return replace(middle, interval=None, p_value=None)
        ends = [end for interval in intervals for end in interval or ()]
        agree = len({each.difference > 0 for each in found}) == 1
        p_value = max(each.p_value or 0 for each in found) if agree else 1.0
        return replace(middle, interval=(min(ends), max(ends)), p_value=p_value)

    def by_curve(self, queries: np.ndarray, tester: Tester | None) -> list[MetricDifference]:
        chosen = np.zeros(self.count, bool)
        chosen[queries] = True
        rows, attention, found = np.flatnonzero(chosen[self.queries]), self.attention, []
        of_row, positions = self.queries[rows], self.positions[rows]
        for curve in attention.curves:
            ours, theirs = (side[rows] / curve[positions] for side in (self.model, self.baseline))
            if not (whole := total(theirs)):
                return []
            ratio, influence, allowance = total(ours) / whole, None, 0.0
            if attention.slopes is not None:
                by_position = np.bincount(positions, ratio * theirs - ours, len(curve)) / whole
                influence = by_position @ attention.slopes @ attention.influence
                allowance = _MISFIT * float(by_position @ np.log(curve))
            gains, base = (
                np.bincount(of_row, each, self.count) for each in (ours - theirs, theirs)
            )
            own = MetricDifference(portable(ratio), 1.0, portable(ratio - 1))
            found.append(
                tester.with_test(own, Terms(gains, base, influence, allowance)) if tester else own
            )
        return found

    def bias(self, queries: np.ndarray) -> PositionBias:
        attention, turn = self.attention, None
        gains = np.array([each.difference for each in self.by_curve(queries, None)])
        if (crossings := np.flatnonzero(gains[:-1] * gains[1:] < 0)).size:
            at = crossings[0]
            share = gains[at] / (gains[at] - gains[at + 1])
            turn = round(float(STRENGTHS[at] + share * (STRENGTHS[at + 1] - STRENGTHS[at])), 2)
        curve = tuple(attention.curves[-1, :_SHOWN_POSITIONS].round(3).tolist())
        is_curve = attention.source != "propensity"
        return PositionBias(attention.source, curve if is_curve else None, attention.obstacle, turn)


class Clicks:
    """The rows of a log with known positions or propensities, and their attention."""

    def __init__(
        self, model: Scored, baseline: Scored, params: CompareParams, backend: Backend
    ) -> None:
        self._targets = targets = model.targets
        self._backend, self._layout = backend, lay_out(targets, backend)
        self._starts = backend.to_host(self._layout.starts)
        self._queries = np.arange(self._layout.queries).repeat(np.diff(self._starts))
        self._scores = model.scores.margins[0], baseline.scores.margins[0]
        curve = params.position_bias if isinstance(params.position_bias, tuple) else ()
        self.is_cut = False
        """Whether the rows below each list's last click are gone."""
        if targets.positions is not None:
            self._positions = from_top(backend.to_host(targets.positions), curve)
            shown = self._order(backend.to_device(-self._positions, np.float32))
            clicked = backend.to_host(targets.labels) > 0
            log = ClickLog(self._queries, self._positions[shown], clicked[shown])
            self.is_cut = cut_by_clicks(log)
        if curve:
            self.attention = given_attention(curve, self._positions)
        elif targets.propensities is not None:
            chances = backend.to_host(targets.propensities).astype(np.float64)
            self._positions = np.arange(targets.rows)
            self.attention = Attention("propensity", chances[None])
        else:
            logged = targets.baseline, baseline.targets.baseline
            known = *logged, baseline.given, model.given, *self._scores[::-1]
            candidates = (backend.to_host(each)[shown] for each in known if each is not None)
            self.attention = estimated_attention(log, candidates, self._layout.queries)

    @staticmethod
    def are_in(targets: Targets, params: CompareParams) -> bool:
        if isinstance(params.position_bias, tuple) and targets.positions is None:
            raise UserError("compare.position_bias needs the shown positions. Set data.position.")
        is_placed = targets.positions is not None and params.position_bias != "none"
        return targets.judged is None and (is_placed or targets.propensities is not None)

    def measure(
        self, gains: np.ndarray, cutoff: int | None, at_random: bool = False
    ) -> ClickMeasure:
        """The model against the baseline, or against a random order."""
        rows, given = np.flatnonzero(gains > 0), self._targets.queries
        queries, gains = self._queries[rows], gains[rows]
        if given is not None and given.weights is not None:
            gains = gains * given.weights[queries]
        ranks = self._layout.largest
        discounts = self._backend.to_host(discounts_of(ranks, self._backend))
        before = np.append(0, (discounts * (np.arange(ranks) < (cutoff or ranks))).cumsum())
        ours, theirs = (
            (before[end] - before[first]) / (end - first) * gains
            for first, end in (
                self._ranks(self._scores[0], rows),
                (0, np.diff(self._starts)[queries])
                if at_random
                else self._ranks(self._scores[1], rows),
            )
        )
        attention, count = self.attention, self._layout.queries
        if at_random:
            # At the bias's full strength, production itself is no better than a random order.
            attention = replace(attention, curves=attention.curves[[len(attention.curves) // 2]])
        return ClickMeasure(attention, count, queries, self._positions[rows], ours, theirs)

    def _ranks(self, scores: Array, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first rank that each row's ties take, from 0, and the rank after their last."""
        order = self._order(scores)
        ranked, begins = self._backend.to_host(scores)[order], np.ones(len(order) + 1, bool)
        begins[1:-1] = ranked[1:] != ranked[:-1]
        begins[self._starts] = True
        ties = np.empty(len(order), np.int32)
        ties[order] = begins[:-1].cumsum(dtype=np.int32) - 1
        bounds, start = np.flatnonzero(begins), self._starts[self._queries[rows]]
        return bounds[ties[rows]] - start, bounds[ties[rows] + 1] - start

    def _order(self, values: Array) -> np.ndarray:
        order = order_by(values, self._layout, self._backend)
        for step in order.steps:
            step()
        return self._backend.to_host(order.output)
