"""Weighted means on the device, from integer sums, for intercepts and metrics."""

import math
from typing import TypeVar

import numpy as np

from stages.core.backend import Backend
from stages.core.backend.base import ceil_div
from stages.core.stage import Array, Bound, Step, Tap

T = TypeVar("T")

_KERNELS = "stages.core.statistics.mean"
# Every warp ends in atomics on the same few words, so each thread takes several terms.
_TERMS_PER_THREAD = 4


def bind_sums(values: Array, weights: Array | None, backend: Backend) -> Bound[Tap[list[float]]]:
    """The weighted sum of each row of `values`, a float32 or float64 (series, count)."""
    series, count = values.shape
    totals = backend.zeros((series, 3), np.int64)
    grid = backend.cover(ceil_div(count, _TERMS_PER_THREAD), cost=2 * _TERMS_PER_THREAD * series)
    kind = "float" if values.dtype == np.float32 else "double"
    find_peaks, add_terms = (
        backend.bind(f"{_KERNELS}.{name}", grid, totals, values, weights, series, count, VALUE=kind)
        for name in ("find_peaks", "add_terms")
    )
    steps: list[Step] = [backend.clear(totals), find_peaks]
    steps += [*backend.peers.merge(totals, "max"), add_terms]
    for index in range(series):
        steps += backend.peers.merge(totals[index, 1:], "sum")
    return Bound(Tap((totals,), lambda copy: [_decode(*total) for total in copy.tolist()]), steps)


def read_once(bound: Bound[Tap[T]], backend: Backend) -> T:
    for step in bound.steps:
        step()
    return bound.output.decode(*map(backend.to_host, bound.output.buffers))


def weighted_sum(values: Array, weights: Array | None, backend: Backend) -> float:
    return read_once(bind_sums(values.reshape(1, values.size), weights, backend), backend)[0]


def total_weight(weights: Array | None, count: int, backend: Backend) -> float:
    if weights is None:
        return float(backend.peers.total(count))
    return weighted_sum(weights, None, backend)


def mean(values: Array, weights: Array | None, backend: Backend) -> float:
    """0 where there is nothing to average."""
    total = total_weight(weights, values.size, backend)
    return weighted_sum(values, weights, backend) / total if total else 0.0


def weight_units(weights: Array | None, backend: Backend) -> Array | None:
    """int64: the weights times the power of two that brings their sum just under 2^61."""
    if weights is None:
        return None
    _, exponent = math.frexp(weighted_sum(weights, None, backend))
    normal = backend.xp.where(weights < 1e-37, np.float32(0), weights)
    return (normal.astype(np.float64) * math.ldexp(1, 61 - exponent)).astype(np.int64)


def _decode(peak: int, high: int, low: int) -> float:
    exponent = (peak >> 52) - 1023
    if exponent == 1024:
        return math.inf if peak == 2047 << 52 else math.nan
    return math.ldexp((high << 31) + low, exponent - 61)
