"""Turns order statistics into cuts, however they were found.

For B bins, a feature has up to B + 1 *landmarks*. If it has no more distinct values than that, they
are those values. Otherwise they are its least value, its greatest, and for j = 1 … B - 1 the first
value through which the weight exceeds `first + j * (before_last - first) // B`, where `first` is
the weight of the least value and `before_last` that of all but the greatest.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stages.types import Cuts

NO_VALUE = 0x7FFFFFFF
"""The key of a missing value, above that of every number."""

_INFINITY_BITS = 0x7F800000
_MARGIN = 1e-5
_LARGEST = float(np.finfo(np.float32).max)


def keys_of_bits(bits: Any, xp: Any = np) -> Any:
    """From float32 viewed as int32 to int32 that sort as the floats do, with -0 equal to 0."""
    size = bits & NO_VALUE
    return xp.where(size > _INFINITY_BITS, np.int32(NO_VALUE), xp.where(bits < 0, -size, size))


def values_of_keys(keys: np.ndarray) -> np.ndarray:
    return np.copysign(np.abs(keys).view(np.float32), keys.astype(np.float32))


def cuts_from_landmarks(landmarks: np.ndarray, category_counts: Mapping[int, int]) -> Cuts:
    """`landmarks` is int32 keys, (features, B + 1), in any order and padded with `NO_VALUE`."""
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
    ptrs = np.concatenate([[0], ends + np.arange(1, len(keys) + 1)]).astype(np.int64)
    cuts = Cuts(values, ptrs, _finite(min_values), np.zeros(len(keys), bool))
    return _with_categories(cuts, category_counts) if category_counts else cuts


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
