"""Picks each feature's landmarks from its sorted entries; see pick.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import helper, kernel


@helper
def _key_at(entries: np.ndarray, place: int, row_bits: int) -> np.int64:
    return ((np.int64(entries[place]) >> row_bits) & 0xFFFFFFFF) - (1 << 31)


@helper
def _first_above(entries: np.ndarray, row_bits: int, key: int, low: int, high: int) -> int:
    while low < high:
        middle = (low + high) // 2
        if _key_at(entries, middle, row_bits) > key:
            high = middle
        else:
            low = middle + 1
    return low


@helper
def _weight_before(running: np.ndarray | None, place: int) -> int:
    if running is None:
        return place
    return running[place - 1] if place else 0


@kernel
def pick_landmarks(
    worker: int,
    workers: int,
    entries: np.ndarray,
    running: np.ndarray | None,
    starts: np.ndarray,
    zero_weights: np.ndarray,
    width: int,
    row_bits: int,
    bins: int,
    landmarks: np.ndarray,
) -> None:
    first_feature, last_feature = share(worker, workers, width)
    for feature in range(first_feature, last_feature):
        begin, end = starts[feature] - starts[0], starts[feature + 1] - starts[0]
        zeros, own = zero_weights[feature], landmarks[feature]
        distinct, place = 0, begin
        if zeros:
            own[0], distinct = 0, 1
        while place < end and distinct <= bins:
            own[distinct] = _key_at(entries, place, row_bits)
            place = _first_above(entries, row_bits, own[distinct], place, end)
            distinct += 1
        if place == end:
            continue

        # Weights count from the start of the group, with this feature's zeros in their place.
        negatives = _weight_before(running, _first_above(entries, row_bits, -1, begin, end))
        least, greatest = _key_at(entries, begin, row_bits), _key_at(entries, end - 1, row_bits)
        if zeros:
            least, greatest = min(least, 0), max(greatest, 0)
        first = _weight_before(running, _first_above(entries, row_bits, least, begin, end))
        last = _weight_before(running, _first_above(entries, row_bits, greatest - 1, begin, end))
        first += zeros * (least >= 0)
        span = last + zeros * (greatest > 0) - first
        own[0] = least
        for j in range(1, bins + 1):
            weight = first + j * (span // bins) + j * (span % bins) // bins
            if negatives <= weight < negatives + zeros:
                own[j] = 0
                continue
            weight -= zeros * (weight >= negatives)
            low, high = begin, end - 1
            while low < high:
                middle = (low + high) // 2
                if _weight_before(running, middle + 1) > weight:
                    high = middle
                else:
                    low = middle + 1
            own[j] = _key_at(entries, low, row_bits)
