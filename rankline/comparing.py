"""`rankline.compare`: the command's verdict, for models and scores in memory."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from rankline.estimators.inputs import model_of
from rankline.estimators.queries import query_columns, query_ids_of
from stages.analysis.comparison import CompareParams, Comparison, describe, judge
from stages.analysis.comparison.contenders import Contender, Contenders
from stages.analysis.comparison.given_scores import (
    PLAIN_METRICS,
    PLAIN_RANKER,
    as_scores,
    in_grouped_order,
)
from stages.analysis.comparison.rescoring import Rescored, Scored, task_like
from stages.core.backend import Backend, open_backend
from stages.core.errors import UserError
from stages.core.names import suggestion
from stages.core.params import build_params
from stages.core.rng import Streams
from stages.core.stage import COLUMN
from stages.core.types import Model, Schema, Scores, Targets, Task
from stages.evaluation import EvaluationParams, evaluate, parse_metric
from stages.ingest import from_arrays
from stages.ingest.in_memory import as_frame, is_frame
from stages.ingest.targets import on_host
from stages.model.loaded import LoadedModel
from stages.model.loaded.wording import in_arguments, speaks_of_arguments
from stages.objective import default_metric, ranks_queries

_RULES = {"ties", "relevance_threshold", "err_max_grade"}
_SETTINGS = {field.name for field in fields(CompareParams)} - {"split", "other_features"}


class ShownComparison(Comparison):
    """Shows itself as the command prints it."""

    def __repr__(self) -> str:
        return describe(self)


@speaks_of_arguments
def compare(
    model: Any,
    baseline: Any,
    X: Any = None,
    y: Any = None,
    *,
    qid: Any = None,
    group: Any = None,
    sample_weight: Any = None,
    segments: Mapping[str, Any] | None = None,
    metrics: str | Sequence[str] = (),
    random_state: int = 0,
    device: str = "auto",
    **settings: Any,
) -> Comparison:
    """Whether `model` ranks the rows better than `baseline`, by paired tests over their queries.

    Each is an estimator, a loaded model, a run, a model's path, a score for each row, or
    `column:NAME` of `X`. `segments` has a value a row under each name. `settings` are the
    command's `compare` and `evaluation` keys.
    """
    for name in settings.keys() - _RULES - _SETTINGS:
        raise UserError(f"compare takes no {name}. {suggestion(name, _RULES | _SETTINGS)}")
    params = build_params(CompareParams, _only(_SETTINGS, settings), {}, "compare")
    X = as_frame(X)
    backend, sides = open_backend(device), {"model": model, "baseline": baseline}
    models = {key: model_of(side, key) for key, side in sides.items() if _is_model(side)}
    if y is None or (models and X is None):
        raise UserError("compare needs the labels y, and the rows X unless both sides are scores.")
    task = next((each.task for each in models.values()), PLAIN_RANKER)
    if any(each.task.outputs != task.outputs for each in models.values()):
        raise UserError("model and baseline predict different numbers of classes or quantiles.")
    usual = PLAIN_METRICS if ranks_queries(task) else [default_metric(task)]
    named = {"metrics": [metrics] if isinstance(metrics, str) else [*(metrics or usual)]}
    rules = build_params(EvaluationParams, named | _only(_RULES, settings), {}, "evaluation")
    by_query = any(parse_metric(name).metric.by_query for name in rules.metrics)
    if by_query and qid is None and group is None:
        qid = _own_ids(X, [*models.values()])
    facts = {"qid": qid, "group": group, "query_weights" if by_query else "weights": sample_weight}
    targets = _with_segments(_targets(y, [*models.values()], facts, backend), segments or {})
    first, second = (
        _model_scores(side, models[key], X, targets, key, backend)
        if key in models
        else _given_scores(side, X, targets, task, key, backend)
        for key, side in sides.items()
    )
    tasks = [task_like(models[key].task, task) if key in models else task for key in sides]
    ours, theirs = (
        evaluate(scores, targets, own, rules, backend)
        for scores, own in zip((first, second), tasks, strict=True)
    )
    found = judge(
        Contenders(*(Contender(_name(side), None, {}, {}) for side in sides.values())),
        Scored((first, second), targets, ()),
        Rescored(ours, theirs, (), "the given rows"),
        params,
        Streams(random_state),
        backend,
    )
    return ShownComparison(**vars(replace(found, notes=tuple(map(in_arguments, found.notes)))))


def _only(names: set[str], settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name in names}


def _is_model(side: Any) -> bool:
    if isinstance(side, str):
        return not side.startswith(COLUMN)
    return isinstance(side, os.PathLike) or hasattr(type(side), "predict")


def _name(side: Any) -> str:
    if isinstance(side, str | os.PathLike):
        return str(os.fspath(side))
    return type(side).__name__ if _is_model(side) else "the given scores"


def _own_ids(X: Any, models: Sequence[Model]) -> Any:
    features = {name for model in models for name in model.schema.names}
    if not (names := [name for name in query_columns(X) if name not in features]):
        raise UserError("compare needs queries. Give qid or group, or X with a qid column.")
    return query_ids_of(X, names)


def _targets(y: Any, models: Sequence[Model], facts: dict[str, Any], backend: Backend) -> Targets:
    classes = {model.schema.classes for model in models} - {()}
    if len(classes) > 1:
        raise UserError("model and baseline have different classes.")
    schema, blank = Schema(("f0",), classes=next(iter(classes), ())), np.zeros((len(y), 1), "f4")
    return from_arrays(blank, y, backend=backend, schema=schema, source="y", **facts).targets


def _with_segments(targets: Targets, segments: Mapping[str, Any]) -> Targets:
    assert targets.queries is not None
    starts, found = targets.queries.starts, {}
    for name, values in segments.items():
        texts = np.asarray(values).astype(str)
        if texts.shape == (targets.rows,):
            texts = in_grouped_order(texts, targets, name)
            found[name] = texts[starts[:-1]]
        if name not in found or (found[name].repeat(np.diff(starts)) != texts).any():
            raise UserError(f"segments[{name!r}] needs a value a row, the same within each query.")
    return replace(targets, queries=replace(targets.queries, segments=found or None))


def _model_scores(
    side: Any, model: Model, X: Any, targets: Targets, key: str, backend: Backend
) -> Scores:
    is_ours = type(side).__module__.startswith(("rankline.", "stages."))
    margins = (side if is_ours else LoadedModel(model, backend)).predict(X, output_margin=True)
    by_output = margins.reshape(len(margins), -1).T
    return Scores(backend.to_device([in_grouped_order(each, targets, key) for each in by_output]))


def _given_scores(
    side: Any, X: Any, targets: Targets, task: Task, key: str, backend: Backend
) -> Scores:
    if isinstance(side, str):
        if not is_frame(X) or (name := side.removeprefix(COLUMN)) not in X.columns:
            raise UserError(f"{key} is {side!r}, so X must be a data frame with that column.")
        side = X[name]
    values = np.asarray(on_host(side))
    if values.dtype.kind not in "biuf":
        raise UserError(f"{key} must be a model, or a number for each row.")
    return as_scores(in_grouped_order(values, targets, key), targets, task, key, backend)
