"""An exact quantile of each segment's values, by radix selection; see quantile.cu."""

import numpy as np

from stages.core.backend.common_cpu import atomic_add, atomic_max, bits_float, share
from stages.core.backend.jit import helper, kernel
from stages.core.backend.numeric_cpu import ordered_key, to_float

KEY_BITS = 32
SIGN = 1 << 31
ALL_BITS = (1 << 32) - 1


@helper
def key_of(value: np.float32) -> np.int64:
    return np.int64(ordered_key(value)) + SIGN


@helper
def value_of(key: int) -> float:
    return np.float64(to_float(bits_float(np.int32(-key if key < SIGN else key - SIGN))))


@kernel
def count_digits(
    worker: int,
    workers: int,
    counts: np.ndarray,
    selections: np.ndarray,
    segment_count: int,
    copies: int,
    digit_bits: int,
    shift: int,
    values: np.ndarray,
    segments: np.ndarray | None,
    units: np.ndarray | None,
    items: int,
) -> None:
    copy = worker % copies * segment_count
    first = shift + digit_bits == KEY_BITS
    begin, end = share(worker, workers, items)
    for item in range(begin, end):
        segment, key = 0 if segments is None else segments[item], key_of(values[item]) >> shift
        if segment >= 0 and (first or key >> digit_bits == selections[segment]["key"]):
            place = ((copy + segment) << digit_bits) + (key & ((1 << digit_bits) - 1))
            atomic_add(counts, place, 1 if units is None else units[item])


@helper
def aim(total: int, alpha: float, weighted: bool) -> tuple[int, float]:
    if not total:
        return 0, 0.0
    if weighted:
        return max(int(np.ceil(alpha * total * (1.0 - 1e-15))), 1), 0.0
    place = min(max(alpha * (total + 1), 1.0), float(total))
    return int(place), place - np.floor(place)


@kernel
def pick_digits(
    worker: int,
    workers: int,
    counts: np.ndarray,
    selections: np.ndarray,
    segment_count: int,
    copies: int,
    digit_bits: int,
    shift: int,
    alpha: float,
    weighted: bool,
) -> None:
    begin, end = share(worker, workers, segment_count)
    for segment in range(begin, end):
        found, own, total = selections[segment], segment << digit_bits, 0
        for place in range(own, own + (1 << digit_bits)):
            for copy in range(1, copies):
                other = place + (copy * segment_count << digit_bits)
                counts[place] += counts[other]
                counts[other] = 0
            total += counts[place]
        if shift + digit_bits == KEY_BITS:
            found["key"] = found["matching"] = 0
            found["wanted"], found["fraction"] = aim(total, alpha, weighted)
        wanted = found["wanted"]
        for digit in range(1 << digit_bits):
            count = counts[own + digit]
            if 0 < wanted <= count:
                found["key"] = found["key"] << digit_bits | digit
                found["wanted"], found["matching"] = wanted, count
            wanted -= count
            counts[own + digit] = 0


@kernel
def find_successors(
    worker: int,
    workers: int,
    successors: np.ndarray,
    selections: np.ndarray,
    values: np.ndarray,
    segments: np.ndarray | None,
    items: int,
) -> None:
    begin, end = share(worker, workers, items)
    for item in range(begin, end):
        segment, key = 0 if segments is None else segments[item], key_of(values[item])
        if segment >= 0 and selections[segment]["key"] < key < ALL_BITS - successors[segment]:
            atomic_max(successors, segment, np.uint32(ALL_BITS - key))


@kernel
def read_quantiles(
    worker: int,
    workers: int,
    quantiles: np.ndarray,
    successors: np.ndarray,
    selections: np.ndarray,
    segment_count: int,
) -> None:
    begin, end = share(worker, workers, segment_count)
    for segment in range(begin, end):
        found = selections[segment]
        value = value_of(found["key"])
        if found["fraction"] > 0.0 and found["wanted"] == found["matching"]:
            value += found["fraction"] * (value_of(ALL_BITS - successors[segment]) - value)
        quantiles[segment] = value if found["wanted"] else np.nan
        successors[segment] = 0
