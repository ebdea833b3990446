"""Paired statistics over queries: a bootstrap interval and a randomisation test."""

from collections.abc import Iterator

import numpy as np

from pipelines.rng import Streams

_CELLS_AT_ONCE = 1 << 21


def bootstrap_interval(
    differences: np.ndarray, weights: np.ndarray, confidence: float, draws: int, streams: Streams
) -> np.ndarray:
    """(metrics, 2): percentiles of the weighted mean of (metrics, queries) under resampling."""
    queries = len(weights)
    terms, units = _whole(np.vstack([differences * weights, weights]))
    sums = []
    for bits in _random_bits(streams.key("compare.bootstrap"), draws, queries):
        picks = ((bits >> np.uint64(32)) * np.uint64(queries) >> np.uint64(32)).astype(np.int64)
        picks += np.arange(len(bits))[:, None] * queries
        counts = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape)
        sums.append(counts.astype(np.float64) @ terms.T * units)
    totals = np.concatenate(sums)
    totals = totals[totals[:, -1] > 0]
    tail = (1 - confidence) / 2
    return np.quantile(totals[:, :-1] / totals[:, -1:], [tail, 1 - tail], axis=0).T


def randomisation_p(
    differences: np.ndarray, weights: np.ndarray, draws: int, streams: Streams
) -> np.ndarray:
    """(metrics,): how often swapping the runs in random queries gives as large a difference."""
    terms, _ = _whole(differences * weights)
    observed = np.abs(terms.sum(axis=1))
    as_large = np.zeros(len(terms), np.int64)
    for bits in _random_bits(streams.key("compare.randomisation"), draws, len(weights)):
        signs = np.where(bits >> np.uint64(63), 1.0, -1.0)
        as_large += (np.abs(signs @ terms.T) >= observed).sum(axis=0)
    return (as_large + 1) / (draws + 1)


def _whole(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers whose sums are exact in float64, in any order, and each row's unit."""
    _, exponents = np.frexp(np.abs(rows).max(axis=1))
    units = np.ldexp(1.0, exponents + rows.shape[1].bit_length() - 52)
    return np.rint(rows / units[:, None]), units


def _random_bits(key: int, draws: int, width: int) -> Iterator[np.ndarray]:
    """NumPy keeps a bit generator's raw stream from release to release, unlike its samplers."""
    generator, step = np.random.PCG64(key), max(1, _CELLS_AT_ONCE // width)
    for start in range(0, draws, step):
        yield generator.random_raw((min(step, draws - start), width))
