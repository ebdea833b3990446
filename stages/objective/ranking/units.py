"""Takes the unit out of a ranker's row weights and gains.

An order does not depend on either unit, but `reg_lambda` and `min_child_weight` are set against
sums of hessians, which do. Weights or gains a thousand times smaller would stop all splits.
"""

import math
from dataclasses import replace

import numpy as np

from stages.core.backend import Backend
from stages.core.statistics import mean
from stages.core.types import Targets
from stages.objective.gains import LINEAR, Gains, gains_of, tabulate
from stages.objective.objective import Problem

# Whole grades that span no more than this have the unit 1.
_MOST_MEAN_GRADES = 5
_LEAST, _MOST = 1e-30, 1e30


def with_unit_weights(problem: Problem) -> Problem:
    """The row weights that are not 0 get a mean of 1."""
    targets, backend = problem.targets, problem.backend
    if targets.weights is None or not problem.options["rescale"]:
        return problem
    weights = backend.to_host(targets.weights).astype(np.float64)
    weights /= _positive_mean(weights, backend) or 1
    return replace(
        problem, targets=replace(targets, weights=backend.to_device(weights, np.float32))
    )


def with_unit_gains(problem: Problem, linear: bool = False, below: float = math.inf) -> Problem:
    """Labels become gains over their unit, if that is less than `below`.

    Exponential gains are only ever scaled up, since their size is what the user asked for.
    `linear` is as in `check_gains`.
    """
    targets, options, backend = problem.targets, problem.options, problem.backend
    if not options["rescale"]:
        return problem
    grades, exponential = gains_of(targets, options, backend)
    exponential &= not linear
    gains = tabulate(Gains(grades, exponential), backend)
    unit = _gain_unit(gains, targets, backend)
    if unit == 1 or unit >= (min(below, 1) if exponential else below):
        return problem
    labels = backend.to_device((gains / unit).clip(max=_MOST), np.float32)
    return replace(problem, targets=replace(targets, labels=labels), options={**options, **LINEAR})


def _gain_unit(gains: np.ndarray, targets: Targets, backend: Backend) -> float:
    """What counts as one grade: the least by which any row leads its query's worst.

    Amounts such as revenue have no least step, so it is at least a fifth of the mean lead.
    """
    starts = np.array([0, targets.rows]) if targets.queries is None else targets.queries.starts
    starts = np.unique(starts)
    leads = gains - np.minimum.reduceat(gains, starts[:-1]).repeat(np.diff(starts))
    # Workers merge integers, and positive floats are in the order of their bits.
    bits = leads[leads >= _LEAST].min(initial=math.inf).view(np.int64)
    least = float(np.int64(-backend.peers.most(-int(bits))).view(np.float64))
    usual = _positive_mean(leads, backend)
    return max(least, usual / _MOST_MEAN_GRADES) if usual else 1.0


def _positive_mean(values: np.ndarray, backend: Backend) -> float:
    return mean(backend.to_device(values), backend.to_device(values >= _LEAST, np.float32), backend)
