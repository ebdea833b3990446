"""The stages that give a training run its baseline. All but the last run before any training."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from stages.analysis.comparison.contenders import Contender, Contenders, Measured, contender_at
from stages.analysis.comparison.given_scores import as_scores
from stages.analysis.comparison.judging import judge
from stages.analysis.comparison.params import CompareParams
from stages.analysis.comparison.rescoring import (
    Rescored,
    Scored,
    given_scores,
    model_of,
    reading_like,
    task_like,
)
from stages.analysis.comparison.result import Comparison
from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.rng import Streams
from stages.core.stage import COLUMN, RunFolder
from stages.core.types import Dataset, Evaluation, Model, Scores, Targets, Task
from stages.evaluation import EvaluationParams, evaluate
from stages.ingest import DataParams, ReadingRules, read_test, read_valid
from stages.model.predict import predict
from stages.objective import default_metric

_HOLD_OUT = "Set data.test or data.valid, or split data.train."


@dataclass(frozen=True)
class BaselineParams(CompareParams):
    baseline: RunFolder | None = None


@dataclass(frozen=True)
class Baseline:
    contender: Contender | None
    """None for the column that `data.baseline` names."""
    split: str
    """Where the verdict is reached."""


@dataclass(frozen=True)
class BaselineScores:
    contender: Contender
    split: str
    task: Task
    scores: dict[str, Scores]
    targets: dict[str, Targets]
    """By split: the verdict's, and for `data.baseline` every one."""
    notes: list[str]


@dataclass(frozen=True)
class BaselineMetrics:
    evaluations: dict[str, Evaluation]

    @property
    def means(self) -> dict[str, dict[str, float]]:
        return {split: evaluation.means for split, evaluation in self.evaluations.items()}


def find_baseline(
    train: Targets, valid: Targets | None, test: Targets | None, params: BaselineParams
) -> Baseline | None:
    """`baseline`, or else `data.baseline`. Refuses a gate that could not be decided."""
    splits = {"test": test, "valid": valid, "train": train}
    present = {split: targets for split, targets in splits.items() if targets is not None}
    if params.baseline is None and all(own.baseline is None for own in present.values()):
        if params.is_gated:
            raise UserError("compare.require needs a baseline. Set data.baseline or baseline.")
        return None
    split = next(iter(present)) if params.split == "auto" else params.split
    if split not in present:
        raise UserError(f"compare.split={split}, and this run has only {', '.join(present)} data.")
    if split == "train" and (params.is_gated or params.baseline is not None):
        key = "compare.require" if params.is_gated else "baseline"
        raise UserError(f"{key} needs data that the model does not train on. {_HOLD_OUT}")
    queries = present[split].queries
    if params.segment_require and not (queries is not None and queries.segments):
        raise UserError("compare.segment_require needs evaluation.segments. Name their columns.")
    if params.baseline is not None:
        return Baseline(contender_at(params.baseline), split)
    if present[split].baseline is None:
        raise UserError(f"{present[split].source} lacks the column that data.baseline names.")
    return Baseline(None, split)


def score_baseline(
    baseline: Baseline,
    train: Dataset,
    valid: Dataset | None,
    test: Dataset | None,
    task: Task,
    rules: ReadingRules,
    params: DataParams,
    backend: Backend,
) -> BaselineScores:
    splits = {"train": train, "valid": valid, "test": test}
    present = {split: data for split, data in splits.items() if data is not None}
    side, split = baseline.contender, baseline.split
    notes: list[str] = []
    if side is None:
        side = contender_at(Path(f"{COLUMN}{params.baseline}"))
        scores = {
            name: as_scores(column, data.targets, task, "data.baseline", backend)
            for name, data in present.items()
            if (column := data.targets.baseline) is not None
        }
    else:
        data, own = present[split], None
        if not side.gives_scores:
            own = reading_like(model_of(side), data.schema, "baseline")
            if own.task.outputs != task.outputs:
                raise UserError("baseline predicts another number of classes or quantiles.")
        if side.column is not None or (own is not None and own.schema != data.schema):
            # Its own features and categories, which this run may have dropped.
            schema = data.schema if own is None else own.schema
            params = replace(params, baseline=side.column or params.baseline)
            again = (read_test if split == "test" else read_valid)(schema, params, backend, rules)
            data = _same_rows(again, data.targets, backend)
        if own is None:
            scores = {split: given_scores(side, "baseline", data, task, params, notes, backend)}
        else:
            scores, task = {split: predict(own, data, backend)}, task_like(own.task, task)
    targets = {name: present[name].targets for name in scores}
    return BaselineScores(side, split, task, scores, targets, notes)


def measure_baseline(
    scored: BaselineScores, task: Task, params: EvaluationParams, backend: Backend
) -> BaselineMetrics:
    params = replace(params, metrics=params.metrics or (default_metric(task),))
    return BaselineMetrics(
        {
            split: evaluate(scores, scored.targets[split], scored.task, params, backend)
            for split, scores in scored.scores.items()
        }
    )


def judge_training(
    baseline: BaselineScores,
    measured: BaselineMetrics,
    model: Model,
    evaluations: dict[str, Evaluation],
    valid: Scores | None,
    test: Scores | None,
    params: CompareParams,
    streams: Streams,
    backend: Backend,
) -> Comparison:
    """`evaluations` and the scores are the trained model's."""
    split = baseline.split
    ours = {"valid": valid, "test": test}.get(split)
    splits = {name: Measured(own, "", None) for name, own in evaluations.items()}
    return judge(
        Contenders(Contender("this run", model, {}, splits), baseline.contender),
        Scored((ours, baseline.scores[split]), baseline.targets[split], ()) if ours else None,
        Rescored(evaluations[split], measured.evaluations[split], tuple(baseline.notes), split),
        params,
        streams,
        backend,
    )


def _same_rows(again: Dataset | None, targets: Targets, backend: Backend) -> Dataset:
    def key(own: Targets) -> list[np.ndarray | None]:
        return [backend.to_host(own.labels), own.input_rows]

    if again is None or not all(map(np.array_equal, key(again.targets), key(targets))):  # type: ignore[arg-type]
        raise UserError(
            f"baseline reads other labels or queries from {targets.source} than this run does. "
            "Name the columns with data.label and data.query."
        )
    return again
