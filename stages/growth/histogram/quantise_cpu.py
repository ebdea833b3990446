"""Turns gradients into integers; see quantise.cu."""

import numpy as np

from stages.core.backend.common_cpu import atomic_add, atomic_max, bits_float, float_bits, share
from stages.core.backend.jit import hot_helper, kernel
from stages.core.backend.memory_cpu import as_words
from stages.core.backend.numeric_cpu import is_missing, ordered_key, power_of_two
from stages.core.backend.random_cpu import random_bits
from stages.growth.state_cpu import LIMB_BITS, idle_bit

LIMB_MASK = (1 << LIMB_BITS) - 1
INFINITE_EXPONENT = 255
LOWEST_EXPONENT = 37
NARROW_SPREAD = 12


@hot_helper
def _pair(words: np.ndarray, row: int) -> tuple[np.float32, np.float32]:
    """Read as one word, so that loops over the rows vectorise."""
    return bits_float(np.int32(words[row])), bits_float(np.int32(words[row] >> 32))


@hot_helper
def _is_sampled(kept: np.ndarray | None, row: int, hessian: np.float32) -> bool:
    usable = (ordered_key(hessian) >= 0) | is_missing(hessian)
    if kept is None:
        return usable
    return usable & (kept[row] != 0)


@kernel
def measure_gradients(
    worker: int,
    workers: int,
    pairs: np.ndarray,
    kept: np.ndarray | None,
    rows: int,
    peaks: np.ndarray,
    spread: np.ndarray,
) -> None:
    begin, end = share(worker, workers, rows)
    g_peak = g_total = g_count = h_peak = h_total = h_count = 0
    words = as_words(pairs)
    for row in range(np.uint64(begin), np.uint64(end)):
        gradient, hessian = _pair(words, row)
        sampled = _is_sampled(kept, row, hessian)
        g = float_bits(gradient) >> 23 & 255 if sampled else 0
        h = float_bits(hessian) >> 23 & 255 if sampled else 0
        g_peak, g_total, g_count = max(g_peak, g), g_total + g, g_count + (g != 0)
        h_peak, h_total, h_count = max(h_peak, h), h_total + h, h_count + (h != 0)
    atomic_max(peaks, 0, g_peak)
    atomic_max(peaks, 1, h_peak)
    for place, total in enumerate((g_total, g_count, h_total, h_count)):
        atomic_add(spread, place, total)


@kernel
def quantise_gradients(
    worker: int,
    workers: int,
    pairs: np.ndarray,
    kept: np.ndarray | None,
    rows: int,
    padded_rows: int,
    first_row: int,
    peaks: np.ndarray,
    spread: np.ndarray,
    limbs: int,
    key: np.uint64,
    round: np.ndarray,
    scale: np.ndarray,
    high: np.ndarray,
    low: np.ndarray,
    row_nodes: np.ndarray,
    totals: np.ndarray,
) -> None:
    finite = peaks[0] < INFINITE_EXPONENT and peaks[1] < INFINITE_EXPONENT
    even = spread[0] >= spread[1] * (peaks[0] - NARROW_SPREAD)
    even &= spread[2] >= spread[3] * (peaks[1] - NARROW_SPREAD)
    g_shift = 2 * LIMB_BITS + 126 - max(peaks[0], LOWEST_EXPONENT)
    h_shift = 2 * LIMB_BITS + 126 - max(peaks[1], LOWEST_EXPONENT)
    wide = limbs == 2 if limbs else not even
    idle = idle_bit(row_nodes)
    if worker == 0:
        dropped = 0 if wide else LIMB_BITS
        scale[0].gradient_unit = power_of_two(dropped - g_shift)
        scale[0].hessian_unit = power_of_two(dropped - h_shift)
        scale[0].limbs = 1 + wide
        scale[0].finite = finite
        for row in range(rows, padded_rows):
            row_nodes[row] = idle
    g_factor, h_factor = power_of_two(g_shift), power_of_two(h_shift)
    round_key = random_bits(key, round[0])
    g_total = h_total = 0
    words = as_words(pairs)
    begin, end = share(worker, workers, rows)
    for row in range(np.uint64(begin), np.uint64(end)):
        gradient, hessian = _pair(words, row)
        sampled = finite & _is_sampled(kept, row, hessian)
        g = int(np.int64(np.int32(np.rint(gradient * g_factor if sampled else 0.0))))
        h = int(np.int64(np.int32(np.rint(hessian * h_factor if sampled else 0.0))))
        if wide:
            high[row] = (g >> LIMB_BITS) << 16 | h >> LIMB_BITS
            low[row] = (g & LIMB_MASK) << 16 | (h & LIMB_MASK)
        else:
            noise = int(np.int64(random_bits(round_key, first_row + np.int64(row))))
            g = min((g + (noise & LIMB_MASK)) >> LIMB_BITS, LIMB_MASK)
            h = (h + (noise >> 32 & LIMB_MASK)) >> LIMB_BITS
            high[row] = g << 16 | h
        row_nodes[row] = 0 if g | h else idle
        g_total += g
        h_total += h
    atomic_add(totals, 0, g_total)
    atomic_add(totals, 1, h_total)
