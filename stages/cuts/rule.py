"""Turns order statistics into cuts, however they were found.

For B bins, a feature has up to B + 1 *landmarks*. If it has no more distinct values than that, they
are those values. Otherwise they are its least value, its greatest, and for j = 1 … B - 1 the first
value through which the weight exceeds `first + j * (before_last - first) // B`, where `first` is
the weight of the least value and `before_last` that of all but the greatest.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from stages.core.types import Cuts

NO_VALUE = 0x7FFFFFFF
"""The key of a missing value, above that of every number."""

_INFINITY_BITS = 0x7F800000
_MARGIN = 1e-5
_SMALL_BLOCK = 1 << 16
_LARGEST_BLOCK = 1 << 22
_LARGEST = float(np.finfo(np.float32).max)


def keys_of_bits(bits: Any, xp: Any = np) -> Any:
    """From float32 viewed as int32 to int32 that sort as the floats do, with -0 equal to 0."""
    size = bits & NO_VALUE
    return xp.where(size > _INFINITY_BITS, np.int32(NO_VALUE), xp.where(bits < 0, -size, size))


def values_of_keys(keys: np.ndarray) -> np.ndarray:
    return np.copysign(np.abs(keys).view(np.float32), keys.astype(np.float32))


def blocks_of(
    lengths: np.ndarray, bins: int, first: int, last: int
) -> Iterator[tuple[int, int, int]]:
    """Ranges of the features from `first` to `last`, each with the bins that it can fill.

    Landmarks are held a block at a time, padded to its longest feature. So blocks are halved until
    they are small, and in proportion to `lengths`, which bound the features' distinct values.
    """
    own = lengths[first:last]
    bins = min(bins, int(own.max(initial=0)) + 2)
    room = min(max(4 * (int(own.clip(max=bins).sum()) + len(own)), _SMALL_BLOCK), _LARGEST_BLOCK)
    if len(own) * (bins + 1) <= room or len(own) == 1:
        yield first, last, bins
        return
    yield from blocks_of(lengths, bins, first, (first + last) // 2)
    yield from blocks_of(lengths, bins, (first + last) // 2, last)


def cuts_from_landmarks(blocks: Iterable[np.ndarray], category_counts: Mapping[int, int]) -> Cuts:
    """A block is int32 keys, (some features, B + 1), in any order and padded with `NO_VALUE`."""
    nothing = np.zeros(0, np.float32), np.zeros(0, np.int64), np.zeros(0, np.float32)
    parts = zip(nothing, *map(_cuts_of_block, blocks), strict=True)
    values, counts, min_values = map(np.concatenate, parts)
    cuts = Cuts(values, np.r_[0, np.cumsum(counts)], min_values, np.zeros(len(counts), bool))
    return _with_categories(cuts, category_counts) if category_counts else cuts


def _cuts_of_block(landmarks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cuts, how many each feature has, and the min values."""
    keys = np.sort(landmarks, axis=1)
    bins = keys.shape[1] - 1
    distinct = keys != NO_VALUE
    least = values_of_keys(keys[:, 0]).astype(np.float64)
    greatest = values_of_keys(keys.max(axis=1, where=distinct, initial=-_INFINITY_BITS))
    min_values = np.where(distinct[:, 0], least - np.abs(least) - _MARGIN, _MARGIN)
    greatest = np.where(distinct[:, 0], greatest.astype(np.float64), _MARGIN)
    distinct[:, 1:] &= keys[:, 1:] != keys[:, :-1]

    # The second to the B-th distinct landmark, then a cut above every value.
    distinct[:, 0] = False
    distinct[distinct.sum(axis=1) == bins, bins] = False
    ends = np.cumsum(distinct.sum(axis=1))
    last_cuts = _finite(greatest + np.abs(greatest) + _MARGIN)
    values = np.insert(values_of_keys(keys[distinct]), ends, last_cuts)
    return values, distinct.sum(axis=1) + 1, _finite(min_values)


def _finite(values: np.ndarray) -> np.ndarray:
    return np.clip(values, -_LARGEST, _LARGEST).astype(np.float32)


def _with_categories(cuts: Cuts, counts: Mapping[int, int]) -> Cuts:
    """Code c gets the bin from c to c + 1, so that one search bins every kind of feature."""
    by_feature = np.split(cuts.values, cuts.ptrs[1:-1])
    for feature, count in counts.items():
        by_feature[feature] = np.arange(1, count + 1).astype(np.float32)
    categorical = np.isin(np.arange(len(by_feature)), list(counts))
    return Cuts(
        np.concatenate(by_feature),
        np.cumsum([0, *map(len, by_feature)], dtype=np.int64),
        np.where(categorical, np.float32(0), cuts.min_values),
        categorical,
    )
