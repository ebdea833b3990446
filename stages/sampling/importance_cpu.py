"""Gradient-based sampling; see importance.cu."""

import numpy as np

from stages.core.backend.common_cpu import atomic_add, bits_float, float_bits, share
from stages.core.backend.jit import helper, kernel
from stages.core.backend.numeric_cpu import power_of_two, to_float
from stages.core.backend.random_cpu import random_bits, random_unit

_DIGITS = 256
_MANTISSA_BITS = 23
_MANTISSA = (1 << _MANTISSA_BITS) - 1
_NOTHING_KNOWN = 31


@helper
def _total_of(bits: int, count: int, mantissas: int) -> float:
    scale = power_of_two((bits >> _MANTISSA_BITS) - 150)
    return np.float64((count << _MANTISSA_BITS) + mantissas) * scale


@helper
def _widened(x: np.float32) -> np.float64:
    return np.float64(to_float(np.float64(x)))


@kernel
def measure_rows(
    worker: int, workers: int, pairs: np.ndarray, outputs: int, rows: int, importance: np.ndarray
) -> None:
    begin, end = share(worker, workers, rows)
    for output in range(outputs):
        for row in range(begin, end):
            g, h = _widened(pairs[output, row, 0]), _widened(pairs[output, row, 1])
            size = np.sqrt(g * g + 0.1 * (h * h))
            bits = float_bits(to_float(size if size < 1e38 else 1e38))
            importance[output, row] = 0 if h < 0.0 else bits


@kernel
def tally_digits(
    worker: int,
    workers: int,
    importance: np.ndarray,
    outputs: int,
    rows: int,
    bracket: np.ndarray,
    known: int,
    shift: int,
    tallies: np.ndarray,
) -> None:
    begin, end = share(worker, workers, rows)
    for output in range(outputs):
        prefix = 0 if known == _NOTHING_KNOWN else bracket[output, 0]
        own = np.zeros(2 * _DIGITS, np.int64)
        for row in range(begin, end):
            bits = importance[output, row]
            if bits != 0 and bits >> known == prefix >> known:
                digit = (bits - prefix) >> shift
                own[2 * digit] += 1
                own[2 * digit + 1] += bits & _MANTISSA
        for place in range(2 * _DIGITS):
            atomic_add(tallies, output * 2 * _DIGITS + place, own[place])


@kernel
def narrow_threshold(
    worker: int,
    workers: int,
    tallies: np.ndarray,
    outputs: int,
    wanted: int,
    known: int,
    shift: int,
    bracket: np.ndarray,
    below: np.ndarray,
    thresholds: np.ndarray,
) -> None:
    fresh = known == _NOTHING_KNOWN
    begin, end = share(worker, workers, outputs)
    for output in range(begin, end):
        prefix = 0 if fresh else bracket[output, 0]
        above = 0 if fresh else bracket[output, 1]
        through = 0.0 if fresh else below[output]
        for digit in range(_DIGITS):
            above += tallies[output, digit, 0]
        for digit in range(1 << (known - shift)):
            edge, count = prefix + (digit << shift), tallies[output, digit, 0]
            above -= count
            bracket[output, 0], bracket[output, 1], below[output] = edge, above, through
            through += _total_of(edge, count, tallies[output, digit, 1])
            edge += 1 << shift
            if through < (wanted - above) * _total_of(edge, 1, edge & _MANTISSA):
                break
        thresholds[output] = through / (wanted - above)
        for digit in range(_DIGITS):
            tallies[output, digit, 0] = tallies[output, digit, 1] = 0


@kernel
def keep_by_importance(
    worker: int,
    workers: int,
    pairs: np.ndarray,
    importance: np.ndarray,
    outputs: int,
    rows: int,
    thresholds: np.ndarray,
    key: np.uint64,
    round: np.ndarray,
    first_row: int,
    weighted: np.ndarray,
    kept: np.ndarray,
) -> None:
    begin, end = share(worker, workers, rows)
    for output in range(outputs):
        stream = random_bits(random_bits(key, round[0]), output)
        threshold = thresholds[output]
        for row in range(begin, end):
            size = np.float64(bits_float(importance[output, row]))
            keep = random_unit(stream, first_row + row) * threshold < size
            factor = threshold / size if size < threshold else 1.0
            kept[output, row] = keep
            for part in range(2):
                value = to_float(_widened(pairs[output, row, part]) * factor)
                weighted[output, row, part] = value if keep else np.float32(0)
