"""The stage that trains without each fold in turn, and measures on the fold left out."""

import statistics
from dataclasses import dataclass, field, fields
from pathlib import Path

import numpy as np

from pipelines.errors import UserError
from pipelines.rng import Streams
from pipelines.stage import RunFolder
from stages.backend import Backend
from stages.comparison.folds import rows_of, subset
from stages.cuts import CutParams
from stages.evaluation import EvaluationParams, evaluate
from stages.growth import TreeParams
from stages.model import model_digest, scoring_forest
from stages.objective import ObjectiveParams
from stages.predict import predict
from stages.sampling import SamplingParams
from stages.training import Settings, train
from stages.types import Dataset, Evaluation, Scores


@dataclass(frozen=True)
class FoldTrainingParams(EvaluationParams):
    rounds: int = 100
    early_stopping_rounds: int | None = None
    cuts: CutParams = field(default_factory=CutParams)
    objective: ObjectiveParams = field(default_factory=ObjectiveParams)
    sampling: SamplingParams = field(default_factory=SamplingParams)
    tree: TreeParams = field(default_factory=TreeParams)
    init_model: RunFolder | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.init_model is not None:
            raise UserError("pipeline=cv trains every fold from the start. Unset init_model.")

    def input_files(self) -> list[Path]:
        return [*super().input_files(), *self.objective.input_files()]


@dataclass(frozen=True)
class CrossValidated:
    evaluations: dict[str, Evaluation]
    """Under `held_out`, that of every query, each scored by the model that did not train on it."""
    sizes: dict[str, dict[str, int]]
    metrics: dict[str, dict[str, float]]
    """By fold, and under `held_out` for all together."""
    model_digests: tuple[str, ...]
    spread: str


def cross_validate(
    data: Dataset,
    folds: np.ndarray,
    valid: Dataset | None,
    params: FoldTrainingParams,
    backend: Backend,
    streams: Streams,
) -> CrossValidated:
    """Cuts come from each fold's own training rows. Only `valid` can stop training early."""
    measures = EvaluationParams(
        **{f.name: getattr(params, f.name) for f in fields(EvaluationParams)}
    )
    settings = Settings(
        rounds=params.rounds,
        seed=streams.seed,
        cuts=params.cuts,
        objective=params.objective,
        sampling=params.sampling,
        tree=params.tree,
        evaluation=measures,
        early_stopping_rounds=params.early_stopping_rounds,
    )
    valid = valid if params.early_stopping_rounds is not None else None
    sizes, metrics, digests, margins, rows = {}, {}, [], [], []
    for fold in range(folds.max() + 1):
        model = train(subset(data, folds != fold, backend), settings, backend, valid).model
        left_out = subset(data, folds == fold, backend)
        scores, name = predict(model, left_out, backend), f"fold_{fold + 1}"
        metrics[name] = evaluate(scores, left_out.targets, model.task, measures, backend).means
        sizes[name] = _size(left_out) | {"rounds": len(scoring_forest(model)) // model.task.outputs}
        digests.append(model_digest(model))
        margins.append(backend.to_host(scores.margins))
        rows.append(rows_of(data.targets, folds == fold))
    in_order = np.concatenate(margins, axis=1).take(np.concatenate(rows).argsort(), axis=1)
    whole = evaluate(
        Scores(backend.to_device(in_order)), data.targets, model.task, measures, backend
    )
    lead = next(iter(whole.means))
    values = [means[lead] for means in metrics.values()]
    spread = (
        f"{lead} {statistics.fmean(values):.4f}, with a standard deviation of "
        f"{np.std(values, ddof=1):.4f} over {len(values)} folds"
    )
    sizes["held_out"], metrics["held_out"] = _size(data), whole.means
    return CrossValidated({"held_out": whole}, sizes, metrics, tuple(digests), spread)


def _size(data: Dataset) -> dict[str, int]:
    queries = data.targets.queries
    return {"rows": data.targets.rows} | ({} if queries is None else {"queries": len(queries)})
