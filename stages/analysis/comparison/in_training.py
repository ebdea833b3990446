"""The stages that give a training run its baseline. All but the last run before any training."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from stages.analysis.comparison.audit import RunAudit
from stages.analysis.comparison.clicks import Clicks
from stages.analysis.comparison.doubts import refuse_reversed
from stages.analysis.comparison.goals import check_outcomes
from stages.analysis.comparison.judging import judge, tester_of
from stages.analysis.comparison.on_files import JudgingParams
from stages.analysis.comparison.params import CompareParams
from stages.analysis.comparison.result import Comparison
from stages.analysis.comparison.scoring import (
    Rows,
    Scored,
    Texts,
    measure,
    measure_both,
    reading_like,
    score,
    vouched,
)
from stages.analysis.comparison.sides import Side, side_at
from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.rng import Streams
from stages.core.stage import COLUMN, RunFolder
from stages.core.types import Dataset, Model, Schema, Scores, Targets, Task
from stages.evaluation.direction import higher_is_better
from stages.ingest import DataParams, ReadingRules, read_test, read_valid
from stages.objective import default_metric

_HOLD_OUT = "Set data.test or data.valid, or split data.train."


@dataclass(frozen=True)
class BaselineParams(CompareParams):
    baseline: RunFolder | None = None


@dataclass(frozen=True)
class Baseline:
    side: Side | None
    """None for the column that `data.baseline` names."""
    split: str
    """Where the verdict is reached."""


@dataclass(frozen=True)
class BaselineScores:
    split: str
    scored: dict[str, Scored]
    """By split: the verdict's, and for `data.baseline` every one."""
    features: tuple[int | str, ...] | None
    """`data.features`."""


def find_baseline(
    train: Targets, valid: Targets | None, test: Targets | None, params: BaselineParams
) -> Baseline | None:
    """`baseline`, or else `data.baseline`. Refuses a gate that could not be decided."""
    splits = {"test": test, "valid": valid, "train": train}
    present = {split: targets for split, targets in splits.items() if targets is not None}
    gate = "compare.require" if params.require or params.segment_require else "compare.guardrails"
    if params.baseline is None and all(own.baseline is None for own in present.values()):
        if params.is_gated:
            raise UserError(f"{gate} needs a baseline. Set data.baseline or baseline.")
        return None
    split = next(iter(present)) if params.split == "auto" else params.split
    if split not in present:
        raise UserError(f"compare.split={split}, and this run has only {', '.join(present)} data.")
    if split == "train" and (params.is_gated or params.baseline is not None):
        key = gate if params.is_gated else "baseline"
        raise UserError(f"{key} needs data that the model does not train on. {_HOLD_OUT}")
    targets = present[split]
    if params.segment_require and not (targets.queries is not None and targets.queries.segments):
        raise UserError("compare.segment_require needs evaluation.segments. Name their columns.")
    check_outcomes(targets, params)
    Clicks.are_in(targets, params)
    if params.baseline is not None:
        return Baseline(side_at(params.baseline), split)
    if targets.baseline is None:
        raise UserError(f"{targets.source} lacks the column that data.baseline names.")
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

    def read(split: str, schema: Schema | None, column: str | None) -> Dataset:
        """Again, if the baseline needs features or a column that this run has dropped."""
        data = present[split]
        if schema in (None, data.schema) and (column is None or baseline.side is None):
            return replace(data, warnings=())
        own = replace(params, baseline=column or params.baseline)
        reader = read_test if split == "test" else read_valid
        return _same_rows(reader(schema or data.schema, own, backend, rules), data.targets, backend)

    if baseline.side is None:
        side = side_at(Path(f"{COLUMN}{params.baseline}"))
        wanted = [split for split, data in present.items() if data.targets.baseline is not None]
    else:
        side = reading_like(baseline.side, present[baseline.split].schema, "baseline")
        wanted = [baseline.split]
    scored = {
        split: score(side, "baseline", Rows(partial(read, split), params), task, backend)
        for split in wanted
    }
    return BaselineScores(baseline.split, scored, params.features)


def measure_baseline(
    baseline: BaselineScores, task: Task, params: JudgingParams, streams: Streams, backend: Backend
) -> dict[str, dict[str, float]]:
    """By split. Refuses a reversed baseline, so that no training is lost to it."""
    rules = replace(params, metrics=params.metrics or (default_metric(task),))
    found = {split: measure(own, rules, backend) for split, own in baseline.scored.items()}
    judged = found[baseline.split]
    for name in [*judged.evaluation.by_query][:1]:
        tester = tester_of(judged, judged, params.compare, streams, backend)
        refuse_reversed(judged, 1 if higher_is_better(name) else -1, tester)
    return {split: own.evaluation.means for split, own in found.items()}


def judge_training(
    baseline: BaselineScores,
    model: Model,
    audit: RunAudit,
    task: Task,
    train: Targets,
    valid: Targets | None,
    test: Targets | None,
    train_scores: Scores,
    valid_scores: Scores | None,
    test_scores: Scores | None,
    params: JudgingParams,
    streams: Streams,
    backend: Backend,
    valid_data: Dataset | None = None,
    test_data: Dataset | None = None,
    texts: Texts | None = None,
) -> Comparison:
    split = baseline.split
    splits = {
        "train": (train_scores, train),
        "valid": (valid_scores, valid),
        "test": (test_scores, test),
    }
    scores, targets = splits[split]
    assert scores is not None
    assert targets is not None
    own = vouched(audit.splits[split], baseline.features)
    data = {"valid": valid_data, "test": test_data}.get(split)
    scored = Scored(Side("this run", model), task, scores, targets, own, data=data, texts=texts)
    sides = measure_both(scored, baseline.scored[split], params, backend)
    return judge(*sides, split, params.compare, streams, backend)


def _same_rows(again: Dataset | None, targets: Targets, backend: Backend) -> Dataset:
    def key(own: Targets) -> list[np.ndarray | None]:
        return [backend.to_host(own.labels), own.input_rows]

    if again is None or not all(map(np.array_equal, key(again.targets), key(targets))):  # type: ignore[arg-type]
        raise UserError(
            f"baseline reads other labels or queries from {targets.source} than this run does. "
            "Name the columns with data.label and data.query."
        )
    return again
