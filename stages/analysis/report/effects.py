"""How much a setting mattered in a search: a Kruskal-Wallis test of the scores by its value.

It goes by the scores' ranks, so one disastrous try does not decide it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_MOST_VALUES = 4
_TRIES_FOR_THIRDS = 18
_SHUFFLES = 999
_CHANCE = 0.05


@dataclass(frozen=True)
class Effect:
    key: str
    share: float
    """The part of the spread in the tries' ranks that the setting explains beyond chance."""
    is_clear: bool
    best: str
    """The value, or the range of values, whose tries ranked highest."""


def effect_of(
    key: str, values: Sequence[float] | Sequence[str], scores: Sequence[float]
) -> Effect | None:
    """A higher score is better. None where there are too few tries for the number of values."""
    if len(set(values)) < 2:
        return None
    tried = np.array(values)
    _, groups = np.unique(tried, return_inverse=True)
    if tried.dtype.kind == "f" and groups.max() >= _MOST_VALUES:
        parts = 3 if len(tried) >= _TRIES_FOR_THIRDS else 2
        edges = np.quantile(tried, np.arange(1, parts) / parts)
        _, groups = np.unique(edges.searchsorted(tried), return_inverse=True)
    ordered, sizes = np.sort(scores), np.bincount(groups)
    ranks = ordered.searchsorted(scores) + ordered.searchsorted(scores, "right") - len(ordered)
    if not (1 < len(sizes) <= len(ranks) / 2 and ranks.any()):
        return None
    shuffled = np.random.default_rng(0).permuted(np.tile(ranks, (_SHUFFLES, 1)), axis=1)
    sums = np.vstack([ranks, shuffled]) @ np.eye(len(sizes), dtype=int)[groups]
    explained = (sums**2 / sizes).sum(axis=1) / (ranks**2).sum()
    share = 1 - (1 - explained[0]) * (len(ranks) - 1) / (len(ranks) - len(sizes))
    best = np.unique(tried[groups == (sums[0] / sizes).argmax()]).tolist()
    ends = (f"{end:.3g}" if isinstance(end, float) else end for end in (best[0], best[-1]))
    is_clear = np.mean(explained >= explained[0]) <= _CHANCE
    return Effect(key, max(float(share), 0), bool(is_clear), " to ".join(dict.fromkeys(ends)))
