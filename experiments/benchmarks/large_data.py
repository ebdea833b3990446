"""Seeded ranking data for the benchmarks of size."""

import time
from collections.abc import Iterator

import numpy as np

from experiments.benchmarks import workloads
from experiments.benchmarks.workloads import GRADE_SHARES, WORKLOADS, Source
from stages.cluster.ranges import even_ranges
from stages.core.backend import Backend
from stages.core.backend.base import ceil_div
from stages.core.stage import Array
from stages.core.types import BatchedRows, Dataset, Queries, Schema, SparseRows, Targets

_WEB30K = WORKLOADS["web30k"]
_BATCH_ROWS = 1 << 20
_WIDE_FEATURES = 50_000
_ROW_ENTRIES = 50


class Drawn(Source):
    """Rows like web30k's, drawn on the device again for every pass, in batches of whole queries."""

    def __init__(self, rows: int, backend: Backend) -> None:
        super().__init__(_WEB30K, 0, backend)
        self._seconds, self.query_starts = 0.0, _query_starts(rows)
        unlabelled = Targets(rows, None, Queries(self.query_starts))
        self._ranges = even_ranges(unlabelled, ceil_div(rows, _BATCH_ROWS))
        signal = np.concatenate([backend.to_host(self._signal(x)) for _, x in self._latents()])
        shape = (rows, _WEB30K.features)
        features = BatchedRows(shape, self.batches, f"web30k {rows} {backend.name}")
        self.data = _dataset(features, signal, self.query_starts, "zero", backend)

    def batches(self) -> Iterator[tuple[slice, Array]]:
        self._backend.synchronize()
        began = time.perf_counter()
        for rows, latent in self._latents():
            # Nothing is missing in web30k, so this draws no number.
            features = self._observed(self._rng, latent)
            self._backend.synchronize()
            self._seconds += time.perf_counter() - began
            yield rows, features
            self._backend.synchronize()
            began = time.perf_counter()

    def take_seconds(self) -> float:
        """The time spent on drawing batches since the last call."""
        seconds, self._seconds = self._seconds, 0.0
        return seconds

    def _latents(self) -> Iterator[tuple[slice, Array]]:
        self._rng = rng = self._backend.xp.random.default_rng(0)
        for start, stop in self._ranges:
            yield slice(start, stop), self._latent(rng, stop - start)


def wide_counts(rows: int, absent: str, backend: Backend) -> Dataset:
    """A row has one feature from each of 50 bands, whose first features are the most common."""
    rng, band = np.random.default_rng(0), _WIDE_FEATURES // _ROW_ENTRIES
    weights = rng.standard_normal(_WIDE_FEATURES, np.float32)
    columns = np.empty((rows, _ROW_ENTRIES), np.int32)
    counts, signal = np.empty(columns.shape, np.float32), np.zeros(rows, np.float32)
    for slot in range(_ROW_ENTRIES):
        column = slot * band + (band * rng.random(rows) ** 3).astype(np.int32)
        count = np.minimum(rng.geometric(0.6, rows), 8)
        columns[:, slot], counts[:, slot] = column, count
        signal += weights[column] * count
    features = SparseRows(
        backend.to_device(np.arange(rows + 1) * _ROW_ENTRIES, np.int64),
        backend.to_device(columns.reshape(-1)),
        backend.to_device(counts.reshape(-1)),
        (rows, _WIDE_FEATURES),
        absent == "zero",
    )
    return _dataset(features, signal, _query_starts(rows), absent, backend)


def _query_starts(rows: int) -> np.ndarray:
    assert _WEB30K.query_mean is not None
    rng = np.random.default_rng(1)
    sizes = workloads._query_sizes(rng, rows, _WEB30K.query_mean, _WEB30K.query_most)
    return np.r_[0, sizes.cumsum()]


def _dataset(
    features: BatchedRows | SparseRows,
    signal: np.ndarray,
    query_starts: np.ndarray,
    absent: str,
    backend: Backend,
) -> Dataset:
    rows, width = features.shape
    noisy = signal / signal.std() + 0.6 * np.random.default_rng(2).standard_normal(rows, np.float32)
    labels = backend.to_device(workloads._grades(noisy, GRADE_SHARES))
    schema = Schema(tuple(f"f{feature}" for feature in range(width)), absent=absent)
    return Dataset(features, Targets(rows, labels, Queries(query_starts)), schema)
