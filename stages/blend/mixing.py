"""Scales each member, and sums them into one ordinary forest."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stages.blend.members import MAIN, BlendPlan, Member
from stages.blend.weighing import chosen_weights
from stages.core.backend import Backend
from stages.core.types import Dataset, Forest, Model, Targets
from stages.evaluation import EvaluationParams
from stages.model.continuing import join_models, starting_metrics
from stages.model.forest import join_trees, scoring_forest
from stages.model.relative import with_same_relative, without_unused_relative
from stages.model.trees import split_forest

# As in `to_float`: the GPU would flush a subnormal that the CPU keeps.
LEAST_VALUE = 1e-30
# Less than this share of the scores' size is their rounding, and no spread.
_ROUNDING = 1e-7


@dataclass(frozen=True)
class Blend:
    model: Model
    scores: np.ndarray | None
    """float64 (rows,): of the training rows, if it has more trees than the budget."""
    members: dict[str, dict[str, Any]]
    text: str


def blend(
    main: Member,
    others: dict[str, Member] | None,
    plan: BlendPlan,
    targets: Targets,
    backend: Backend,
    initial: Model | None = None,
) -> Blend:
    """A mean of the members, in which each counts by its weight over the spread of its scores.

    Those whose chosen weight is 0 are left out. Members that continue an `initial` model correct
    the same scores, so their weights alone count.
    """
    trained = {MAIN: main} | (others or {})
    chosen = chosen_weights(plan.weights, {name: each.measured for name, each in trained.items()})
    says = chosen or plan.weights
    members = {name: each for name, each in trained.items() if says[name]}
    starts = query_starts(targets)
    scores = [backend.to_host(m.scores.margins)[0].astype(np.float64) for m in members.values()]
    weights = [says[name] for name in members]
    spreads = [1.0 if initial else spread_within_queries(each, starts) for each in scores]
    # A member that could not split has no spread, and nothing to add.
    factors = _shares([w / s if s else 0.0 for w, s in zip(weights, spreads, strict=True)])

    models = with_same_relative([each.model for each in members.values()])
    forests = [*map(scoring_forest, models)]
    forest = _summed(forests, factors, _shares(weights))
    model = replace(models[0], forest=forest, task=main.model.task)
    is_stopped = any(each.best_round is not None for each in models)
    model = replace(model, best_round=model.rounds - 1 if is_stopped else None)

    mean, opening = None, f"{model.rounds:,} trees"
    if plan.max_trees is not None and model.rounds > plan.max_trees:
        mean = np.asarray(sum(f * each for f, each in zip(factors, scores, strict=True)))
        opening = f"{plan.max_trees:,} trees, taught by {model.rounds:,}"
    figures = {name: _figures(each, says[name]) for name, each in trained.items()}
    for name, forest, factor in zip(members, forests, factors, strict=True):
        figures[name] |= {"trees": len(forest), "factor": factor}
    text = _parts(figures)
    if plan.chooses_weights and not chosen:
        text += "; weights as given, since choosing them needs early stopping by a ranking metric"
    return Blend(without_unused_relative(model), mean, figures, f"{opening}: {text}")


def continued_metrics(
    initial: Model,
    added: Model,
    plan: BlendPlan,
    data: Dataset,
    params: EvaluationParams,
    backend: Backend,
) -> dict[str, float]:
    """Of an earlier model with a blend on top, which no member's history tells."""
    return starting_metrics(join_models(initial, added), data, added.task, params, backend)


def query_starts(targets: Targets) -> np.ndarray:
    """Of the queries that have rows. Without queries, all rows form one."""
    return np.unique([0, targets.rows] if targets.queries is None else targets.queries.starts)


def spread_within_queries(scores: np.ndarray, starts: np.ndarray) -> float:
    """The root of the mean squared distance from the query's mean, summed in one fixed order."""
    sizes = np.diff(starts)
    query = np.arange(len(sizes)).repeat(sizes)
    gaps = scores - (np.bincount(query, scores) / sizes)[query]
    spread = math.sqrt((gaps * gaps).cumsum()[-1] / len(gaps))
    return spread if spread > _ROUNDING * np.abs(scores).max() else 0.0


def _figures(member: Member, weight: float) -> dict[str, Any]:
    """For the summary, as if it were left out of the forest."""
    own = {"objective": member.model.task.objective, "weight": weight, "trees": 0, "factor": 0.0}
    return own | {f"valid {name}": value for name, value in [*(member.reached or {}).items()][:1]}


def _parts(figures: dict[str, dict[str, Any]]) -> str:
    whole = math.fsum(own["weight"] for own in figures.values())
    kept = " + ".join(
        f"{own['trees']:,} of {name} ({own['objective']}, weight {own['weight'] / whole:.0%})"
        for name, own in figures.items()
        if own["weight"]
    )
    left_out = ", ".join(name for name, own in figures.items() if not own["weight"])
    return f"{kept}; left out: {left_out}" if left_out else kept


def _shares(amounts: list[float]) -> list[float]:
    total = math.fsum(amounts)
    return [float(np.float32(amount / total if total else 1 / len(amounts))) for amount in amounts]


def _summed(forests: list[Forest], factors: list[float], shares: list[float]) -> Forest:
    """The members' trees take turns, so that the first so many are a blend too.

    Each objective has its own unit of gain, so importance goes by each member's share.
    """
    gains = [float(each.nodes["gain"].cumsum(dtype=np.float64)[-1]) for each in forests]
    trees, turns = [], []
    for forest, factor, share, gain in zip(forests, factors, shares, gains, strict=True):
        nodes = forest.nodes.copy()
        values = nodes["value"].astype(np.float64) * factor
        nodes["value"] = np.where(np.abs(values) < LEAST_VALUE, 0, values)
        nodes["gain"] = nodes["gain"].astype(np.float64) * (share * max(gains) / (gain or 1))
        trees += split_forest(replace(forest, nodes=nodes))
        turns += [(tree + 0.5) / len(forest) for tree in range(len(forest))]
    return join_trees([trees[tree] for tree in np.argsort(turns, kind="stable")])
