"""Scores both sides of a comparison afresh, on the file that `data.test` names."""

from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from typing import Any

from pipelines.content import digest
from pipelines.errors import UserError
from stages.backend import Backend
from stages.comparison.contenders import Contender, Contenders
from stages.evaluation import METRICS, EvaluationParams, evaluate
from stages.evaluation.reading import MetricParams, reading_rules
from stages.export.aligning import align, is_unnamed
from stages.ingest import DataParams, LabelRules, read_test
from stages.ingest.files import location_of
from stages.ingest.gather import no_queries_error
from stages.objective import OBJECTIVES
from stages.predict import predict
from stages.types import Evaluation, Model, Scores, Targets

_RULES = {f.name: f.default for f in fields(EvaluationParams) if f.name != "metrics"}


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


def unused_data(params: DataParams) -> str | None:
    """Only a warning, since an experiment's file that also trains may set these keys."""
    named = [f"data.{key}" for key in ("train", "valid", "dir") if getattr(params, key)]
    if not named or location_of("test", params) is not None:
        return None
    return (
        f"These are the runs' recorded metrics; {' and '.join(named)} gave no file to score. "
        "To score both models afresh, set data.test."
    )


def score_both(contenders: Contenders, params: DataParams, backend: Backend) -> Scored | None:
    """Each model reads the file by its own schema, so their features may differ."""
    if (location := location_of("test", params)) is None:
        return None
    ours, theirs = _model(contenders.model), _model(contenders.baseline)
    task = ours.task
    if task.outputs != theirs.task.outputs:
        raise UserError("model and baseline predict different numbers of classes or quantiles.")
    exponential = bool(task.options.get("ndcg_exp_gain", True))
    rules = LabelRules(task.objective, exponential, task.outputs if task.outputs > 1 else None)
    models = _like(ours, theirs, "model"), _like(theirs, ours, "baseline")
    first, second = (read_test(model.schema, params, backend, rules) for model in models)
    if first is None or second is None:
        return None
    if _judged_by(first.targets, backend) != _judged_by(second.targets, backend):
        raise UserError(
            f"model and baseline read different labels, queries or weights from {location}. "
            "Name the columns with data.label, data.query and data.weight."
        )
    notes = [*dict.fromkeys([*first.warnings, *second.warnings])]
    absent = [model.schema.absent for model in models]
    if absent[0] != absent[1] and models[0].schema.index_base is not None:
        notes.append(
            f"An entry left out of a row is {absent[0]} to the model and {absent[1]} to the "
            "baseline. For an XGBoost model, pipeline=import sets this with import.absent."
        )
    scores = predict(models[0], first, backend), predict(models[1], second, backend)
    return Scored(scores, first.targets, tuple(notes))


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
    leading = _model(contenders.model).task
    if not params.metrics and leading.objective not in OBJECTIVES:
        raise UserError(f"Set metrics: {leading.objective} is not a built-in objective.")
    rules = reading_rules(LabelRules(leading.objective), MetricParams(params.metrics))
    if rules.metrics_need_queries and scored.targets.queries is None:
        raise no_queries_error(scored.targets.source, rules)
    # One definition of each metric for both, while each keeps its own link.
    shared = {key: value for key, value in leading.options.items() if key != "link"}
    evaluations = []
    for side, scores in zip(sides, scored.scores, strict=True):
        task = _model(side).task
        task = replace(task, options=task.options | shared)
        evaluations.append(evaluate(scores, scored.targets, task, params, backend))
        params = replace(params, metrics=tuple(evaluations[0].means))
    return Rescored(evaluations[0], evaluations[1], notes)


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
    built_in = tuple(name for name in names if name.partition("@")[0].rstrip("-") in METRICS)
    rules = {rule: side.settings.get(f"evaluation.{rule}", usual) for rule, usual in _RULES.items()}
    return EvaluationParams(built_in, **rules | _changed_rules(params))


def _judged_by(targets: Targets, backend: Backend) -> str:
    return digest([targets.labels, targets.weights, targets.queries], backend)


def _model(side: Contender) -> Model:
    if side.model is None:
        raise UserError(f"Run {side.name} is a cross-validation, with no model. Unset data.test.")
    return side.model


def _like(model: Model, other: Model, key: str) -> Model:
    """An XGBoost file says little of its data, so the other side's way of reading fills in."""
    own, known = model.schema, other.schema
    if own.roles or own.index_base is not None:
        return model
    if is_unnamed(own):
        schema = replace(known, absent=own.absent, missing_value=own.missing_value)
        return align(model, schema, key)
    return replace(model, schema=replace(own, roles=known.roles, index_base=known.index_base))
