"""Training from arrays: the training graph wired in Python, with no config or tracking."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pipelines.errors import UserError
from pipelines.loop import Collected, Loop
from pipelines.rng import Streams
from pipelines.stage import Bound, Clock, Tap
from stages.backend import Backend
from stages.cuts import CutParams, quantile_cuts
from stages.ellpack import pack
from stages.evaluation import (
    EvaluationParams,
    StoppingParams,
    early_stopping,
    model_warnings,
    watch,
)
from stages.growth import TreeParams, add_leaves, grow_trees
from stages.model import assemble
from stages.objective import ObjectiveParams, adapt_leaves, define_task, gradients
from stages.predict import add_trees, starting_scores
from stages.sampling import SamplingParams, sample_columns, sample_rows
from stages.types import Dataset, Model, Pages, Task


@dataclass(frozen=True)
class Settings:
    """The config groups that decide a model."""

    rounds: int = 100
    seed: int = 0
    cuts: CutParams = field(default_factory=CutParams)
    objective: ObjectiveParams = field(default_factory=ObjectiveParams)
    sampling: SamplingParams = field(default_factory=SamplingParams)
    tree: TreeParams = field(default_factory=TreeParams)
    evaluation: EvaluationParams = field(default_factory=EvaluationParams)
    early_stopping_rounds: int | None = None


@dataclass(frozen=True)
class Round:
    """The boosting loop's body, bound and ready to repeat."""

    task: Task
    clock: Clock
    body: dict[str, Bound[Any]]
    taps: dict[str, Tap[Any]]


@dataclass(frozen=True)
class Trained:
    model: Model
    history: Sequence[dict[str, float]]
    """Each round's metrics on the validation data."""
    warnings: tuple[str, ...] = ()


def prepare(data: Dataset, params: CutParams, backend: Backend) -> Pages:
    return pack(data, quantile_cuts(data, params, backend), backend)


def bind_round(
    data: Dataset, pages: Pages, settings: Settings, backend: Backend, valid: Dataset | None = None
) -> Round:
    clock, streams = Clock(backend.zeros(1, np.int64)), Streams(settings.seed)
    context: dict[str, Any] = {"backend": backend, "clock": clock, "streams": streams}
    task = define_task(data.targets, settings.objective, backend)
    scores = starting_scores(data.targets, task, backend)
    grads = gradients(scores, data.targets, task, settings.objective, **context)
    sample = sample_rows(grads.output, data.targets, settings.sampling, **context)
    columns = sample_columns(pages, task, settings.sampling, **context)
    grow = grow_trees(
        pages, sample.output, columns.output, settings.tree, schema=data.schema, **context
    )
    body: dict[str, Bound[Any]] = {"grads": grads, "sample": sample, "columns": columns}
    adapt = adapt_leaves(
        grow.output, scores, sample.output, data.targets, task, settings.tree, backend
    )
    body |= {"grow": grow, "adapt": adapt, "update": add_leaves(scores, grow.output, backend)}
    taps: dict[str, Tap[Any]] = {"trees": grow.output.trees}
    if valid is not None:
        if valid.features.shape[1] != pages.features:
            raise UserError(
                f"{valid.targets.source} has {valid.features.shape[1]} features, but the "
                f"training data has {pages.features}. Give both the same columns."
            )
        valid_scores = starting_scores(valid.targets, task, backend)
        body["valid_update"] = add_trees(valid_scores, valid, grow.output, backend)
        body["watch"] = watch(valid_scores, valid.targets, task, settings.evaluation, backend)
        taps["valid"] = body["watch"].output
    return Round(task, clock, body, taps)


def train(
    data: Dataset,
    settings: Settings,
    backend: Backend,
    valid: Dataset | None = None,
    pages: Pages | None = None,
    eager: bool = False,
) -> Trained:
    """Pass `pages` to reuse those that `prepare` built from `data`."""
    pages = pages or prepare(data, settings.cuts, backend)
    bound = bind_round(data, pages, settings, backend, valid)
    stopping = StoppingParams(settings.evaluation.metrics, settings.early_stopping_rounds)

    def until(collected: Collected) -> int | None:
        return early_stopping(collected["valid"], stopping) if valid is not None else None

    loop = Loop(backend, bound.clock, bound.body, bound.taps, eager)
    *_, last = loop.run(settings.rounds, until)
    history = last.collected.get("valid")
    model = assemble(last.collected["trees"], history, bound.task, data.schema, stopping)
    return Trained(model, history or [], model_warnings(model, settings.tree))
