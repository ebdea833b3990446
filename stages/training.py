"""Training from arrays: the training graph wired in Python, with no config or tracking."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.loop import Collected, Drain, Loop
from stages.core.rng import Streams
from stages.core.stage import Bound, Clock, Tap
from stages.core.types import Dataset, Gradients, Grown, Model, Pages, Schema, Scores, Task
from stages.cuts import CutParams, quantile_cuts
from stages.ellpack import pack
from stages.evaluation import (
    EvaluationParams,
    StoppingParams,
    early_stopping,
    model_warnings,
    watch,
)
from stages.growth import TreeParams, adapt_leaves, add_leaves, grow_trees
from stages.growth.state import set_learning_rate
from stages.model import assemble
from stages.model.category_order import order_categories
from stages.model.continuing import (
    initial_scores,
    join_models,
    no_gain_warning,
    resume_position_bias,
    starting_metrics,
    with_position_bias,
)
from stages.model.forest import slice_forest
from stages.model.predict import add_trees
from stages.objective import (
    ObjectiveParams,
    define_task,
    gradients,
    label_rules,
    objective_warnings,
)
from stages.relative import Relative, RelativeParams, add_relative_cuts, choose_relative
from stages.sampling import SamplingParams, sample_columns, sample_rows
from stages.target_statistics import (
    TargetStatistics,
    TargetStatisticsParams,
    encode_held_out,
    encode_training,
    target_statistics,
)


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
    target_statistics: TargetStatisticsParams = field(default_factory=TargetStatisticsParams)
    relative: RelativeParams = field(default_factory=RelativeParams)


OwnGradients = Callable[[Scores, Dataset, Backend], Bound[Gradients]]


@dataclass(frozen=True)
class Extras:
    """What only the estimators give."""

    initial: Model | None = None
    """A model to continue, aligned with the data."""
    others: Sequence[Dataset] = ()
    """Measured each round, like the validation data, but never a reason to stop."""
    own_gradients: OwnGradients | None = None
    """In place of the objective's."""
    schema: Schema | None = None
    """The model's, if it has more classes or categories than the data's."""


@dataclass(frozen=True)
class Round:
    """The boosting loop's body, bound and ready to repeat."""

    task: Task
    clock: Clock
    body: dict[str, Bound[Any]]
    taps: dict[str, Tap[Any]]
    watched: dict[str, tuple[Dataset, Scores]]
    """By the name of its tap, each measured data set and its scores. Validation data is last."""
    adapt: Callable[[TreeParams], Bound[Grown]]
    """Binds that stage of the body anew."""


@dataclass(frozen=True)
class Trained:
    model: Model
    history: Sequence[dict[str, float]]
    """Each round's metrics on the validation data."""
    warnings: tuple[str, ...] = ()


def prepare(
    data: Dataset, params: CutParams, backend: Backend, relative: Relative | None = None
) -> Pages:
    cuts = quantile_cuts(data, params, backend)
    return pack(data, add_relative_cuts(cuts, relative, params) if relative else cuts, backend)


def bind_round(
    data: Dataset,
    pages: Pages,
    settings: Settings,
    backend: Backend,
    valid: Dataset | None = None,
    extras: Extras | None = None,
    statistics: TargetStatistics | None = None,
    schema: Schema | None = None,
) -> Round:
    """With `statistics`, `pages` and `schema` are those of the encoded data."""
    extras = extras or Extras()
    clock, streams = Clock(backend.zeros(1, np.int64)), Streams(settings.seed)
    context: dict[str, Any] = {"backend": backend, "clock": clock, "streams": streams}
    task = define_task(data.targets, settings.objective, backend)
    scores = initial_scores(data, task, extras.initial, backend)
    sets = {f"other_{index}": other for index, other in enumerate(extras.others)}
    watched, walked = {}, {}
    for name, each in (sets | ({} if valid is None else {"valid": valid})).items():
        if each.features.shape[1] != pages.cuts.plain_features:
            raise UserError(
                f"{each.targets.source} has {each.features.shape[1]} features, but the "
                f"training data has {pages.cuts.plain_features}. Give both the same columns."
            )
        watched[name] = each, initial_scores(each, task, extras.initial, backend)
        walked[name] = each if statistics is None else encode_held_out(each, statistics, backend)
    if extras.own_gradients is None:
        grads = gradients(scores, data.targets, task, settings.objective, **context)
    else:
        grads = extras.own_gradients(scores, data, backend)
    resume_position_bias(grads.output, extras.initial, backend)
    sample = sample_rows(grads.output, data.targets, settings.sampling, **context)
    columns = sample_columns(pages, task, settings.sampling, schema=data.schema, **context)
    grow = grow_trees(
        pages, sample.output, columns.output, settings.tree, schema=schema or data.schema, **context
    )
    body: dict[str, Bound[Any]] = {"grads": grads, "sample": sample, "columns": columns}
    adapt = partial(
        adapt_leaves, grow.output, scores, sample.output, data.targets, task, backend=backend
    )
    body |= {"grow": grow, "adapt": adapt(settings.tree)}
    body["update"] = add_leaves(scores, grow.output, backend)
    taps: dict[str, Tap[Any]] = {"trees": grow.output.trees}
    if grads.output.position_bias is not None:
        taps["position_bias"] = grads.output.position_bias
    for name, (each, own) in watched.items():
        body[f"{name}_update"] = add_trees(own, walked[name], grow.output, backend, pages.cuts)
        measure = watch(own, each.targets, task, settings.evaluation, backend)
        body["watch" if name == "valid" else f"{name}_watch"], taps[name] = measure, measure.output
    return Round(task, clock, body, taps, watched, adapt)


class Training:
    """A model in the making. Either `run` it at full speed, or take one `step` at a time."""

    def __init__(
        self,
        data: Dataset,
        settings: Settings,
        backend: Backend,
        valid: Dataset | None = None,
        pages: Pages | None = None,
        eager: bool = False,
        extras: Extras | None = None,
    ) -> None:
        extras, rules = extras or Extras(), label_rules(settings.objective)
        self._statistics = statistics = target_statistics(
            data, rules, settings.target_statistics, backend, Streams(settings.seed)
        )
        encoded = data if statistics is None else encode_training(data, statistics, backend)
        relative = choose_relative(data, settings.relative, backend)
        if pages is None or statistics is not None or relative is not None:
            pages = prepare(encoded, settings.cuts, backend, relative)
        self._cuts = pages.cuts
        self.settings, self.backend, self._schema = settings, backend, extras.schema or data.schema
        self.bound = bound = bind_round(
            data, pages, settings, backend, valid, extras, statistics, encoded.schema
        )
        self._targets, self._encoded = data.targets, encoded.schema
        self._highest_rate = settings.tree.learning_rate
        self.initial = initial = extras.initial
        self.earlier_rounds = initial.rounds if initial else 0
        self.start = [
            starting_metrics(initial, each, bound.task, settings.evaluation, backend)
            for each, _ in bound.watched.values()
            if initial is not None
        ]
        """The initial model's metrics on each watched set."""
        self._stopping = StoppingParams(settings.evaluation.metrics, settings.early_stopping_rounds)
        self._loop = self._new_loop(eager)
        self._reached = Drain(0, {name: [] for name in bound.taps}, None)

    @property
    def rounds(self) -> int:
        """How many have finished, whatever interrupted the next."""
        return self._reached.rounds

    @property
    def has_stalled(self) -> bool:
        return self._rounds_to_keep(self._reached.collected) is not None

    def collected(self, tap: str) -> list[Any]:
        return self._reached.collected.get(tap, [])[: self.rounds]

    def run(self) -> Iterator[None]:
        """Pauses about ten times a second."""
        for drain in self._loop.run(self.settings.rounds, self._rounds_to_keep):
            self._reached = drain
            yield

    def step(self) -> None:
        """Leaves the device idle, with the scores of exactly the rounds so far."""
        collected = self._reached.collected
        *_, last = self._loop.run(
            self.rounds + 1, resume=Drain(self.rounds, {name: [] for name in collected}, {})
        )
        for name, values in last.collected.items():
            collected[name] += values
        self._reached = Drain(last.rounds, collected, None)

    def set_learning_rate(self, rate: float) -> None:
        """For the steps from now on."""
        if rate == self.settings.tree.learning_rate:
            return
        bound, tree = self.bound, replace(self.settings.tree, learning_rate=rate)
        self.settings = replace(self.settings, tree=tree)
        self._highest_rate = max(self._highest_rate, rate)
        set_learning_rate(bound.body["grow"].output.rules, rate, self.backend)
        if bound.body["adapt"].steps:
            # Its launches hold the rate itself, and a captured round holds them.
            bound.body["adapt"] = bound.adapt(tree)
            self._loop = self._new_loop()

    def model(self, rounds: int | None = None, best_round: int | None = None) -> Model:
        """`rounds` cuts it short, and `best_round` overrules early stopping.

        Both count the earlier model's rounds too.
        """
        trees, history = self.collected("trees"), self.collected("valid")
        added = assemble(trees, history, self.bound.task, self._schema, self._stopping, self._cuts)
        if self._statistics is not None:
            added = order_categories(added, self._statistics)
        model = join_models(self.initial, added, self.start[-1] if self.start else None, history)
        rounds, best = (
            rounds or model.rounds,
            model.best_round if best_round is None else best_round,
        )
        model = replace(
            model,
            forest=slice_forest(model.forest, 0, rounds * model.task.outputs),
            best_round=None if best is None else min(best, rounds - 1),
        )
        return with_position_bias(model, self.initial, self.collected("position_bias"))

    def warnings(self, model: Model) -> tuple[str, ...]:
        tree = replace(self.settings.tree, learning_rate=self._highest_rate)
        found = model_warnings(model, tree, self._encoded)
        found += objective_warnings(self._targets, model.task)
        found += tuple(self.settings.sampling.idle_settings().values())
        no_gain = None if self.initial is None else no_gain_warning(self.initial, model)
        return (*found, no_gain) if no_gain else found

    def _new_loop(self, eager: bool = False) -> Loop:
        bound = self.bound
        return Loop(self.backend, bound.clock, bound.body, bound.taps, eager, self.earlier_rounds)

    def _rounds_to_keep(self, collected: Collected) -> int | None:
        return early_stopping(collected["valid"], self._stopping) if "valid" in collected else None


def train(
    data: Dataset,
    settings: Settings,
    backend: Backend,
    valid: Dataset | None = None,
    pages: Pages | None = None,
    eager: bool = False,
) -> Trained:
    """Pass `pages` to reuse those that `prepare` built from `data`."""
    training = Training(data, settings, backend, valid, pages, eager)
    for _ in training.run():
        pass
    model = training.model()
    return Trained(model, training.collected("valid"), training.warnings(model))
