"""Seeded synthetic data in the shapes of the public sets, generated where it will be used.

NumPy and CuPy draw different numbers, so a seed gives one data set on each kind of device.
"""

from dataclasses import dataclass, replace

import numpy as np

from pipelines.stage import Array
from stages.backend import Backend

GRADE_SHARES = (0.52, 0.32, 0.13, 0.02, 0.01)
_FACTORS = 24
_TERMS = 24
_LABEL_NOISE = 0.6
_CELLS_PER_CHUNK = 1 << 25


@dataclass(frozen=True)
class Workload:
    rows: int
    held_out_rows: int
    """In the validation set, and again in the test set."""
    features: int
    query_mean: int | None = None
    """None for classification."""
    query_most: int = 0
    missing_share: float = 0.0

    @property
    def ranks(self) -> bool:
        return self.query_mean is not None

    def with_rows(self, rows: int) -> "Workload":
        return replace(self, rows=rows, held_out_rows=min(self.held_out_rows, rows))


WORKLOADS = {
    "small": Workload(10_000, 10_000, 46, query_mean=20, query_most=121),
    "web30k": Workload(2_270_296, 754_000, 136, query_mean=120, query_most=1251),
    "yahoo": Workload(473_134, 165_660, 700, query_mean=24, query_most=139, missing_share=0.68),
    "higgs": Workload(10_500_000, 500_000, 28),
}


@dataclass(frozen=True)
class Split:
    features: Array  # float32 (rows, features), on the device
    labels: np.ndarray  # float32 (rows,)
    query_sizes: np.ndarray | None  # int64 (queries,)


class Source:
    """One population of rows. A split's rows do not depend on which others were drawn."""

    def __init__(self, workload: Workload, seed: int, backend: Backend) -> None:
        self._workload, self._seed, self._backend = workload, seed, backend
        rng, width, put = np.random.default_rng([seed, 0]), workload.features, backend.to_device
        self._factors = [put(rng.integers(_FACTORS, size=width)) for _ in range(2)]
        self._term_features = [put(rng.integers(width, size=_TERMS)) for _ in range(2)]
        self._term_weights = [put(rng.normal(size=_TERMS), np.float32) for _ in range(3)]
        self._kinds = put(np.arange(width) % 3)
        self._count_scales = put(rng.uniform(1, 6, width), np.float32)
        self._zero_below = put(rng.uniform(0.3, 1.5, width), np.float32)
        # As in real data, some features are nearly always there and others seldom.
        share = workload.missing_share
        shares = np.linspace(2 * share - 0.99, 0.99, width) if share else np.zeros(width)
        self._missing_shares = put(rng.permutation(shares), np.float32)

    def train(self) -> Split:
        return self._draw(1, self._workload.rows)

    def valid(self) -> Split:
        return self._draw(2, self._workload.held_out_rows)

    def test(self) -> Split:
        return self._draw(3, self._workload.held_out_rows)

    def _draw(self, split: int, rows: int) -> Split:
        workload, backend = self._workload, self._backend
        rng = np.random.default_rng([self._seed, split])
        device_rng = backend.xp.random.default_rng(int(rng.integers(2**31)))
        features = backend.empty((rows, workload.features), np.float32)
        signal = np.empty(rows, np.float32)
        step = _CELLS_PER_CHUNK // max(workload.features, _FACTORS)
        for first in range(0, rows, step):
            chunk = features[first : first + step]
            latent = self._latent(device_rng, len(chunk))
            signal[first : first + step] = backend.to_host(self._signal(latent))
            chunk[...] = self._observed(device_rng, latent)
        signal = signal / signal.std() + _LABEL_NOISE * rng.standard_normal(rows, np.float32)
        if workload.query_mean is None:
            return Split(features, _grades(signal, (0.47, 0.53)), None)
        sizes = _query_sizes(rng, rows, workload.query_mean, workload.query_most)
        signal += np.repeat(rng.normal(0, 0.4, len(sizes)).astype(np.float32), sizes)
        return Split(features, _grades(signal, GRADE_SHARES), sizes)

    def _latent(self, rng: np.random.Generator, rows: int) -> Array:
        """Bell-shaped features, correlated because each mixes two of a few factors."""
        factors = rng.standard_normal((rows, _FACTORS), dtype=np.float32)
        latent = 0.5 * rng.standard_normal((rows, self._workload.features), dtype=np.float32)
        for weight, chosen in zip((0.7, 0.5), self._factors, strict=True):
            latent += weight * factors.take(chosen, axis=1)
        return latent

    def _signal(self, latent: Array) -> Array:
        first, second = (latent.take(chosen, axis=1) for chosen in self._term_features)
        smooth, gated, crossed = self._term_weights
        terms = 2 * smooth * self._backend.xp.tanh(first) + gated * first * (second > 0)
        return (terms + 0.5 * crossed * first * second).sum(axis=1)

    def _observed(self, rng: np.random.Generator, latent: Array) -> Array:
        """Ranking features are a third small counts, a third mostly zero, a third continuous."""
        xp, zero = self._backend.xp, np.float32(0)
        if self._workload.ranks:
            counts = xp.floor(xp.maximum(latent + 1, zero) * self._count_scales)
            mostly_zero = xp.maximum(latent - self._zero_below, zero)
            latent = xp.where(self._kinds == 1, mostly_zero, latent)
            latent = xp.where(self._kinds == 0, counts, latent)
        if self._workload.missing_share:
            is_missing = rng.random(latent.shape, dtype=np.float32) < self._missing_shares
            latent = xp.where(is_missing, np.float32("nan"), latent)
        return latent


def _grades(signal: np.ndarray, shares: tuple[float, ...]) -> np.ndarray:
    grades = np.zeros(len(signal), np.float32)
    for threshold in np.quantile(signal[:1_000_000], np.cumsum(shares[:-1])):
        grades += signal > threshold
    return grades


def _query_sizes(rng: np.random.Generator, rows: int, mean: int, most: int) -> np.ndarray:
    spread = 0.65
    drawn = rng.lognormal(np.log(mean) - spread**2 / 2, spread, 2 * rows // mean + 100)
    ends = drawn.round().clip(1, most).astype(np.int64).cumsum()
    return np.diff(np.r_[0, ends[ends < rows], rows])
