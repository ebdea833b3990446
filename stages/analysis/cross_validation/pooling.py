"""Puts the folds' results together, as if one model had scored every query."""

import statistics
from dataclasses import dataclass

import numpy as np

from stages.analysis.comparison.audit import Audit, RunAudit, audit_rows
from stages.analysis.comparison.units import document_hashes
from stages.analysis.cross_validation.folds import rows_of
from stages.core.backend import Backend
from stages.core.types import Dataset, Evaluation, Model, Scores, Targets, Task
from stages.evaluation import EvaluationParams, evaluate
from stages.model import model_digest, scoring_forest


@dataclass(frozen=True)
class FoldResult:
    scores: Scores
    task: Task
    size: dict[str, int]
    means: dict[str, float]
    model_digest: str
    giveaways: dict[str, str]


@dataclass(frozen=True)
class CrossValidated:
    evaluations: dict[str, Evaluation]
    """Under `held_out`, that of every query, each scored by the model that did not train on it."""
    sizes: dict[str, dict[str, int]]
    metrics: dict[str, dict[str, float]]
    """By fold, and under `held_out` for all together."""
    model_digests: tuple[str, ...]
    spread: str
    audit: RunAudit


def fold_result(
    model: Model,
    targets: Targets,
    scores: Scores,
    measured: Evaluation,
    data: Dataset | None,
    backend: Backend,
) -> FoldResult:
    """All but the model are of the fold left out."""
    size = _size(targets) | {"rounds": len(scoring_forest(model)) // model.task.outputs}
    giveaways = {} if data is None else audit_rows(model, (), data, backend).giveaways
    return FoldResult(scores, model.task, size, measured.means, model_digest(model), giveaways)


def pool_folds(
    targets: Targets,
    folds: np.ndarray,
    results: list[FoldResult],
    params: EvaluationParams,
    backend: Backend,
) -> CrossValidated:
    margins = np.concatenate([backend.to_host(fold.scores.margins) for fold in results], axis=1)
    rows = np.concatenate([rows_of(targets, folds == number) for number in range(len(results))])
    scores = Scores(backend.to_device(margins.take(rows.argsort(), axis=1)))
    whole = evaluate(scores, targets, results[-1].task, params, backend)
    lead = next(iter(whole.means))
    values = [fold.means[lead] for fold in results]
    spread = (
        f"{lead} {statistics.fmean(values):.4f}, with a standard deviation of "
        f"{np.std(values, ddof=1):.4f} over {len(values)} folds"
    )
    giveaways = {name: why for fold in results for name, why in fold.giveaways.items()}
    named = {f"fold_{number}": fold for number, fold in enumerate(results, 1)}
    return CrossValidated(
        {"held_out": whole},
        {name: fold.size for name, fold in named.items()} | {"held_out": _size(targets)},
        {name: fold.means for name, fold in named.items()} | {"held_out": whole.means},
        tuple(fold.model_digest for fold in results),
        spread,
        RunAudit((), {"held_out": Audit({}, giveaways, document_hashes(targets))}),
    )


def _size(targets: Targets) -> dict[str, int]:
    queries = targets.queries
    return {"rows": targets.rows} | ({} if queries is None else {"queries": len(queries)})
