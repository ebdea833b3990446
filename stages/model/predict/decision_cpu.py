"""Reads a row's feature as an ordered key, and decides a split; see decision.cuh."""

from typing import Any

import numpy as np

from stages.core.backend.common_cpu import bits_float
from stages.core.backend.jit import helper
from stages.core.backend.numeric_cpu import is_missing, ordered_key
from stages.core.stage import Array

MISSING_KEY = 0x7FFFFFFF


@helper
def key_of(value: np.float32) -> np.int32:
    return np.int32(MISSING_KEY) if is_missing(value) else ordered_key(value)


@helper
def feature_key(
    values: Array,
    starts: Array,
    features: Array,
    width: int,
    absent_is_zero: bool,
    row: int,
    feature: int,
) -> np.int32:
    if starts is None:
        return key_of(values[np.uint64(row * width + feature)])
    low, high = starts[row], starts[row + 1]
    while low < high:
        middle = (low + high) // 2
        if features[middle] == feature:
            return key_of(values[middle])
        if features[middle] < feature:
            low = middle + 1
        else:
            high = middle
    return np.int32(0 if absent_is_zero else MISSING_KEY)


@helper
def goes_right(node: Any, categories: Array, first_word: int, key: np.int32) -> bool:
    if key == MISSING_KEY:
        return node.default_left == 0
    if node.category_words == 0:
        return key >= ordered_key(node.threshold)
    if key < 0 or key >= ordered_key(np.float32(32 * node.category_words)):
        return False
    code = int(bits_float(key))
    return (categories[first_word + node.category_start + code // 32] >> code % 32) & 1 != 0
