"""The ranges of keys that may still hold a feature's landmarks (see rule.py)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stages.cuts.rule import NO_VALUE, blocks_of

_LARGEST_KEY = 0x7F7FFFFF


@dataclass(frozen=True)
class Intervals:
    """Disjoint ranges, on the host, ordered by feature and key. A range of one key is closed.

    Once a range has been counted, both of its ends are values of the feature.
    """

    feature: np.ndarray  # int32
    low: np.ndarray  # int32
    high: np.ndarray  # int32
    weight: np.ndarray  # int64
    dropped: np.ndarray  # int64: the weight of the feature's discarded ranges below this one

    @staticmethod
    def whole(features: int) -> "Intervals":
        """Each feature's negative numbers, its zero and its positive numbers, not yet counted."""
        return Intervals(
            np.repeat(np.arange(features, dtype=np.int32), 3),
            np.tile(np.array([-_LARGEST_KEY, 0, 1], np.int32), features),
            np.tile(np.array([-1, 0, _LARGEST_KEY], np.int32), features),
            np.zeros(3 * features, np.int64),
            np.zeros(3 * features, np.int64),
        )

    @property
    def is_open(self) -> np.ndarray:
        return self.low < self.high

    def __getitem__(self, which: np.ndarray) -> "Intervals":
        return Intervals(*(column[which] for column in vars(self).values()))

    def starts(self, features: int) -> np.ndarray:
        """int64 (features + 1,): each feature's first range."""
        return np.searchsorted(self.feature, np.arange(features + 1, dtype=np.int32))

    def divided(
        self, parents: np.ndarray, low: np.ndarray, high: np.ndarray, weight: np.ndarray
    ) -> "Intervals":
        """Puts counted parts, in order, in place of the open ranges that `parents` index."""
        closed = np.flatnonzero(~self.is_open & (self.weight > 0))
        slots = np.searchsorted(parents, closed)
        origins = np.insert(parents, slots, closed)
        return Intervals(
            self.feature[origins],
            np.insert(low, slots, self.low[closed]),
            np.insert(high, slots, self.high[closed]),
            np.insert(weight, slots, self.weight[closed]),
            self.dropped[origins],
        )

    def narrowed(self, features: int, bins: int) -> "Intervals":
        """Without the ranges that cannot hold a landmark."""
        starts, through = self.starts(features), self._weight_through(features)
        # A feature keeps every range until it is known to have more than bins + 1 values.
        many = np.diff(starts) > bins + 1
        many[self.feature[self.dropped > 0]] = True
        begin, end = starts[:-1][many], starts[1:][many] - 1
        kept = ~many[self.feature]
        kept[begin] = kept[end] = True

        # While an end range is open, the weight of its outermost value is only bounded.
        is_open, before_end = self.is_open, through[end] - self.weight[end]
        least = (np.where(is_open[begin], 1, through[begin]), before_end)
        most = (through[begin], np.where(is_open[end], through[end] - 1, before_end))
        lowest = _first_past(through, begin, end, _quantile_weights(*least, bins))
        highest = _first_past(through, begin, end, _quantile_weights(*most, bins))
        edges = np.bincount(lowest, minlength=len(kept) + 1)
        edges -= np.bincount(highest + 1, minlength=len(kept) + 1)
        kept |= np.cumsum(edges)[:-1] > 0

        rest = self[kept]
        return replace(rest, dropped=rest.dropped + through[kept] - rest._weight_through(features))

    def landmarks(self, features: int, bins: int) -> Iterator[np.ndarray]:
        """Once no range is open: blocks of int32 (some features, at most bins + 1)."""
        starts = self.starts(features)
        counts = np.diff(starts)
        for first, last, own_bins in blocks_of(counts, bins, 0, features):
            keys = np.full((last - first, own_bins + 1), NO_VALUE, np.int32)
            held = np.arange(own_bins + 1) < counts[first:last, None]
            keys[held] = self.low[starts[first] : starts[last]]
            yield keys

    def _weight_through(self, features: int) -> np.ndarray:
        # The sum over all features may wrap around, which the difference undoes.
        running = np.concatenate([[0], np.cumsum(self.weight)])
        return running[1:] - running[self.starts(features)][self.feature] + self.dropped


def _quantile_weights(first: np.ndarray, before_last: np.ndarray, bins: int) -> np.ndarray:
    steps = np.arange(1, bins)
    whole, rest = np.divmod((before_last - first)[:, None], bins)
    return first[:, None] + steps * whole + steps * rest // bins


def _first_past(
    through: np.ndarray, begin: np.ndarray, end: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """For each of a feature's `weights`, its first range through which the weight is greater."""
    found, last = np.repeat(begin[:, None], weights.shape[1], axis=1), end[:, None]
    for power in reversed(range(int((end - begin).max(initial=0)).bit_length())):
        found += (through[np.minimum(found + ((1 << power) - 1), last)] <= weights) << power
    return found.ravel()
