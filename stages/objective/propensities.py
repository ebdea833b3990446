"""Weighs each click by 1 / its known propensity (Joachims, Swaminathan and Schnabel 2017).

NDCG and LambdaMART divide a query's gains by their total, which would cancel such weights. So the
query takes the mean weight of its clicks, and each click keeps its ratio to that mean.
"""

from dataclasses import replace

import numpy as np

from stages.core.backend import Backend
from stages.core.stage import Array
from stages.core.statistics import mean
from stages.core.types import Targets
from stages.objective.gains import LINEAR, Gains, check_gains, gains_of, tabulate
from stages.objective.objective import Options, Problem

FLOOR = 0.01
"""The default of `objective.propensity_floor`."""


def with_weighted_gains(
    targets: Targets, options: Options, backend: Backend, linear: bool = False
) -> tuple[Targets, Options]:
    """Labels that are the weighted gains, queries with their weights, and options to match.

    `linear` is as in `check_gains`. Without propensities, both come back as they are.
    """
    if targets.propensities is None:
        return targets, options
    if targets.rows:
        check_gains(targets, options, "data.propensity", linear)
    grades, exponential = gains_of(targets, options, backend)
    gains = tabulate(Gains(grades, exponential and not linear), backend)
    queries = _query_of_row(targets)
    weighted = gains * _click_weights(targets, options, backend)
    # bincount adds in row order, on every machine.
    sums, totals = (np.bincount(queries, part, _count(targets)) for part in (weighted, gains))
    means = np.divide(sums, totals, out=np.zeros(len(sums)), where=totals > 0)
    labels = backend.to_device(weighted / means.clip(1)[queries], np.float32)
    return replace(_reweighted(targets, means, backend), labels=labels), {**options, **LINEAR}


def with_propensities(problem: Problem, linear: bool = False) -> Problem:
    """For an objective that learns from gains."""
    given = problem.targets, problem.options, problem.backend
    targets, options = with_weighted_gains(*given, linear)
    return replace(problem, targets=targets, options=options)


def with_pair_weights(problem: Problem) -> tuple[Problem, Array | None]:
    """For an objective that learns from the order of labels. A query takes its heaviest click's
    weight, and the array, float32 (rows,), has each click's share of that.
    """
    targets, backend = problem.targets, problem.backend
    if targets.propensities is None:
        return problem, None
    weights = _click_weights(targets, problem.options, backend)
    weights *= backend.to_host(targets.labels) >= 1e-30
    queries, heaviest = _query_of_row(targets), np.zeros(_count(targets))
    np.maximum.at(heaviest, queries, weights)
    shares = backend.to_device(weights / heaviest.clip(1)[queries], np.float32)
    return replace(problem, targets=_reweighted(targets, heaviest, backend)), shares


def _click_weights(targets: Targets, options: Options, backend: Backend) -> np.ndarray:
    floor = options.get("propensity_floor", FLOOR)
    return 1 / backend.to_host(targets.propensities).astype(np.float64).clip(floor)


def _count(targets: Targets) -> int:
    return 1 if targets.queries is None else len(targets.queries)


def _query_of_row(targets: Targets) -> np.ndarray:
    sizes = [targets.rows] if targets.queries is None else np.diff(targets.queries.starts)
    return np.arange(len(sizes)).repeat(sizes)


def _reweighted(targets: Targets, factors: np.ndarray, backend: Backend) -> Targets:
    """`factors` is 0 for a query without clicks, which then weighs as much as the usual query."""
    if (queries := targets.queries) is not None:
        clicked = factors > 0
        usual = mean(backend.to_device(factors), backend.to_device(clicked, np.float32), backend)
        weights = np.where(clicked, factors / (usual or 1), 1)
        weights *= 1 if queries.weights is None else queries.weights
        queries = replace(queries, weights=weights.astype(np.float32))
    return replace(targets, queries=queries, propensities=None)
