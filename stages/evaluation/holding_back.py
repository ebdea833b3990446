"""Queries that a ranker keeps out of its own training, to stop on without validation data."""

from dataclasses import dataclass, replace

import numpy as np

from stages.core.backend import Backend
from stages.core.ranking import lay_out
from stages.core.stage import Array, Bound
from stages.core.types import Gradients, Targets, Task
from stages.evaluation.stopping import StoppingParams
from stages.objective import ranks_queries
from stages.objective.ranking.weights import weigh_rows

# Steps of this share of a circle spread any run of queries evenly around it.
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class HeldBack:
    """Both sides are weights of the training rows, so that no feature is copied."""

    is_fitted: Array  # float32 (rows,): 1 or 0
    watched: Targets
    """The training targets, with weights of 0 for the fitted rows and queries."""


def hold_back(
    targets: Targets, valid: Targets | None, task: Task, params: StoppingParams, backend: Backend
) -> HeldBack | None:
    """None unless `stopping.holdout` applies, and leaves some query on each side."""
    queries, share = targets.queries, params.holdout
    is_wanted = valid is None and params.early_stopping_rounds is not None and ranks_queries(task)
    if not (is_wanted and share) or queries is None:
        return None
    numbers = targets.first_query + np.arange(len(queries)) + 0.5
    is_held = (numbers * _GOLDEN - params.part * share) % 1 < share
    weights = np.ones(len(queries), np.float32) if queries.weights is None else queries.weights
    fitted, watched = weights * ~is_held, weights * is_held
    counts = [backend.peers.total(int(np.count_nonzero(each))) for each in (fitted, watched)]
    if not all(counts):
        return None
    of_rows = is_held.repeat(np.diff(queries.starts))
    # Metrics of single rows go by the rows' weights.
    rows = of_rows if targets.weights is None else of_rows * backend.to_host(targets.weights)
    held = replace(targets, queries=replace(queries, weights=watched))
    return HeldBack(
        backend.to_device(~of_rows, np.float32),
        replace(held, weights=backend.to_device(rows, np.float32)),
    )


def leave_out(gradients: Gradients, held_back: HeldBack, backend: Backend) -> Bound[None]:
    """Sets the held-back rows' gradients to 0 in place, whichever stage or objective made them."""
    layout = replace(lay_out(held_back.watched, backend), weights=None)
    steps = [weigh_rows(pairs, layout, held_back.is_fitted, backend) for pairs in gradients.pairs]
    return Bound(None, steps)
