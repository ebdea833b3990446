"""Exact quantiles, by a fixed sequence of launches that a captured round can hold."""

from collections.abc import Callable

import numpy as np

from stages.core.backend import Backend, Grid
from stages.core.backend.source import struct_dtype
from stages.core.errors import UserError
from stages.core.stage import Array, Bound, Step
from stages.core.statistics.mean import weight_units

_KERNELS = "stages.core.statistics.quantile"
_SELECTION = struct_dtype("stages/core/statistics/quantile.cu", "Selection")
_KEY_BITS = 32
_MOST_COPIES = 32
# Beyond this many segments, twice the passes cost less than sixteen times the counters.
_MOST_SEGMENTS_FOR_BYTES = 4096


def bind_quantiles(
    values: Array,
    units: Array | None,
    backend: Backend,
    segments: Array | None = None,
    segment_count: int = 1,
) -> Callable[[float], Bound[Array]]:
    """Gives, for an alpha, the steps that find each segment's quantile: float64, NaN if empty.

    Without `units` (see `weight_units`) the quantile is interpolated at place alpha (n + 1). With
    them it is the first value that brings the weight to alpha of the total. All alphas share their
    buffers, so use one result before finding the next.
    """
    items = values.size
    bits = 8 if segment_count <= _MOST_SEGMENTS_FOR_BYTES else 4
    counters = segment_count << bits
    copies = max(1, min(items // (8 * counters), _MOST_COPIES))
    copies = copies if backend.peers.count == 1 else 1
    counts = backend.zeros(copies * counters, np.int64)
    selections = backend.zeros(segment_count, _SELECTION)
    successors = backend.zeros(segment_count, np.uint32)
    quantiles = backend.empty(segment_count, np.float64)
    by_item = backend.cover(items, cost=4)
    by_warp = backend.cover(32 * segment_count, cost=copies << bits >> 5)

    def launch(name: str, grid: Grid, *arguments: object) -> Step:
        return backend.bind(f"{_KERNELS}.{name}", grid, *arguments)

    def bind(alpha: float) -> Bound[Array]:
        if not 0 <= alpha <= 1:
            raise UserError(f"A quantile's alpha must be from 0 to 1, not {alpha}.")
        steps: list[Step] = []
        for shift in range(_KEY_BITS - bits, -1, -bits):
            shared = (counts, selections, segment_count, copies, bits, shift)
            steps += [
                launch("count_digits", by_item, *shared, values, segments, units, items),
                *backend.peers.merge(counts, "sum"),
                launch("pick_digits", by_warp, *shared, alpha, units is not None),
            ]
        found = (successors, selections)
        if units is None:
            steps.append(launch("find_successors", by_item, *found, values, segments, items))
            steps += backend.peers.merge(successors, "max")
        by_segment = backend.cover(segment_count)
        steps.append(launch("read_quantiles", by_segment, quantiles, *found, segment_count))
        return Bound(quantiles, steps)

    return bind


def quantile(values: Array, alpha: float, weights: Array | None, backend: Backend) -> float:
    """The weighted `alpha` quantile of a float32 vector, or NaN if it is empty."""
    found = bind_quantiles(values, weight_units(weights, backend), backend)(alpha)
    for step in found.steps:
        step()
    return float(backend.to_host(found.output)[0])


def median(columns: Array, weights: Array | None, backend: Backend) -> list[float]:
    """The median of each vector of `columns`, float32 (columns, rows), under the same weights."""
    if weights is not None and not len(columns):
        raise UserError("A weighted median needs at least one column.")
    return [quantile(column, 0.5, weights, backend) for column in columns]
