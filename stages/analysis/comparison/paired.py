"""Paired statistics over queries: intervals, randomisation tests, and a correction for many."""

import math
from collections.abc import Iterator, Sequence
from statistics import NormalDist

import numpy as np

from stages.core.rng import Streams

_CELLS_AT_ONCE = 1 << 21
# Machines differ in the last bits of erfc and log, and a replay must not.
_PORTABLE_DIGITS = 10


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


def normal_interval(
    differences: np.ndarray, weights: np.ndarray, confidence: float
) -> tuple[float, float]:
    """What `bootstrap_interval` tends to over many queries, for one metric."""
    total = math.fsum(weights)
    mean = math.fsum(differences * weights) / total
    error = math.sqrt(math.fsum(np.square((differences - mean) * weights))) / total
    reach = round(NormalDist().inv_cdf((1 + confidence) / 2), _PORTABLE_DIGITS) * error
    return mean - reach, mean + reach


def normal_p(differences: np.ndarray, weights: np.ndarray, draws: int) -> float:
    """What `randomisation_p` tends to over many changed queries, for one metric."""
    terms = differences * weights
    z = abs(math.fsum(terms)) / math.sqrt(math.fsum(np.square(terms)))
    return max(round(math.erfc(z / math.sqrt(2)), _PORTABLE_DIGITS), 1 / (draws + 1))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction: a threshold on these bounds the chance of even one false finding."""
    order = np.argsort(p_values, kind="stable")
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    return np.maximum.accumulate(scaled).clip(max=1)[order.argsort()].tolist()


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
