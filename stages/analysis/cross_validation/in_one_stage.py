"""Cross-validation as one stage, for the stored runs and the programs that name it."""

from dataclasses import dataclass, field, fields
from pathlib import Path

import numpy as np

from stages.analysis.cross_validation.folds import take_fold
from stages.analysis.cross_validation.pooling import CrossValidated, fold_result, pool_folds
from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.rng import Streams
from stages.core.stage import RunFolder
from stages.core.types import Dataset
from stages.cuts import CutParams
from stages.evaluation import EvaluationParams, evaluate
from stages.growth import TreeParams
from stages.model.predict import predict
from stages.objective import ObjectiveParams
from stages.sampling import SamplingParams
from stages.training import Settings, train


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
    results = []
    for number in range(folds.max() + 1):
        fold = take_fold(data, folds, number, backend)
        model = train(fold.train, settings, backend, valid).model
        scores = predict(model, fold.held_out, backend)
        measured = evaluate(scores, fold.held_out.targets, model.task, measures, backend)
        results.append(fold_result(model, fold.held_out.targets, scores, measured))
    return pool_folds(data.targets, folds, results, measures, backend)
