"""The stages that let training start from an earlier model, ours or XGBoost's."""

from dataclasses import dataclass, replace

from pipelines.errors import UserError
from pipelines.stage import RunFolder
from stages.backend import Backend
from stages.export.aligning import align
from stages.export.trees import split_forest
from stages.ingest.spelling import listed
from stages.model import join_trees, read_model
from stages.predict import predict, starting_scores
from stages.types import Dataset, Model, Schema, Scores, Task


@dataclass(frozen=True)
class InitParams:
    init_model: RunFolder | None = None


@dataclass(frozen=True)
class Initial:
    model: Model | None
    schema: Schema
    """The training data's, with any categories that only the earlier model knows."""


def read_initial(schema: Schema, params: InitParams) -> Initial:
    if params.init_model is None:
        return Initial(None, schema)
    earlier = read_model(params.init_model)
    _check_same_reading(earlier.schema, schema)
    model = align(earlier, schema, "init_model")
    return Initial(model, model.schema)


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
    both_rank = earlier.objective.startswith("rank:") and task.objective.startswith("rank:")
    if earlier.objective != task.objective and not both_rank:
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


def join_models(initial: Model | None, added: Model) -> Model:
    """The earlier model's intercept and trees, then the new trees."""
    if initial is None:
        return added
    earlier_rounds = len(initial.forest) // initial.task.outputs
    return replace(
        added,
        forest=join_trees([*split_forest(initial.forest), *split_forest(added.forest)]),
        task=replace(added.task, intercept=initial.task.intercept),
        best_round=None if added.best_round is None else earlier_rounds + added.best_round,
    )
