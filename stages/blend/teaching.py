"""Meets a budget of trees, by fitting a smaller forest to the blend's scores."""

from dataclasses import dataclass, field, replace

import numpy as np

from stages.blend.members import BlendPlan
from stages.blend.mixing import LEAST_VALUE, query_starts
from stages.core.backend import Backend
from stages.core.rng import Streams
from stages.core.types import Dataset, Model, Pages, Targets
from stages.growth import TreeParams
from stages.objective import ObjectiveParams
from stages.sampling import SamplingParams
from stages.training import Extras, Settings, Training

# The rates of all the student's trees add up to about this, within the two bounds.
_TOTAL_RATE, _SLOWEST, _FASTEST = 50, 0.1, 0.5


@dataclass(frozen=True)
class TeachingParams:
    tree: TreeParams = field(default_factory=TreeParams)
    sampling: SamplingParams = field(default_factory=SamplingParams)


def lesson_of(scores: np.ndarray, targets: Targets, backend: Backend) -> Targets:
    """The training rows, labelled with what the blend adds to each over the least of its query."""
    if targets.base_margin is not None:
        scores = scores - backend.to_host(targets.base_margin)[0]
    starts = query_starts(targets)
    labels = scores - np.minimum.reduceat(scores, starts[:-1]).repeat(np.diff(starts))
    labels = backend.to_device(np.where(labels < LEAST_VALUE, 0, labels), np.float32)
    queries = targets.queries and replace(targets.queries, judgments=None)
    return Targets(targets.rows, labels, queries, source=targets.source)


def teach(
    lesson: Targets,
    teacher: Model,
    plan: BlendPlan,
    data: Dataset,
    pages: Pages,
    params: TeachingParams,
    backend: Backend,
    streams: Streams,
) -> Model:
    """The student has the run's size of tree, constraints and features.

    Its labels have no noise, so it goes without what only guards against that.
    """
    assert plan.max_trees is not None
    own = params.tree
    tree = TreeParams(
        learning_rate=min(max(_TOTAL_RATE / plan.max_trees, _SLOWEST), _FASTEST),
        max_depth=own.max_depth,
        max_leaves=own.max_leaves,
        grow_policy=own.grow_policy,
        monotone_constraints=own.monotone_constraints,
        interaction_constraints=own.interaction_constraints,
        constraint_base=own.constraint_base,
    )
    settings = Settings(
        plan.max_trees,
        streams.seed,
        objective=ObjectiveParams("rank:query_rmse", rescale=False),
        sampling=SamplingParams(features=params.sampling.features),
        tree=tree,
    )
    taught = replace(data, targets=lesson)
    training = Training(
        taught, settings, backend, pages=pages, extras=Extras(schema=teacher.schema)
    )
    for _ in training.run():
        pass
    best = None if teacher.best_round is None else plan.max_trees - 1
    return replace(training.model(), task=teacher.task, best_round=best)
