"""Decides what an ablation leaves out in turn, and on which queries it measures the effect."""

import math
from dataclasses import dataclass, field, replace

from stages.analysis.comparison.in_training import Baseline
from stages.analysis.comparison.units import DOCUMENTS, document_hashes
from stages.analysis.tuning.planning import SMOOTHING, TuneParams, plan_scoring
from stages.core.backend import Backend
from stages.core.errors import UserError, spelled
from stages.core.search import Search
from stages.core.types import Dataset, Schema
from stages.ingest.columns.names import Names
from stages.ingest.messages import quoted
from stages.objective import ObjectiveParams

Groups = dict[str, tuple[str, ...]]
"""By name, the features that are left out together. Any other feature is a group of one."""
_MOST_GROUPS = 2000
_KEYS = {
    "data.features": "ablate.groups",
    **{f"tune.{key}": f"ablate.{key}" for key in ("min_queries", "folds", "seed")},
}


@dataclass(frozen=True)
class AblateParams:
    """The `ablate` section, which docs/ablation.md describes, and the keys that it builds on."""

    groups: dict[str, tuple[str, ...]] | None = None
    margin: float = 0.01
    min_queries: int = TuneParams.min_queries
    folds: int = TuneParams.folds
    seed: int = 0
    metrics: tuple[str, ...] = ()
    objective: ObjectiveParams = field(default_factory=ObjectiveParams)
    early_stopping_rounds: int | None = None
    init_model: str | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.margin < math.inf:
            raise UserError(f"ablate.margin must be 0 or more, not {self.margin}.")
        if self.init_model:
            raise UserError("pipeline=ablate trains every model from the start. Unset init_model.")


@dataclass(frozen=True)
class Ablation(Search):
    """A search with no space. Its `patience` is 0 unless training would stop early."""

    groups: Groups
    margin: float
    schema: Schema


def plan_ablation(
    train: Dataset, valid: Dataset | None, params: AblateParams, backend: Backend
) -> Ablation:
    try:
        groups = _groups(train.schema, params.groups or {})
        shared = {key: getattr(params, key) for key in ("min_queries", "folds", "seed", "metrics")}
        tuning = TuneParams(objective=params.objective, **shared)
        held_out = valid and _with_documents(valid)
        search = plan_scoring(_with_documents(train), held_out, tuning, backend)
    except UserError as error:
        raise UserError(spelled(str(error), _KEYS)) from None
    # The best single round would flatter the model with all features, which chooses it.
    patience = (params.early_stopping_rounds or 0) if valid else 0
    # A blend's first member speaks for it, at a fraction of the cost.
    fixed = search.fixed | {"blend.members": None, "blend.max_trees": None}
    search = replace(search, smoothing=SMOOTHING, patience=patience, fixed=fixed)
    return Ablation(**vars(search), groups=groups, margin=params.margin, schema=train.schema)


def no_test_data() -> Dataset | None:
    """Stands in for the stage that would read it."""
    return None


def no_baseline() -> Baseline | None:
    """A verdict on the queries that chose the features would flatter them."""
    return None


def _groups(schema: Schema, named: Groups) -> Groups:
    """In the order of their first features."""
    names, group_of = Names(schema.names, "the set of features"), dict[str, str]()
    for group, patterns in named.items():
        if not patterns:
            raise UserError(f"ablate.groups: {quoted(group)} is empty. Name its features.")
        for feature in (
            f for pattern in patterns for f in names.matching(pattern, "ablate.groups")
        ):
            if group_of.setdefault(feature, group) != group:
                raise UserError(
                    f"ablate.groups: {quoted(feature)} is in both {quoted(group_of[feature])} and "
                    f"{quoted(group)}. Keep it in one."
                )
    for name in sorted(named.keys() & schema.names - group_of.keys()):
        raise UserError(f"ablate.groups: {quoted(name)} is also a feature. Rename the group.")
    groups: dict[str, list[str]] = {}
    for feature in schema.names:
        groups.setdefault(group_of.get(feature, feature), []).append(feature)
    if not 2 <= len(groups) <= _MOST_GROUPS:
        raise UserError(
            f"An ablation needs from 2 to {_MOST_GROUPS:,} features or groups, and this data has "
            f"{len(groups):,}. Change ablate.groups."
        )
    return {name: tuple(features) for name, features in groups.items()}


def _with_documents(data: Dataset) -> Dataset:
    """Searches that show the same documents are one unit, as in a verdict."""
    queries = data.targets.queries
    if queries is None or (hashes := document_hashes(data.targets)) is None:
        return data
    queries = replace(queries, units=(queries.units or {}) | {DOCUMENTS: hashes})
    return replace(data, targets=replace(data.targets, queries=queries))
