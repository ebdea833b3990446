"""Moves rows down one level, whatever holds their cells; see route.cuh."""

from typing import Any

import numpy as np

from stages.core.backend.common_cpu import atomic_add
from stages.core.backend.jit import hot_helper


@hot_helper
def child_of(route: Any, categories: np.ndarray, bin: int, is_missing: bool) -> int:
    goes_right = bin > route.bin
    if route.categorical and not is_missing:
        goes_right = (categories[route.bin + bin // 32] >> bin % 32 & 1) != 0
    return route.left + ((goes_right & (not is_missing)) | (is_missing & (route.default_left == 0)))


@hot_helper
def add_counts(counts: np.ndarray | None, local_counts: np.ndarray) -> None:
    if counts is not None:
        for slot in range(len(local_counts)):
            atomic_add(counts, slot, local_counts[slot])
