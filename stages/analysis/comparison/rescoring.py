"""Scores both sides of a comparison afresh, on the file that `data.test` names."""

from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from typing import Any

from stages.analysis.comparison.contenders import Contender, Contenders
from stages.analysis.comparison.given_scores import PLAIN_METRICS, PLAIN_RANKER, as_scores
from stages.analysis.comparison.score_files import read_scores
from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.types import Dataset, Evaluation, Model, Schema, Scores, Targets, Task
from stages.evaluation import METRICS, EvaluationParams, evaluate
from stages.evaluation.measure import judged_by
from stages.evaluation.reading import MetricParams, reading_rules
from stages.ingest import DataParams, read_test
from stages.ingest.files import location_of, spelt
from stages.ingest.gather import no_queries_error
from stages.model.aligning import align, is_unnamed
from stages.model.predict import predict
from stages.objective import OBJECTIVES, LabelRules, ranks_queries

_RULES = {
    f.name: f.default for f in fields(EvaluationParams) if f.name not in ("metrics", "segments")
}


@dataclass(frozen=True)
class Scored:
    scores: tuple[Scores, Scores]
    """The model's and the baseline's."""
    targets: Targets
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Rescored:
    model: Evaluation
    baseline: Evaluation
    notes: tuple[str, ...]
    split: str | None = None
    """What to call the data, if it is not `data.test`."""


def unused_data(params: DataParams, scored: Scored | None = None) -> str | None:
    """Only a warning, since an experiment's file that also trains may set these keys."""
    named = [f"data.{key}" for key in ("train", "valid", "dir") if getattr(params, key)]
    if not named or scored or (location_of("test", params) and not params.test_fraction):
        return None
    return (
        f"These are the runs' recorded metrics; {' and '.join(named)} gave no file to score. "
        "To score both models afresh, set data.test."
    )


def score_both(
    contenders: Contenders,
    params: DataParams,
    backend: Backend,
    segments: tuple[str, ...] | None = None,
) -> Scored | None:
    """Each model reads the file by its own schema, so their features may differ."""
    sides = {"model": contenders.model, "baseline": contenders.baseline}
    if (location := location_of("test", params)) is None:
        for key in (key for key, side in sides.items() if side.gives_scores):
            raise UserError(
                f"{key}={sides[key].name} needs the rows that it scores. Set data.test."
            )
        return None
    if params.test_fraction and all(side.splits for side in sides.values()):
        return None  # These are the keys of an experiment that also trains.
    models = {key: model_of(side) for key, side in sides.items() if not side.gives_scores}
    task = _leading_task(contenders)
    if any(model.task.outputs != task.outputs for model in models.values()):
        raise UserError("model and baseline predict different numbers of classes or quantiles.")
    if len(models) == 2:
        others = [model.schema for model in reversed(models.values())]
        models = {
            key: reading_like(model, other, key)
            for (key, model), other in zip(models.items(), others, strict=True)
        }
    read = _read_for_each(sides, models, task, segments, params, backend)
    first, second = read.values()
    if judged_by(first.targets, backend) != judged_by(second.targets, backend):
        raise UserError(
            f"model and baseline read different labels, queries or weights from {spelt(location)}. "
            "Name the columns with data.label, data.query and data.weight."
        )
    notes = [*dict.fromkeys([*first.warnings, *second.warnings])]
    absent = first.schema.absent, second.schema.absent
    if absent[0] != absent[1] and first.schema.index_base is not None:
        notes.append(
            f"An entry left out of a row is {absent[0]} to the model and {absent[1]} to the "
            "baseline. For an XGBoost model, pipeline=import sets this with import.absent."
        )
    ours, theirs = (
        predict(models[key], read[key], backend)
        if key in models
        else given_scores(side, key, read[key], task, params, notes, backend)
        for key, side in sides.items()
    )
    return Scored((ours, theirs), first.targets, tuple(notes))


def _read_for_each(
    sides: dict[str, Contender],
    models: dict[str, Model],
    task: Task,
    segments: tuple[str, ...] | None,
    params: DataParams,
    backend: Backend,
) -> dict[str, Dataset]:
    """Sides that can share one reading do."""
    exponential = bool(task.options.get("ndcg_exp_gain", True))
    classes = task.outputs if task.outputs > 1 else None
    rules = LabelRules(
        task.objective, exponential, classes, ranks=ranks_queries(task), segments=segments
    )
    any_schema = next((model.schema for model in models.values()), Schema(()))
    any_column = next((side.column for side in sides.values() if side.column), None)
    wanted = {
        key: (models[key].schema if key in models else any_schema, side.column or any_column)
        for key, side in sides.items()
    }

    def read(schema: Schema, column: str | None) -> Dataset:
        own = params if column is None else replace(params, baseline=column)
        if (data := read_test(schema, own, backend, rules)) is None:
            raise UserError("data.train has no test rows to compare on. Set data.test.")
        return data

    first = read(*wanted["model"])
    is_shared = wanted["model"] == wanted["baseline"]
    return {"model": first, "baseline": first if is_shared else read(*wanted["baseline"])}


def given_scores(
    side: Contender,
    key: str,
    data: Dataset,
    task: Task,
    params: DataParams,
    notes: list[str],
    backend: Backend,
) -> Scores:
    """Of a side that is a file, or a column that `data` was read with as `data.baseline`."""
    values = data.targets.baseline
    if side.scores_path is not None:
        is_part = any([params.splitter, params.filter, params.valid_fraction, params.test_fraction])
        values = read_scores(side.scores_path, key, data, is_part, notes)
    if values is None:
        raise UserError(f"{key}: {data.targets.source} has no column {side.column!r}.")
    return as_scores(values, data.targets, task, f"{key}={side.name}", backend)


def measure_both(
    contenders: Contenders, scored: Scored | None, params: EvaluationParams, backend: Backend
) -> Rescored | None:
    """Without `metrics`, on those that the runs were trained with."""
    sides = contenders.model, contenders.baseline
    trained = [side for side in sides if side.settings]
    if scored is None:
        for side in trained:
            _check_recorded(side, params)
        return None
    notes = scored.notes
    if trained and not params.metrics:
        notes += rule_notes(trained[0], _changed_rules(params))
        params = _as_recorded(trained[0], params)
    leading = _leading_task(contenders)
    if not params.metrics and leading.objective not in OBJECTIVES:
        raise UserError(f"Set metrics: {leading.objective} is not a built-in objective.")
    if not params.metrics and leading is PLAIN_RANKER:
        params = replace(params, metrics=PLAIN_METRICS)
    rules = reading_rules(LabelRules(leading.objective), MetricParams(params.metrics))
    if rules.metrics_need_queries and scored.targets.queries is None:
        raise no_queries_error(scored.targets.source, rules)
    evaluations = []
    for side, scores in zip(sides, scored.scores, strict=True):
        task = leading if side.gives_scores else task_like(model_of(side).task, leading)
        evaluations.append(evaluate(scores, scored.targets, task, params, backend))
        params = replace(params, metrics=tuple(evaluations[0].means))
    return Rescored(evaluations[0], evaluations[1], notes)


def task_like(task: Task, leading: Task) -> Task:
    """One definition of each metric for both sides, while each keeps its own link."""
    own = {key: value for key, value in task.options.items() if key != "label_gain"}
    shared = {key: value for key, value in leading.options.items() if key != "link"}
    return replace(task, options=own | {"ndcg_exp_gain": True} | shared)


def is_built_in(metric: str) -> bool:
    return metric.partition("@")[0].rstrip("-") in METRICS


def rule_notes(side: Contender, overridden: Collection[str] = ()) -> tuple[str, ...]:
    """A rule set to its default looks unset, so the run's own prevails, and that must be said."""
    return tuple(
        f"Measured with evaluation.{rule}={value}, as run {side.name[:8]} was. For the default, "
        f"{'null' if usual is None else usual}, set data.test and metrics."
        for rule, usual in _RULES.items()
        if rule not in overridden
        if (value := side.settings.get(f"evaluation.{rule}", usual)) != usual
    )


def _changed_rules(params: EvaluationParams) -> dict[str, Any]:
    return {rule: value for rule, usual in _RULES.items() if (value := vars(params)[rule]) != usual}


def _check_recorded(side: Contender, params: EvaluationParams) -> None:
    """With no file to score, only what the run measured can be asked for."""
    measured = {name for split in side.splits.values() for name in split.evaluation.means}
    known = {*measured, *(side.settings["metrics"] or ())}
    lacking = [name for name in params.metrics if name not in known] + [
        f"evaluation.{rule}={value}"
        for rule, value in _changed_rules(params).items()
        if value != side.settings.get(f"evaluation.{rule}")
    ]
    if lacking:
        raise UserError(
            f"Run {side.name} was not measured with {', '.join(lacking)}. "
            "To score both models afresh, set data.test."
        )


def _as_recorded(side: Contender, params: EvaluationParams) -> EvaluationParams:
    # A recorded name of a user's own metric would import its module, so only ours carry over.
    names = side.settings["metrics"] or ()
    built_in = tuple(name for name in names if is_built_in(name))
    rules = {rule: side.settings.get(f"evaluation.{rule}", usual) for rule, usual in _RULES.items()}
    return EvaluationParams(built_in, **rules | _changed_rules(params))


def _leading_task(contenders: Contenders) -> Task:
    sides = contenders.model, contenders.baseline
    return next((model_of(side).task for side in sides if not side.gives_scores), PLAIN_RANKER)


def model_of(side: Contender) -> Model:
    if side.model is None:
        raise UserError(
            f"Run {side.name} is a cross-validation, with no model to score new data. "
            "Compare it with another, without data.test."
        )
    return side.model


def reading_like(model: Model, known: Schema, key: str) -> Model:
    """Another trainer's file says little of its data, so the other side's reading fills in."""
    own = model.schema
    if own.roles or own.index_base is not None:
        return model
    if is_unnamed(own):
        schema = replace(known, absent=own.absent, missing_value=own.missing_value)
        return align(model, schema, key)
    return replace(model, schema=replace(own, roles=known.roles, index_base=known.index_base))
