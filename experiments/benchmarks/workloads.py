"""Seeded synthetic data in the shapes of the public sets, generated where it will be used.

NumPy and CuPy draw different numbers, so a seed gives one data set on each kind of device.
"""

from dataclasses import dataclass, replace

import numpy as np

from stages.core.backend import Backend
from stages.core.stage import Array

GRADE_SHARES = (0.52, 0.32, 0.13, 0.02, 0.01)
CLICK_SHARES = (0.9, 0.1)
_FACTORS = 24
_TERMS = 24
_LABEL_NOISE = 0.6
_CATEGORY_EFFECT = 2.0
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
    categories: tuple[int, ...] = ()
    """The last columns hold skewed codes with this many values, each with an effect of its own."""
    classes: int = 2
    """Without queries. 0 makes the label a real number."""
    spread: int = 1
    """Above 1, rows are sparse: each feature's value lands in one of this many columns."""
    logged: bool = False
    """As in a click log: columns have long tails and many equal values, and few rows are good."""

    @property
    def ranks(self) -> bool:
        return self.query_mean is not None

    @property
    def outputs(self) -> int:
        return self.classes if self.classes > 2 else 1

    def with_rows(self, rows: int) -> "Workload":
        return replace(self, rows=rows, held_out_rows=min(self.held_out_rows, rows))


WORKLOADS = {
    "small": Workload(10_000, 10_000, 46, query_mean=20, query_most=121),
    "web30k": Workload(2_270_296, 754_000, 136, query_mean=120, query_most=1251),
    "yahoo": Workload(473_134, 165_660, 700, query_mean=24, query_most=139, missing_share=0.68),
    "higgs": Workload(10_500_000, 500_000, 28),
    "istella": Workload(7_325_625, 500_000, 220, query_mean=316, query_most=3000),
    "shop": Workload(10_000_000, 500_000, 48, 25, query_most=200, categories=(12, 200, 5000)),
    "feed": Workload(2_000_000, 500_000, 36, query_mean=11, query_most=100, logged=True),
}
_BASE = Workload(1_000_000, 20_000, 64, query_mean=100, query_most=1000)
KNOB_WORKLOADS = {
    "base": _BASE,
    "200-categories": replace(_BASE, categories=(200,)),
    "5000-categories": replace(_BASE, categories=(5000,)),
    "60000-categories": replace(_BASE, categories=(60_000,)),
    "10-classes": replace(_BASE, query_mean=None, classes=10),
    "300-classes": replace(_BASE, query_mean=None, classes=300),
    "real-labels": replace(_BASE, query_mean=None, classes=0),
    "mostly-missing": replace(_BASE, missing_share=0.8),
    "sparse-512": replace(_BASE, spread=8),
    "sparse-6400": replace(_BASE, spread=100),
    "8-features": replace(_BASE, features=8),
    "1000-features": replace(_BASE, features=1000),
    "short-queries": replace(_BASE, query_mean=5, query_most=20),
    "click-log": replace(_BASE, query_mean=11, query_most=100, logged=True),
    "long-queries": replace(_BASE, query_mean=5000, query_most=20_000),
}


@dataclass(frozen=True)
class Split:
    features: Array  # float32 (rows, features), on the device; or SciPy's sparse rows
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
        self._effects = [put(rng.normal(size=count), np.float32) for count in workload.categories]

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
            own = self._signal(latent)
            chunk[...] = self._observed(device_rng, latent)
            for column, effects in enumerate(self._effects, -len(self._effects)):
                codes = _skewed(device_rng, len(effects), len(chunk))
                chunk[:, column] = codes
                own += _CATEGORY_EFFECT * effects[codes]
            signal[first : first + step] = backend.to_host(own)
        if workload.spread > 1:
            places = _skewed(device_rng, workload.spread, features.shape)
            features = _spread(backend.to_host(features), backend.to_host(places), workload.spread)
        signal = signal / signal.std() + _LABEL_NOISE * rng.standard_normal(rows, np.float32)
        if workload.query_mean is None:
            return Split(features, _labels(signal, workload.classes), None)
        sizes = _query_sizes(rng, rows, workload.query_mean, workload.query_most)
        signal += np.repeat(rng.normal(0, 0.4, len(sizes)).astype(np.float32), sizes)
        shares = CLICK_SHARES if workload.logged else GRADE_SHARES
        return Split(features, _grades(signal, shares), sizes)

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
        """Ranking features are a third small counts, a third mostly zero, a third continuous.

        A log's are a third counts with a long tail, a third rare flags and a third rounded rates.
        """
        xp, zero = self._backend.xp, np.float32(0)
        if self._workload.logged:
            counts = xp.floor(xp.exp(latent * self._count_scales / 2))
            flags = (latent > self._zero_below).astype(np.float32)
            rates = xp.rint(xp.maximum(latent + self._zero_below, zero) * 50) / 200
            latent = xp.where(self._kinds == 0, counts, xp.where(self._kinds == 1, flags, rates))
        elif self._workload.ranks:
            counts = xp.floor(xp.maximum(latent + 1, zero) * self._count_scales)
            mostly_zero = xp.maximum(latent - self._zero_below, zero)
            latent = xp.where(self._kinds == 1, mostly_zero, latent)
            latent = xp.where(self._kinds == 0, counts, latent)
        if self._workload.missing_share:
            is_missing = rng.random(latent.shape, dtype=np.float32) < self._missing_shares
            latent = xp.where(is_missing, np.float32("nan"), latent)
        return latent


def _skewed(rng: np.random.Generator, count: int, shape: int | tuple[int, ...]) -> Array:
    """Codes below `count`, of which the first eighth take half of the draws."""
    return (count * rng.random(shape) ** 3).astype(np.int32)


def _spread(values: np.ndarray, places: np.ndarray, spread: int) -> Array:
    from scipy import sparse

    rows, width = values.shape
    columns = places + spread * np.arange(width, dtype=np.int32)
    parts = values.ravel(), columns.ravel(), width * np.arange(rows + 1)
    return sparse.csr_matrix(parts, (rows, width * spread))


def _labels(signal: np.ndarray, classes: int) -> np.ndarray:
    if not classes:
        return signal
    return _grades(signal, (0.47, 0.53) if classes == 2 else (1 / classes,) * classes)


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
