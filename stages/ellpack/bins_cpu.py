"""Finds a value's bin by bisection; see bins.cuh."""

import numpy as np

from stages.core.backend.jit import helper
from stages.core.backend.numeric_cpu import ordered_key


@helper
def bin_of(x: np.float32, feature: int, ptrs: np.ndarray, edges: np.ndarray) -> int:
    key, first = ordered_key(x), ptrs[feature]
    cut, count = first, ptrs[feature + 1] - first
    while count > 1:
        half = count >> 1
        cut += half * (edges[cut + half - 1] <= key)
        count -= half
    return cut - first
