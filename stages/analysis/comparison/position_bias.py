"""How much attention each shown position gets: as given, from near ties, or only within bounds.

Two neighbours that production scored almost alike are in their order by luck, so the ratio of
their clicks is the ratio of their positions' attention. docs/clicks.md has the method.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from stages.core.errors import UserError

STRENGTHS = np.linspace(0, 1, 5)
"""Of the bias, from none to all of the fall in click rate."""

_DEEPEST = 9_999
_LEAST_IN_ORDER, _MOST_TIED = 0.99, 0.2
# The closest tenth of the gaps must be this much smaller than the usual gap. Ranks are not.
_NEAR = 0.4
_LEAST_CLICKS, _MOST_STRETCHES = 200, 16
_GAP_BINS, _KEPT_BINS = 48, 45
_KNOTS, _SAMPLE = 512, 1 << 17
_NEWTON_STEPS = 25
_TELLING_LENGTH, _TELLING_LISTS = 5, 20


@dataclass(frozen=True)
class ClickLog:
    """Each array has a value a row, with the rows of a query together and in the order shown."""

    queries: np.ndarray
    positions: np.ndarray
    """From 0."""
    clicked: np.ndarray


@dataclass(frozen=True)
class Attention:
    source: str
    """`propensity`, `given`, `near ties` or `bounds`."""
    curves: np.ndarray
    """(curves, positions): one curve, or under `bounds` one for each of STRENGTHS."""
    obstacle: str | None = None
    """Why there are only bounds."""
    slopes: np.ndarray | None = None  # (positions, parameters): of the log of an estimated curve
    influence: np.ndarray | None = None  # (parameters, queries): what each adds to the parameters


def from_top(positions: np.ndarray, curve: tuple[float, ...] = ()) -> np.ndarray:
    """Logs count from 0 or from 1. One that lacks its position 0 shows by the curve's length."""
    is_from_one = positions.min() > 0 and len(curve) != positions.max() + 1
    return np.minimum(positions - is_from_one, _DEEPEST)


def given_attention(curve: tuple[float, ...], positions: np.ndarray) -> Attention:
    if positions.max() >= len(curve):
        raise UserError(
            f"compare.position_bias has {len(curve)} values, and the data has "
            f"{positions.max() + 1:,} positions. Give one for each, from the top."
        )
    return Attention("given", np.array([curve]))


def estimated_attention(log: ClickLog, candidates: Iterable[np.ndarray], queries: int) -> Attention:
    """`candidates` are scores, of which one may have ordered the lists."""
    upper = np.flatnonzero((np.diff(log.queries) == 0) & (np.diff(log.positions) == 1))
    obstacle = "no score at hand is in the order shown; name production's with data.baseline"
    for scores in candidates:
        gaps = scores[upper] - scores[upper + 1]
        if not len(gaps) or np.mean(gaps >= 0) < _LEAST_IN_ORDER:
            continue
        if np.mean(gaps == 0) > _MOST_TIED or not _has_near_ties(log, upper, gaps):
            obstacle = "production's scores are ranks, or too coarse to have near ties"
        elif found := _from_near_ties(log, scores, upper[gaps >= 0], queries):
            return found
        else:
            obstacle = "there are too few clicks to estimate it"
    return Attention("bounds", _click_rates(log) ** STRENGTHS[:, None], obstacle)


def _has_near_ties(log: ClickLog, upper: np.ndarray, gaps: np.ndarray) -> bool:
    """Whether the first gap is at times far smaller than usual, beside the next in its list.
    In ranks it never is, however each list's are scaled.
    """
    first = np.flatnonzero(log.positions[upper] == log.positions[upper].min())
    followed = first[:-1][np.diff(upper)[first[:-1]] == 1]
    top = gaps[first]
    if 2 * len(followed) > len(first):
        top = gaps[followed] / (gaps[followed] + gaps[followed + 1]).clip(np.finfo(float).tiny)
    return np.quantile(top, 0.1) < _NEAR * np.median(top)


def cut_by_clicks(log: ClickLog) -> bool:
    """Whether most lists end a fixed few rows below their last click, which chance does not do."""
    ends = np.append(np.flatnonzero(np.diff(log.queries)), len(log.queries) - 1)
    clicks = np.flatnonzero(log.clicked)
    last = clicks[np.append(np.diff(log.queries[clicks]) > 0, True)] if len(clicks) else clicks
    lists = ends.searchsorted(last)
    sizes, below = np.diff(ends, prepend=-1)[lists], ends[lists] - last
    # Short lists end near their click anyway, and the longest cannot have been cut.
    below = below[(sizes >= _TELLING_LENGTH) & (sizes < sizes.max(initial=0))]
    return len(below) >= _TELLING_LISTS and np.bincount(below)[:3].max() > 0.8 * len(below)


def _click_rates(log: ClickLog) -> np.ndarray:
    """By position, as a share of the top one's, and never rising."""
    from scipy.optimize import isotonic_regression

    shown, clicks = np.bincount(log.positions), np.bincount(log.positions, log.clicked)
    seen = np.flatnonzero(shown)
    rates = isotonic_regression(clicks[seen] / shown[seen], weights=shown[seen], increasing=False).x
    rates = rates.clip(rates[rates > 0].min(initial=1))
    return np.interp(np.arange(len(shown)), seen, rates / rates[0])


def _from_near_ties(
    log: ClickLog, scores: np.ndarray, upper: np.ndarray, queries: int
) -> Attention | None:
    """Fits the log odds that a click on one of two neighbours is on the upper. Each stretch of
    positions has a fall in attention, and a slope in the gap; all share a term in its square.
    """
    upper = upper[log.clicked[upper] | log.clicked[upper + 1]]
    if len(upper) < _LEAST_CLICKS:
        return None
    positions, on_upper = log.positions[upper], log.clicked[upper].astype(np.float64)
    clicks = on_upper + log.clicked[upper + 1]
    falls = _falls(np.bincount(positions, clicks, log.positions.max() + 1))
    bins = _gap_bins(_normal_gaps(scores, upper), falls.argmax(axis=1)[positions])
    is_near = bins < _KEPT_BINS
    upper, positions, on_upper, clicks = (a[is_near] for a in (upper, positions, on_upper, clicks))

    # Pairs with one position and about one gap share a row of the design.
    cells = positions * _GAP_BINS + bins[is_near]
    counts = np.bincount(cells)
    used, cells = np.flatnonzero(counts), ((counts > 0).cumsum() - 1)[cells]
    # Gaps between neighbours are about exponential, so this is their size, whatever their scale.
    gap, own = -np.log1p(-(used % _GAP_BINS + 0.5) / _GAP_BINS)[:, None], falls[used // _GAP_BINS]
    design = np.hstack([own, gap * (own > 0), gap**2])
    fitted = _logistic_fit(design, np.bincount(cells, on_upper), np.bincount(cells, clicks))
    if fitted is None:
        return None
    parameters, chances, inverse = fitted
    width, residuals = falls.shape[1], on_upper - clicks * chances[cells]
    effects, of_pair = inverse[:width] @ design.T, log.queries[upper]
    influence = np.array(
        [np.bincount(of_pair, each[cells] * residuals, queries) for each in effects]
    )
    slopes = falls - falls.cumsum(axis=0)
    return Attention(
        "near ties", np.exp(slopes @ parameters[:width])[None], None, slopes, influence
    )


def _normal_gaps(scores: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """After making the scores normal, so that their scale, such as odds or log odds, has no say."""
    from scipy.special import ndtri

    # Distinct values, so that one which many rows have, such as a top score of 1, makes no jump.
    distinct = np.unique(np.append(_sample(scores), [np.nanmin(scores), np.nanmax(scores)]))
    shares = np.linspace(0, 1, _KNOTS)
    knots, normal = np.nanquantile(distinct, shares), ndtri(0.001 + 0.998 * shares)
    return np.interp(scores[upper], knots, normal) - np.interp(scores[upper + 1], knots, normal)


def _gap_bins(gaps: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    """Each gap's place among those of its stretch, from 0 to _GAP_BINS - 1."""
    bins, shares = np.empty(len(gaps), np.int64), np.linspace(0, 1, _GAP_BINS + 1)[1:-1]
    for stretch in np.flatnonzero(np.bincount(stretches)):
        own = np.flatnonzero(stretches == stretch)
        bins[own] = np.quantile(_sample(gaps[own]), shares).searchsorted(gaps[own])
    return bins


def _sample(values: np.ndarray) -> np.ndarray:
    """Runs of neighbours, since a fixed stride could keep to one position."""
    runs = values[: len(values) // _KNOTS * _KNOTS].reshape(-1, _KNOTS)
    return runs[:: len(values) // _SAMPLE].ravel() if len(values) > _SAMPLE else values


def _falls(clicks: np.ndarray) -> np.ndarray:
    """(positions, stretches): the fall in log attention to the next position, for each parameter.

    Positions with few clicks share a stretch, within which attention is a power of the rank.
    """
    least, stretches, held = max(_LEAST_CLICKS, clicks.sum() / _MOST_STRETCHES), [], 0.0
    number, later = 0, clicks.sum() - clicks.cumsum()
    for count, rest in zip(clicks, later, strict=True):
        stretches.append(number)
        held += count
        if held >= least and rest >= least:
            number, held = number + 1, 0.0
    return np.eye(number + 1)[stretches] * np.log1p(1 / np.arange(1, len(clicks) + 1))[:, None]


def _logistic_fit(
    design: np.ndarray, hits: np.ndarray, trials: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The parameters, each row's chance and the inverse Hessian. None if there is no optimum."""
    from scipy.special import expit

    parameters = np.zeros(design.shape[1])
    for _ in range(_NEWTON_STEPS):
        chances = expit(design @ parameters)
        hessian = design.T @ (design * (trials * chances * (1 - chances))[:, None])
        if np.linalg.cond(hessian) > 1e10:
            return None
        inverse = np.linalg.inv(hessian)
        parameters += (step := inverse @ design.T @ (hits - trials * chances))
        if abs(step).max() < 1e-12:
            return parameters, chances, inverse
    return None
