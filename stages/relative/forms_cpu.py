"""Sets each value against the others of its feature in its query; see forms.cu."""

import numpy as np

from stages.core.backend.common_cpu import bits_float, share
from stages.core.backend.jit import helper, kernel
from stages.core.backend.numeric_cpu import (
    binary_exponent,
    is_missing,
    ordered_key,
    power_of_two,
    to_float,
)
from stages.core.stage import Array

PLAIN, Z, MINMAX, RANK = range(4)
_MISSING_BITS = 0x7FC00000
_LEAST_NORMAL_KEY, _LARGEST_KEY = 0x00800000, 0x7F7FFFFF
# Beyond this many values, sorting them is quicker than comparing each with all.
_MOST_COUNTED = 256


@helper
def _number_of(key: int) -> float:
    size = min(abs(key), _LARGEST_KEY)
    value = 0.0 if size < _LEAST_NORMAL_KEY else np.float64(bits_float(np.int32(size)))
    return -value if key < 0 else value


@helper
def _gather(keys: Array, rows: Array, cells: Array, feature: int, first: int, end: int) -> int:
    """Lists the feature's values that are not missing, and gives their number."""
    count = 0
    for row in range(first, end):
        if not is_missing(cells[row, feature]):
            keys[count], rows[count] = ordered_key(cells[row, feature]), row
            count += 1
    return count


@helper
def _longest(starts: Array, begin: int, stop: int) -> int:
    longest = 0
    for query in range(begin, stop):
        longest = max(longest, starts[query + 1] - starts[query])
    return longest


@kernel
def scale_in_queries(
    worker: int,
    workers: int,
    out: Array,
    columns: int,
    sources: Array,
    forms: Array,
    cells: Array,
    width: int,
    starts: Array,
    queries: int,
) -> None:
    begin, stop = share(worker, workers, queries)
    longest = _longest(starts, begin, stop)
    keys, rows = np.empty(longest, np.int32), np.empty(longest, np.int64)
    shares = np.empty(longest, np.float64)
    for query in range(begin, stop):
        first, end = starts[query], starts[query + 1]
        for row in range(first, end):
            for column in range(columns):
                is_plain = forms[column] == PLAIN
                out[row, column] = (
                    cells[row, sources[column]] if is_plain else bits_float(np.int32(_MISSING_BITS))
                )
        for column in range(columns):
            form = forms[column]
            if form != Z and form != MINMAX:
                continue
            count = _gather(keys, rows, cells, sources[column], first, end)
            low, high = _LARGEST_KEY, -_LARGEST_KEY
            for i in range(count):
                low, high = min(low, keys[i]), max(high, keys[i])
            least = _number_of(low)
            extent = _number_of(high) - least
            if not (count > 1 and extent > 0):
                for i in range(count):
                    out[rows[i], column] = 0.0 if form == Z else 0.5
                continue
            for i in range(count):
                shares[i] = (_number_of(keys[i]) - least) / extent
            centre, spread = 0.0, 1.0
            if form == Z:
                scale, total, squares = power_of_two(61 - binary_exponent(float(count))), 0, 0
                for i in range(count):
                    total += int(shares[i] * scale)
                centre = float(total) / scale / float(count)
                for i in range(count):
                    gap = shares[i] - centre
                    squares += int(gap * gap * scale)
                spread = np.sqrt(float(squares) / scale / float(count))
            for i in range(count):
                out[rows[i], column] = to_float((shares[i] - centre) / spread)


@kernel
def rank_in_queries(
    worker: int,
    workers: int,
    out: Array,
    columns: int,
    sources: Array,
    ranked: Array,
    count: int,
    cells: Array,
    width: int,
    starts: Array,
    queries: int,
) -> None:
    begin, stop = share(worker, workers, queries)
    longest = _longest(starts, begin, stop)
    keys, rows = np.empty(longest, np.int32), np.empty(longest, np.int64)
    for query in range(begin, stop):
        first, end = starts[query], starts[query + 1]
        for column in ranked:
            for row in range(first, end):
                out[row, column] = bits_float(np.int32(_MISSING_BITS))
            present = _gather(keys, rows, cells, sources[column], first, end)
            if present > _MOST_COUNTED:
                rising = np.sort(keys[:present])
                for i in range(present):
                    greater = present - np.searchsorted(rising, keys[i], "right")
                    out[rows[i], column] = np.searchsorted(rising, keys[i]) - greater
                continue
            for i in range(present):
                key, rank = keys[i], np.int32(0)
                for other in range(present):
                    rank += np.int32(keys[other] < key) - np.int32(keys[other] > key)
                out[rows[i], column] = rank
