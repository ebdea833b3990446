"""Paired statistics over units of queries: a jackknife, a randomisation test, Holm's correction."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from stages.core.rng import Streams

# With no more units that differ than this, swapping them is quick, and Student's t is rough.
_MOST_SWAPPED = 100
_DRAWS_AT_ONCE = 1 << 14
# A grouping whose variance is under this multiple of independent queries' may show only noise.
_CLEAR_DEPENDENCE = 1.5
# Machines differ in the last bits of exp and log, and a replay must not.
_PORTABLE_DIGITS = 10


@dataclass(frozen=True)
class Terms:
    """A difference between two rankers, as `sum(differences) / sum(weights)` over queries."""

    differences: np.ndarray
    weights: np.ndarray
    influence: np.ndarray | None = None
    """What each query adds to the difference through an estimate that the terms rest on."""
    allowance: float = 0.0
    """A standard error for what no number of queries would reveal."""


@dataclass(frozen=True)
class Test:
    interval: tuple[float, float]
    p_value: float
    units: int
    """How many the interval rests on,"""
    grouping: str | None
    """and what made them, unless each query is its own."""


@dataclass(frozen=True)
class _Spread:
    variance: float
    freedom: float
    units: int
    totals: np.ndarray


def tested(
    terms: Terms,
    groupings: Mapping[str, np.ndarray],
    confidence: float,
    draws: int,
    streams: Streams,
) -> Test | None:
    """By the grouping that gives the widest interval. None if one leaves fewer than two units.

    A grouping has the number of each query's unit.
    """
    from scipy.special import stdtr, stdtrit

    spreads: dict[str | None, _Spread] = {}
    for name, units in [(None, None), *groupings.items()]:
        if (found := _jackknife(terms, units)) is None:
            return None
        spreads[name] = found

    def reach(spread: _Spread) -> float:
        return stdtrit(spread.freedom, (1 + confidence) / 2) * math.sqrt(spread.variance)

    widest = max(spreads, key=lambda name: reach(spreads[name]))
    spread = spreads[widest]
    variance = max([spread.variance, *_crossed(terms, groupings, spreads)])
    spread = replace(spread, variance=variance + terms.allowance**2)
    estimate, changed = _estimate(terms), spread.totals[spread.totals != 0]
    p_value = 0.0
    if spread.variance:
        p_value = 2 * stdtr(spread.freedom, -abs(estimate) / math.sqrt(spread.variance))
    if len(changed) <= _MOST_SWAPPED:
        p_value = max(
            p_value * (terms.influence is not None), randomisation_p(changed, draws, streams)
        )
    low, high = (portable(estimate + side * reach(spread)) for side in (-1, 1))
    return Test((low, high), portable(p_value), spread.units, widest)


def randomisation_p(differences: np.ndarray, draws: int, streams: Streams) -> float:
    """How often swapping the two rankers in random units gives as large a difference."""
    if not len(differences):
        return 1.0
    # Whole numbers, whose sums are exact in float64 in any order.
    _, exponent = np.frexp(np.abs(differences).max())
    terms = np.rint(np.ldexp(differences, 40 - exponent))
    least, as_large = abs(terms.sum()) - len(terms), 0
    # NumPy keeps a bit generator's raw stream from release to release, unlike its samplers.
    generator = np.random.PCG64(streams.key("compare.randomisation"))
    for start in range(0, draws, _DRAWS_AT_ONCE):
        count = min(_DRAWS_AT_ONCE, draws - start)
        words = generator.random_raw((count, -(-len(terms) // 64))).astype("<u8")
        swaps = np.unpackbits(words.view(np.uint8), axis=1, count=len(terms))
        as_large += int((np.abs(terms.sum() - 2 * (swaps @ terms)) >= least).sum())
    return (as_large + 1) / (draws + 1)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction: a threshold on these bounds the chance of even one false finding."""
    order = np.argsort(p_values, kind="stable")
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    return np.maximum.accumulate(scaled).clip(max=1)[order.argsort()].tolist()


def portable(value: float) -> float:
    return round(float(value), _PORTABLE_DIGITS) + 0.0


def total(values: np.ndarray) -> float:
    """Added in order, and so with the same bits on every machine."""
    return float(values.cumsum(dtype=np.float64)[-1]) if len(values) else 0.0


def _estimate(terms: Terms) -> float:
    return total(terms.differences) / total(terms.weights)


def _jackknife(terms: Terms, units: np.ndarray | None) -> _Spread | None:
    """From how far the difference moves when each unit in turn is left out."""

    def by_unit(values: np.ndarray) -> np.ndarray:
        return values if units is None else np.bincount(units, values)

    totals, weights = by_unit(terms.differences), by_unit(terms.weights)
    if (count := int(np.count_nonzero(weights))) < 2:
        return None
    others = (total(weights) - weights).clip(np.partition(weights, -2)[-2])
    moves = (totals - _estimate(terms) * weights) / others
    if terms.influence is not None:
        moves += by_unit(terms.influence)
    squares = np.square(moves)
    # Satterthwaite's degrees of freedom: a variance that rests on a few large units is unsure.
    freedom = 3 / total(np.square(squares / total(squares))) if squares.any() else math.inf
    return _Spread(total(squares) * (count - 1) / count, min(freedom, count - 1), count, totals)


def _crossed(
    terms: Terms, groupings: Mapping[str, np.ndarray], spreads: Mapping[str | None, _Spread]
) -> list[float]:
    """Where two groupings both matter, such as users and query texts, their variances add, less
    what they share (Cameron, Gelbach and Miller 2011).
    """
    least, found = _CLEAR_DEPENDENCE * spreads[None].variance, []
    for first, second in combinations((n for n in groupings if spreads[n].variance > least), 2):
        pairs = groupings[first] * (groupings[second].max() + 1) + groupings[second]
        shared = _jackknife(terms, np.unique(pairs, return_inverse=True)[1])
        assert shared is not None
        found.append(spreads[first].variance + spreads[second].variance - shared.variance)
    return found
