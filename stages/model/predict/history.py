"""Measures a trained model round by round, on data that training did not watch."""

from dataclasses import replace

from stages.core.backend import Backend
from stages.core.types import Dataset, Model
from stages.evaluation import EvaluationParams, evaluate
from stages.model.forest import slice_forest
from stages.model.predict.scoring import predict


def metrics_by_round(
    model: Model, data: Dataset, params: EvaluationParams, backend: Backend
) -> list[dict[str, float]]:
    history, outputs = [], model.task.outputs
    for first in range(0, len(model.forest), outputs):
        trees = slice_forest(model.forest, first, first + outputs)
        scores = predict(replace(model, forest=trees, best_round=None), data, backend)
        history.append(evaluate(scores, data.targets, model.task, params, backend).means)
        data = replace(data, targets=replace(data.targets, base_margin=scores.margins))
    return history
