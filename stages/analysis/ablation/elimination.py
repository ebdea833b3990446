"""Backward elimination: drops groups for as long as the model is no worse than with all of them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stages.analysis.ablation.planning import Ablation
from stages.analysis.comparison import paired_test
from stages.analysis.comparison.result import MetricDifference
from stages.analysis.tuning.verdict import pooled
from stages.core.types import Evaluation, Model
from stages.model.explain import feature_importance

Measure = Callable[[Sequence[dict[str, Any]]], list[list[tuple[Evaluation, Model]]]]
"""Trains a model under each of several settings, and gives its evaluation and itself by split."""
Kept = tuple[str, ...]
"""Names of groups, in the ablation's order."""
# Fixed, so that the result is the same however many models the device trains at once.
_STEPS_AT_ONCE = 4


class Elimination:
    def __init__(self, ablation: Ablation, measure: Measure) -> None:
        self._ablation, self._measure = ablation, measure
        self._sign = 1 if ablation.higher_is_better else -1
        self.whole: Kept = tuple(ablation.groups)
        self.trained: dict[Kept, Evaluation] = {}
        self._gains: dict[Kept, dict[str, float]] = {}

    def smallest(self) -> Kept:
        """A set that is no worse than the whole, and of which no one group can be spared."""
        kept = self.whole
        while len(kept) > 1:
            self._train([kept, *(without(kept, name) for name in kept)])
            # Of two that are alike, the later goes first.
            spare = [name for name in reversed(kept) if self._may_do(without(kept, name))]
            fewer = self._dropped_in_turn(kept, spare)
            if fewer == kept:
                break
            kept = fewer
        return kept

    def difference(self, kept: Kept, against: Kept) -> MetricDifference:
        return paired_test(self.trained[kept], self.trained[against], seed=self._ablation.seed)

    def features(self, kept: Kept) -> list[str]:
        chosen = {feature for name in kept for feature in self._ablation.groups[name]}
        return [feature for feature in self._ablation.schema.names if feature in chosen]

    def _dropped_in_turn(self, kept: Kept, spare: list[str]) -> Kept:
        """Each is tried without those before it, so one of two stand-ins stays.

        The least gain goes first. Most features' effects are too noisy to give an order.
        """
        while spare and len(kept) > 1:
            spare.sort(key=self._gains[kept].__getitem__)
            counts = range(1, min(_STEPS_AT_ONCE, len(spare), len(kept) - 1) + 1)
            tries = {count: without(kept, *spare[:count]) for count in counts}
            self._train([*tries.values()])
            gone = max((count for count in counts if self._is_no_worse(tries[count])), default=0)
            kept = tries.get(gone, kept)
            spare = spare[min(gone + 1, len(counts)) :]
        return kept

    def _may_do(self, kept: Kept) -> bool:
        return self._sign * self.difference(kept, self.whole).difference >= -self._ablation.margin

    def _is_no_worse(self, kept: Kept) -> bool:
        """By the interval's unfavourable end, as a gate goes. A metric of rows has no interval."""
        found = self.difference(kept, self.whole)
        ends = found.interval or [found.difference]
        return min(self._sign * end for end in ends) >= -self._ablation.margin

    def _train(self, sets: Sequence[Kept]) -> None:
        if new := [kept for kept in sets if kept not in self.trained]:
            measured = self._measure([{"sampling.features": self.features(kept)} for kept in new])
            for kept, parts in zip(new, measured, strict=True):
                self.trained[kept] = pooled([evaluation for evaluation, _ in parts], self._ablation)
                self._gains[kept] = self._gain_by_group([model for _, model in parts])

    def _gain_by_group(self, models: Sequence[Model]) -> dict[str, float]:
        gains = np.sum([feature_importance(model).total_gain for model in models], axis=0)
        gain_of = dict(zip(self._ablation.schema.names, gains.tolist(), strict=True))
        groups = self._ablation.groups.items()
        return {name: math.fsum(map(gain_of.__getitem__, features)) for name, features in groups}


def without(kept: Kept, *names: str) -> Kept:
    return tuple(name for name in kept if name not in names)
