"""The estimators' parameters, and the stages' settings that they stand for."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from pipelines.errors import UserError
from pipelines.names import suggestion
from pipelines.params import build_params, converted
from stages.cuts import CutParams
from stages.evaluation import EvaluationParams
from stages.growth import TreeParams
from stages.objective import ObjectiveParams
from stages.sampling import SamplingParams
from stages.training import Settings

SECTIONS: dict[str, Any] = {
    "cuts": CutParams,
    "objective": ObjectiveParams,
    "sampling": SamplingParams,
    "tree": TreeParams,
    "evaluation": EvaluationParams,
}
_ALIASES = {
    "gamma": "min_split_loss",
    "objective": "name",
    "objective_arguments": "arguments",
    "eval_metric": "metrics",
}


@dataclass(kw_only=True, repr=False, eq=False)
class Parameters:
    """None takes the default of the config key of the same name; docs/python.md lists the rest."""

    n_estimators: int = 100
    objective: str = "reg:squarederror"
    objective_arguments: Mapping[str, Any] | None = None
    base_score: float | None = None
    learning_rate: float | None = None
    max_depth: int | None = None
    max_leaves: int | None = None
    max_bin: int | None = None
    grow_policy: str | None = None
    gamma: float | None = None
    min_child_weight: float | None = None
    max_delta_step: float | None = None
    reg_alpha: float | None = None
    reg_lambda: float | None = None
    monotone_constraints: Sequence[int] | Mapping[str, int] | str | None = None
    interaction_constraints: Sequence[Sequence[int | str]] | str | None = None
    max_cat_to_onehot: int | None = None
    max_cat_threshold: int | None = None
    precision: str | None = None
    subsample: float | None = None
    sampling_method: str | None = None
    colsample_bytree: float | None = None
    colsample_bylevel: float | None = None
    colsample_bynode: float | None = None
    feature_weights: Sequence[float] | None = None
    eval_metric: str | Sequence[str] | None = None
    early_stopping_rounds: int | None = None
    random_state: int | np.random.RandomState | np.random.Generator | None = None
    device: str = "auto"
    n_jobs: int | None = None
    tree_method: str | None = None
    missing: float | None = np.nan
    absent: str = "zero"
    enable_categorical: bool = True
    feature_types: Sequence[str] | None = None
    importance_type: str = "gain"


def settings_from(parameters: Mapping[str, Any], names: Sequence[str]) -> Settings:
    """`names` are the features', by which constraints may be given."""
    given = {
        _ALIASES.get(key, key): _plain(value)
        for key, value in parameters.items()
        if value is not None
    }
    if given.get("tree_method", "hist") not in ("auto", "hist"):
        raise UserError(f"tree_method must be hist, not {given['tree_method']!r}.")
    if metrics := given.get("metrics"):
        # XGBoost stops on the last metric, and the stages on the first.
        given["metrics"] = [metrics] if isinstance(metrics, str) else _last_first(metrics)
    for key in {"monotone_constraints", "interaction_constraints"} & given.keys():
        given[key] = _by_position(key, given[key], names)
    sections = {}
    for section, kind in SECTIONS.items():
        own = {field.name: given[field.name] for field in fields(kind) if field.name in given}
        sections[section] = build_params(kind, own, {}, section)
    rounds = converted("n_estimators", given.get("n_estimators", Settings.rounds), int)
    if rounds < 1:
        raise UserError(f"n_estimators must be at least 1, not {rounds}.")
    patience = converted("early_stopping_rounds", given.get("early_stopping_rounds"), int | None)
    seed = _seed(given.get("random_state", Settings.seed))
    return Settings(rounds, seed, **sections, early_stopping_rounds=patience)


def _last_first(metrics: Any) -> Any:
    return [*metrics[-1:], *metrics[:-1]] if isinstance(metrics, list) else metrics


def _plain(value: Any) -> Any:
    """Parameter searches hand over NumPy's scalars and arrays."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _seed(state: Any) -> int:
    if isinstance(state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(state.bytes(4), "little")
    return converted("random_state", state, int)


def _by_position(key: str, constraints: Any, names: Sequence[str]) -> Any:
    def position(feature: Any) -> Any:
        if isinstance(feature, str) and feature not in names:
            raise UserError(f"{key}: there is no feature {feature}. {suggestion(feature, names)}")
        return names.index(feature) if isinstance(feature, str) else feature

    if isinstance(constraints, str):
        try:
            constraints = _plain(ast.literal_eval(constraints))
        except (ValueError, SyntaxError):
            raise UserError(f"{key} must be a list, not {constraints!r}.") from None
    if key == "monotone_constraints" and isinstance(constraints, Mapping):
        directions = {position(str(name)): _plain(value) for name, value in constraints.items()}
        return [directions.get(feature, 0) for feature in range(len(names))]
    if not isinstance(constraints, list):
        return [constraints]
    return [list(map(position, item)) if isinstance(item, list) else item for item in constraints]
