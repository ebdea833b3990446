"""Rounds features to float32 for a model whose own library compares them as float64.

Rounding to the nearest float32 can carry a value across such a model's threshold. That value
becomes the closest float32 on its own side instead, so every split decides as it did there.
"""

import numpy as np
from numpy.typing import ArrayLike

_BUCKETS = 1_048_573  # a prime, so that round numbers spread out


def keeping_sides(values: np.ndarray, features: np.ndarray, thresholds: ArrayLike) -> np.ndarray:
    """`values` as float32. `features` has the feature of each, and broadcasts to their shape.

    `thresholds` is `Schema.double_thresholds`. Float32 values need this too.
    """
    singles = values.astype(np.float32)
    if not len(table := np.asarray(thresholds, np.float64).reshape(-1, 3)):
        return singles
    owners, doubles, firsts_right = table.T
    firsts_right = firsts_right.astype(np.float32)
    lasts_left = np.nextafter(firsts_right, np.float32(-np.inf))
    # Only a value that rounds to one of these can be on the wrong side, and few do.
    is_edge = np.zeros(_BUCKETS, bool)
    is_edge[_buckets(firsts_right)] = is_edge[_buckets(lasts_left)] = True
    near = np.nonzero(is_edge[_buckets(singles)] & np.isfinite(singles))
    feature, exact = np.broadcast_to(features, values.shape)[near], values[near].astype(np.float64)
    # Complex numbers sort by their real part first, so one search serves every feature.
    above = (owners + 1j * doubles).searchsorted(feature + 1j * exact)
    below, above = above - 1, above % len(owners)
    has_low = (owners[below] == feature) & (doubles[below] < exact)
    has_high = (owners[above] == feature) & (doubles[above] >= exact)
    singles[near] = singles[near].clip(
        np.where(has_low, firsts_right[below], -np.inf),
        np.where(has_high, lasts_left[above], np.inf),
    )
    return singles


def _buckets(singles: np.ndarray) -> np.ndarray:
    return abs(singles).view(np.uint32) % _BUCKETS
