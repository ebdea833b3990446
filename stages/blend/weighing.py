"""Chooses each member's say in the sum, by how it ranks the queries that it stopped on.

Weights that are fitted to those queries follow their noise. These only fall with the evidence
that a member is worse than the best, so members that cannot be told apart are averaged.
"""

import math
from collections.abc import Mapping

import numpy as np

from stages.core.backend import Backend
from stages.core.types import Dataset, Evaluation, Model, Scores, Targets
from stages.evaluation import StoppingParams, hold_back
from stages.evaluation.direction import higher_is_better
from stages.model.predict import predict

# A member that is this many standard errors behind the best has no say.
_HOPELESS = 3
# More queries would prove gaps so small that the members' mean still beats the best of them.
_MOST_QUERIES = 1000


def stopped_on(
    model: Model,
    targets: Targets,
    valid: Targets | None,
    is_wanted: bool,
    params: StoppingParams,
    backend: Backend,
) -> Targets | None:
    """The validation data, or else the held-back queries. None if it did not stop early."""
    if model.best_round is None:
        return None
    # Found again, since on a cluster each worker has only its own.
    held_back = hold_back(targets, valid, model.task, params, backend)
    return valid if held_back is None else held_back.watched


def member_valid_scores(model: Model, data: Dataset, is_wanted: bool, backend: Backend) -> Scores:
    """`data` is as the trees saw it."""
    return predict(model, data, backend)


def chosen_weights(
    given: Mapping[str, float], measured: Mapping[str, Evaluation | None]
) -> dict[str, float] | None:
    """Each given weight times its member's merit, which is from 0 to 1.

    None unless all were measured, and the first metric has a value for each query.
    """
    found = [each for name in given if (each := measured[name])]
    if len(found) < len(given) or (metric := next(iter(found[0].means))) not in found[0].by_query:
        return None
    merits = _merits(found, metric)
    return {name: given[name] * merit for name, merit in zip(given, merits, strict=True)}


def _merits(found: list[Evaluation], metric: str) -> list[float]:
    first = found[0]
    shares = np.ones(len(first.by_query[metric]))
    if first.query_weights is not None:
        shares *= first.query_weights
    if first.has_relevant is not None:
        # On a query with no relevant row, every ranker is as good.
        shares *= first.has_relevant
    if np.count_nonzero(shares) < 2:
        return [1.0] * len(found)
    shares /= math.fsum(shares)

    usual = sum(each.by_query[metric] for each in found) / len(found)
    sign = 1 if higher_is_better(metric) else -1
    leads = [sign * (each.by_query[metric] - usual) for each in found]
    means = [math.fsum(shares * lead) for lead in leads]
    gaps = [lead - mean for lead, mean in zip(leads, means, strict=True)]
    variance = math.fsum(math.fsum(shares * gap * gap) for gap in gaps) / len(found)
    queries = min(1 / math.fsum(shares * shares), _MOST_QUERIES)
    hopeless = _HOPELESS * math.sqrt(variance / queries)
    lags = [max(means) - mean for mean in means]
    return [1 - lag / max(hopeless, lag) if lag else 1.0 for lag in lags]
