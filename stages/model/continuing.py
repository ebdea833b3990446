"""The stages that let training start from an earlier model, ours or another trainer's."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.stage import Bound, RunFolder
from stages.core.types import Dataset, Gradients, Model, Schema, Scores, Task
from stages.evaluation import EvaluationParams, evaluate
from stages.evaluation.direction import higher_is_better
from stages.ingest.messages import listed
from stages.model import join_trees, read_model, scoring_forest
from stages.model.aligning import align, with_codes
from stages.model.predict import predict, starting_scores
from stages.model.relative import with_same_relative
from stages.model.trees import split_forest
from stages.objective import ranks_queries
from stages.objective.params import SAME_LOSS

# Where a task's options keep the learnt position bias, for clicks and for misses.
_BIAS_KEYS = ("ti+", "tj-")
BiasByRound = list[list[list[float]]]


@dataclass(frozen=True)
class InitParams:
    init_model: RunFolder | None = None


@dataclass(frozen=True)
class Initial:
    model: Model | None
    schema: Schema
    """The training data's, with any categories that only the earlier model knows."""

    @property
    def rounds(self) -> int | None:
        return None if self.model is None else self.model.rounds


def read_initial(schema: Schema, params: InitParams) -> Initial:
    if params.init_model is None:
        return Initial(None, schema)
    model = initial_from(read_model(params.init_model), schema)
    return Initial(model, model.schema)


def initial_from(earlier: Model, schema: Schema) -> Model:
    """The earlier model's trees in use, reading data of `schema`."""
    _check_same_reading(earlier.schema, schema)
    return align(earlier, schema, "init_model")


def _check_same_reading(earlier: Schema, data: Schema) -> None:
    if earlier.classes and data.classes and earlier.classes != data.classes:
        raise UserError(
            f"init_model's classes are {listed(earlier.classes)}, and the data's are "
            f"{listed(data.classes)}. Give it the same classes, or unset init_model."
        )
    if earlier.missing_value != data.missing_value:
        marker = "null" if earlier.missing_value is None else f"{earlier.missing_value}"
        raise UserError(
            "init_model and this run mark a missing value differently. Set "
            f"data.missing_value={marker}. For an XGBoost model, pipeline=import can change its "
            "side with import.missing_value."
        )
    if data.index_base is not None and earlier.absent != data.absent:
        raise UserError(
            f"An entry left out of a row is {earlier.absent} to init_model, and {data.absent} to "
            f"this run. Set data.absent={earlier.absent}. For an XGBoost model, pipeline=import "
            "can change its side with import.absent."
        )


def initial_scores(data: Dataset, task: Task, initial: Model | None, backend: Backend) -> Scores:
    """Where boosting starts: the earlier model's scores, if there is one."""
    if initial is None:
        return starting_scores(data.targets, task, backend)
    earlier = initial.task
    both_rank = ranks_queries(earlier) and ranks_queries(task)
    losses = {SAME_LOSS.get(name, name) for name in (earlier.objective, task.objective)}
    if len(losses) > 1 and not both_rank:
        raise UserError(
            f"init_model was trained for {earlier.objective}, not {task.objective}. "
            f"Set objective.name={earlier.objective}."
        )
    if earlier.outputs != task.outputs:
        raise UserError(
            f"init_model has {earlier.outputs} outputs, and this objective has {task.outputs}. "
            "Give it the same objective.num_class or objective.quantile_alpha."
        )
    return predict(initial, data, backend)


def resume_position_bias(
    gradients: Gradients, initial: Model | None, backend: Backend
) -> Bound[None]:
    """Debiasing starts from what the earlier model had learnt. Later positions take its last."""
    if gradients.position_bias is not None and (learnt := _position_bias(initial)):
        (bias,) = gradients.position_bias.buffers
        places = np.arange(bias.shape[1])
        backend.assign(bias, np.array(learnt).take(places, axis=1, mode="clip"))
    return Bound(None)


def with_position_bias(model: Model, initial: Model | None, bias: BiasByRound | None) -> Model:
    """Keeps the bias as it stood after the last round in use. `bias` is that of the new rounds."""
    if not bias:
        return model
    last = model.rounds - 1 if model.best_round is None else model.best_round
    own = last - (initial.rounds if initial else 0)
    learnt = dict(zip(_BIAS_KEYS, bias[own] if own >= 0 else _position_bias(initial), strict=False))
    return replace(model, task=replace(model.task, options=model.task.options | learnt))


def _position_bias(model: Model | None) -> list[Any]:
    options = model.task.options if model else {}
    return [options[key] for key in _BIAS_KEYS if key in options]


def starting_metrics(
    initial: Model, data: Dataset, task: Task, params: EvaluationParams, backend: Backend
) -> dict[str, float]:
    """The earlier model's metrics on the validation data, as this run measures them."""
    return evaluate(predict(initial, data, backend), data.targets, task, params, backend).means


def join_models(
    initial: Model | None,
    added: Model,
    start: dict[str, float] | None = None,
    history: list[dict[str, float]] | None = None,
    bias: BiasByRound | None = None,
    reached: dict[str, float] | None = None,
) -> Model:
    """The earlier model's intercept and trees, then the new trees.

    Early stopping keeps no new round if the best of `history` is worse than `start`. For a blend,
    `reached` stands for that best.
    """
    if initial is None:
        return with_position_bias(added, None, bias)
    initial, added = with_same_relative([with_codes(initial, added.schema.categories), added])
    earlier_rounds, best = initial.rounds, added.best_round
    if best is not None and start and history and earlier_rounds:
        name, before = next(iter(start.items()))
        after = (reached or history[best])[name]
        if after < before if higher_is_better(name) else after > before:
            best = -1
    joined = replace(
        added,
        forest=join_trees([*split_forest(initial.forest), *split_forest(added.forest)]),
        task=replace(added.task, intercept=initial.task.intercept),
        best_round=None if best is None else earlier_rounds + best,
    )
    return with_position_bias(joined, initial, bias)


def new_rounds(model: Model, initial: Model | None) -> int:
    """Counts those after the best one too."""
    return model.rounds - (initial.rounds if initial else 0)


def no_gain_warning(initial: Model, model: Model) -> str | None:
    if len(scoring_forest(model)) > len(initial.forest):
        return None
    return "Every new round was worse on validation data, so the model scores as init_model does."
