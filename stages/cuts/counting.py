"""Finds each feature's landmarks (see rule.py) by counting, in a few passes over batches.

A pass divides every range of keys that may hold a landmark into buckets, and finds each bucket's
weight, least key and greatest key. The buckets that may hold one are the next pass's ranges. All
that a pass learns is sums, minima and maxima of integers, so batches and workers change nothing.
"""

from collections.abc import Iterator

import numpy as np

from stages.core.backend import Backend
from stages.core.stage import Array
from stages.core.types import BatchedRows, Dataset, SparseRows
from stages.core.workers import Operation
from stages.cuts.batches import Batch, batches_of, changed_error
from stages.cuts.cells import category_counts, cell_arguments
from stages.cuts.combine import Combine
from stages.cuts.intervals import Intervals
from stages.cuts.landmarks import count_cells
from stages.cuts.rule import NO_VALUE

# Of 16 bytes each. Three passes then settle 255 bins for up to about 250 continuous features.
_MOST_BUCKETS = 1 << 24
_FEWEST_BUCKETS = 1 << 16
_FEWEST_PARTS = 4


def count_landmarks(
    data: Dataset, weights: Array | None, bins: int, backend: Backend, combine: Combine
) -> tuple[Iterator[np.ndarray], dict[int, int]]:
    """The landmarks, and each categorical feature's number of codes."""
    rows, features = data.features.shape

    def merged(array: np.ndarray, operation: Operation) -> np.ndarray:
        return backend.to_host(combine(backend.to_device(array, np.int64), operation))

    def weights_of(batch: Batch) -> Array | None:
        return None if weights is None else weights[batch.places(backend)]

    source, cells = data.features, rows * features
    if isinstance(source, SparseRows):
        cells = len(source.values)
    elif isinstance(source, BatchedRows) and source.sparse:
        cells = source.entries
    cells = int(merged(np.array([cells]), "sum")[0])
    room = min(max(cells, _FEWEST_BUCKETS), _MOST_BUCKETS)
    intervals = Intervals.whole(features)
    buckets = _Buckets(intervals, features, room, backend)
    zeros, codes = np.zeros(features, np.int64), np.ones(features, np.int64)
    for batch in batches_of(data, backend):
        own_weights = weights_of(batch)
        zeros += backend.to_host(count_cells(batch.data, own_weights, backend)[1])
        for feature, count in category_counts(batch.data, backend).items():
            codes[feature] = max(codes[feature], count)
        buckets.add(batch, own_weights)
    intervals.weight[~intervals.is_open] = merged(zeros, "sum")
    codes = merged(codes, "max")
    intervals = intervals.divided(*buckets.finish(combine))
    intervals = intervals[~np.isin(intervals.feature, list(data.schema.categories))]

    while (intervals := intervals.narrowed(features, bins)).is_open.any():
        buckets = _Buckets(intervals, features, room, backend)
        for batch in batches_of(data, backend):
            buckets.add(batch, weights_of(batch))
        parents, low, high, weight = buckets.finish(combine)
        recounted = np.add.reduceat(weight, np.flatnonzero(np.diff(parents, prepend=-1)))
        if not np.array_equal(recounted, intervals.weight[intervals.is_open]):
            raise changed_error(data)
        intervals = intervals.divided(parents, low, high, weight)
    return intervals.landmarks(features, bins), {f: int(codes[f]) for f in data.schema.categories}


class _Buckets:
    """One pass's counts. Each open range has a bucket for either end, and equal ones between."""

    def __init__(self, intervals: Intervals, features: int, room: int, backend: Backend) -> None:
        self._backend, self._parents = backend, np.flatnonzero(intervals.is_open)
        ranges = intervals[self._parents]
        spans = ranges.high.astype(np.int64) - ranges.low
        parts = max(room // max(len(spans), 1) - 2, _FEWEST_PARTS)
        parts = min(parts, int(spans.max(initial=1)))
        self._per_range = parts + 2
        table = (ranges.starts(features), ranges.low, ranges.high, -(-spans // parts))
        self._ranges = [backend.to_device(column, np.int32) for column in table]
        size = len(spans) * self._per_range
        self._counts = [
            backend.zeros(size, np.int64),
            backend.xp.full(size, NO_VALUE, np.int32),
            backend.xp.full(size, -NO_VALUE, np.int32),
        ]

    def add(self, batch: Batch, weights: Array | None) -> None:
        cells = cell_arguments(batch.data.features)
        self._backend.run(
            "stages.cuts.buckets.fill_buckets",
            self._backend.cover(len(cells[2]), cost=16),
            *(*cells, weights, *self._ranges, self._per_range, *self._counts),
        )

    def finish(self, combine: Combine) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The ranges, least keys, greatest keys and weights of the buckets that hold values."""
        weight, low, high = self._counts
        self._counts = []
        weight, low, high = combine(weight, "sum"), combine(low, "min"), combine(high, "max")
        used, to_host = self._backend.xp.flatnonzero(weight), self._backend.to_host
        parents = self._parents[to_host(used // self._per_range)]
        return parents, to_host(low[used]), to_host(high[used]), to_host(weight[used])
