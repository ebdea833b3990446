"""The one source of a comparison's scores, whatever a side is and whoever asks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from stages.analysis.comparison.audit import STOPPED, TRAINED, Audit, audit_rows
from stages.analysis.comparison.given_scores import as_scores, in_grouped_order
from stages.analysis.comparison.result_lists import column_results
from stages.analysis.comparison.seen import overlap_by_scores
from stages.analysis.comparison.sides import Side
from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.types import Dataset, Evaluation, Model, Schema, Scores, Targets, Task
from stages.evaluation import EvaluationParams, evaluate
from stages.evaluation.names import parse_metrics
from stages.ingest import DataParams
from stages.model.aligning import align, is_unnamed
from stages.model.predict import predict
from stages.objective import ObjectiveParams, default_metric

Texts = dict[str, np.ndarray]
"""By column of `compare.show`, str (rows,), in grouped order."""


@dataclass(frozen=True)
class Rows:
    """The data that both sides are judged on."""

    read: Callable[[Schema | None, str | None], Dataset]
    """With the features of a model's schema, if given, and a column as `Targets.baseline`."""
    params: DataParams = field(default_factory=DataParams)


@dataclass(frozen=True)
class Scored:
    side: Side
    task: Task
    """What the scores mean, with the metrics' settings that both sides share."""
    scores: Scores
    targets: Targets
    """The data's rows or, beside judgments, the side's own results for the data's queries."""
    audit: Audit = field(default_factory=Audit)
    given: np.ndarray | None = None
    """Scores from elsewhere, with all of their digits."""
    notes: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    """Why these scores may not be the side's true ranking. Each shuts a gate."""
    depth: float = np.inf
    """Below this rank, the side's true ranking is unknown."""
    data: Dataset | None = None
    texts: Texts | None = None
    """Only the model's side has these two, to say why a query lost."""


@dataclass(frozen=True)
class Measured:
    """One side, ready for the judge."""

    side: Side
    evaluation: Evaluation
    audit: Audit
    scored: Scored | None = None
    rules: EvaluationParams | None = None
    """Both are None where a run's recorded metrics stand in for its scores."""


def score(side: Side, key: str, rows: Rows, task: Task, backend: Backend) -> Scored:
    """`key` is `model` or `baseline`, and `task` that of the side which leads."""
    if side.gives_scores:
        return _score_given(side, f"{key}={side.name}", rows, task, backend)
    model = model_of(side)
    if model.task.outputs != task.outputs:
        raise UserError("model and baseline predict different numbers of classes or quantiles.")
    data = rows.read(model.schema, None)
    scores = predict(model, data, backend)
    audit = audit_rows(model, side.audit.seen if side.audit else (), data, backend)
    if side.audit is None:
        audit = replace(audit, seen=_seen_by_scores(side, scores, data.targets, backend))
    audit = vouched(audit, rows.params.features, side.settings.get("data.features"))
    own = task_like(model.task, task)
    kept = data if key == "model" else None
    return Scored(side, own, scores, data.targets, audit, None, data.warnings, data=kept)


def measure(scored: Scored, rules: EvaluationParams, backend: Backend) -> Measured:
    evaluation = evaluate(scored.scores, scored.targets, scored.task, rules, backend)
    return Measured(scored.side, evaluation, scored.audit, scored, rules)


def measure_both(
    model: Scored, baseline: Scored, rules: EvaluationParams, backend: Backend
) -> tuple[Measured, Measured]:
    """With the model's own metric if `rules` name none and, beside judgments, the share judged."""
    names = parse_metrics(rules.metrics or [default_metric(model.task)])
    texts, lead = [name.text for name in names], next((n for n in names if n.metric.by_query), None)
    if lead and model.targets.judged is not None and not any(t.startswith("judged") for t in texts):
        texts.append(f"judged@{lead.cutoff or 10}")
    rules = replace(rules, metrics=tuple(texts))
    return measure(model, rules, backend), measure(baseline, rules, backend)


def vouched(audit: Audit, *features: Sequence[int | str] | None) -> Audit:
    """Without the features that any of these values of `data.features` names."""
    named = {name for each in features for name in each or ()}
    return replace(
        audit, giveaways={f: why for f, why in audit.giveaways.items() if f not in named}
    )


def model_of(side: Side) -> Model:
    if side.model is None:
        raise UserError(
            f"Run {side.name} is a cross-validation, with no model to score new data. "
            "Compare it with another, without data.test."
        )
    return side.model


def reading_like(side: Side, known: Schema, key: str) -> Side:
    """Another trainer's file says little of its data, so the other side's reading fills in."""
    if (model := side.model) is None or model.schema.roles or model.schema.index_base is not None:
        return side
    own = model.schema
    if is_unnamed(own):
        schema = replace(known, absent=own.absent, missing_value=own.missing_value)
        return replace(side, model=align(model, schema, key, own_rounding=True))
    schema = replace(own, roles=known.roles, index_base=known.index_base)
    return replace(side, model=replace(model, schema=schema))


def task_like(task: Task, leading: Task) -> Task:
    """One definition of each metric for both sides, while each keeps its own link."""
    own = {key: value for key, value in task.options.items() if key != "label_gain"}
    shared = {key: value for key, value in leading.options.items() if key != "link"}
    return replace(task, options=own | {"ndcg_exp_gain": True} | shared)


def with_gains(task: Task, params: ObjectiveParams) -> Task:
    """With the labels' gains that `params` set, if they set any."""
    if params.ndcg_exp_gain is None and params.label_gain is None:
        return task
    gains = ("ndcg_exp_gain", "label_gain")
    own = {key: value for key, value in params.options().items() if key in gains}
    return replace(task, options={k: v for k, v in task.options.items() if k not in gains} | own)


def _score_given(side: Side, name: str, rows: Rows, task: Task, backend: Backend) -> Scored:
    data = rows.read(None, side.column)
    targets = data.targets
    if side.scores_path is not None:
        from stages.analysis.comparison.score_files import file_results

        results = file_results(side.scores_path, name, data, rows.params, backend)
    else:
        if side.values is not None:
            values = in_grouped_order(side.values, targets, name)
        elif targets.baseline is not None:
            values = targets.baseline
        else:
            raise UserError(f"{name}: {targets.source} has no column {side.column!r}.")
        results = column_results(
            -values.astype(float) if side.is_rank else values, targets, backend
        )
    scores = as_scores(results.scores, results.targets, task, name, backend)
    notes = (*data.warnings, *results.notes)
    given = results.scores.astype(np.float64)
    return Scored(
        side, task, scores, results.targets, Audit(), given, notes, results.faults, results.depth
    )


def _seen_by_scores(
    side: Side, scores: Scores, targets: Targets, backend: Backend
) -> dict[str, str]:
    uses = {"train": TRAINED}
    if model_of(side).best_round is not None or side.settings.get("pipeline.name") == "tune":
        uses["valid"] = STOPPED
    margins = backend.to_host(scores.margins)[0]
    return {
        use: part
        for split, use in uses.items()
        if split in side.splits
        if (part := overlap_by_scores(side.splits[split].evaluation, margins, targets, backend))
    }
