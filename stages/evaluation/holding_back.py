"""Queries that a ranker keeps out of its own training, to stop on without validation data."""

from dataclasses import dataclass, replace

import numpy as np

from stages.core.backend import Backend
from stages.core.types import Targets, Task
from stages.evaluation.stopping import StoppingParams
from stages.objective import ranks_queries

# Steps of this share of a circle spread any run of queries evenly around it.
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class HeldBack:
    """The same rows twice, with weights of 0 on either side, so that no feature is copied."""

    fitted: Targets
    watched: Targets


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
    # Metrics of single rows go by the rows' weights.
    rows = backend.to_device(is_held.repeat(np.diff(queries.starts)), np.float32)
    rows = rows if targets.weights is None else backend.xp.where(rows, targets.weights, rows)
    return HeldBack(
        replace(targets, queries=replace(queries, weights=fitted)),
        replace(targets, queries=replace(queries, weights=watched), weights=rows),
    )
