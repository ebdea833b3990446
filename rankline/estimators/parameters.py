"""The estimators' parameters, and the stages' settings that they stand for."""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from rankline.estimators.functions import name_of
from stages.core.errors import UserError
from stages.core.names import suggestion
from stages.core.params import build_params, converted
from stages.cuts import CutParams
from stages.evaluation import EvaluationParams
from stages.growth import TreeParams
from stages.model.loaded.left_out import ONLY_VALUES
from stages.objective import OBJECTIVES, ObjectiveParams
from stages.sampling import SamplingParams
from stages.target_statistics import TargetStatisticsParams
from stages.training import Settings

SECTIONS: dict[str, Any] = {
    "cuts": CutParams,
    "objective": ObjectiveParams,
    "sampling": SamplingParams,
    "tree": TreeParams,
    "evaluation": EvaluationParams,
    "target_statistics": TargetStatisticsParams,
}
_ALIASES = {
    "gamma": "min_split_loss",
    "objective": "name",
    "objective_arguments": "arguments",
    "eval_metric": "metrics",
    "target_statistics": "enabled",
    "target_min_categories": "min_categories",
    "target_smoothing": "smoothing",
}


@dataclass(kw_only=True, repr=False, eq=False)
class Parameters:
    """None takes the default of the config key of the same name; docs/python.md lists the rest."""

    n_estimators: int = 100
    objective: str | Callable[..., Any] = "reg:squarederror"
    objective_arguments: Mapping[str, Any] | None = None
    base_score: float | None = None
    scale_pos_weight: float | None = None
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
    extra_trees: bool | None = None
    cat_smooth: float | None = None
    cat_l2: float | None = None
    min_cat_rows: float | None = None
    precision: str | None = None
    subsample: float | None = None
    sampling_method: str | None = None
    colsample_bytree: float | None = None
    colsample_bylevel: float | None = None
    colsample_bynode: float | None = None
    feature_weights: Sequence[float] | None = None
    target_statistics: bool | None = None
    target_min_categories: int | None = None
    target_smoothing: float | None = None
    eval_metric: str | Callable[..., float] | Sequence[str | Callable[..., float]] | None = None
    early_stopping_rounds: int | None = None
    callbacks: Sequence[Any] | None = None
    random_state: int | np.random.RandomState | np.random.Generator | None = None
    device: str = "auto"
    n_jobs: int | None = None
    tree_method: str | None = None
    missing: float | None = np.nan
    absent: str = "zero"
    enable_categorical: bool = True
    feature_types: Sequence[str] | None = None
    importance_type: str = "gain"
    # These are here so that XGBoost's get_params() can be passed as it is.
    booster: str | None = None
    num_parallel_tree: int | None = None
    multi_strategy: str | None = None
    verbosity: int | None = None
    validate_parameters: bool | None = None


def metric_functions(eval_metric: Any) -> list[Callable[..., float]]:
    given = eval_metric if isinstance(eval_metric, list | tuple) else [eval_metric]
    functions = [each for each in given if callable(each)]
    if len({*map(name_of, functions)}) < len(functions):
        raise UserError("eval_metric has two functions of one name. Give each its own __name__.")
    return functions


def settings_from(parameters: Mapping[str, Any], names: Sequence[str]) -> Settings:
    """`names` are the features', by which constraints may be given."""
    given = {
        _ALIASES.get(key, key): _plain(value)
        for key, value in parameters.items()
        if value is not None
    }
    for key, (values, remedy) in ONLY_VALUES.items():
        if given.get(key, values[0]) not in values:
            raise UserError(f"{key} must be {values[0]}, not {given[key]!r}. {remedy}")
    if metrics := given.get("metrics"):
        listed = [metrics] if isinstance(metrics, str) or callable(metrics) else metrics
        # XGBoost stops on the last metric, and the stages on the first.
        given["metrics"] = _last_first(listed)
    for key in {"monotone_constraints", "interaction_constraints"} & given.keys():
        given[key] = _by_position(key, given[key], names)
    sections = {}
    for section, kind in SECTIONS.items():
        own = {field.name: given[field.name] for field in fields(kind) if field.name in given}
        if kind is ObjectiveParams and not _limits_steps(own.get("name")):
            own.pop("max_delta_step", None)
        sections[section] = build_params(kind, own, {}, section)
    if "enabled" not in given and not sections["target_statistics"].enabled:
        for key in "target_min_categories", "target_smoothing":
            if _ALIASES[key] in given:
                raise UserError(f"{key} has no effect alone. Set target_statistics=True.")
    rounds = converted("n_estimators", given.get("n_estimators", Settings.rounds), int)
    if rounds < 1:
        raise UserError(f"n_estimators must be at least 1, not {rounds}.")
    patience = converted("early_stopping_rounds", given.get("early_stopping_rounds"), int | None)
    seed = _seed(given.get("random_state", Settings.seed))
    return Settings(rounds, seed, **sections, early_stopping_rounds=patience)


def _limits_steps(objective: Any) -> bool:
    """Whether `max_delta_step` is the objective's setting as well as the trees'."""
    return objective in OBJECTIVES and "max_delta_step" in OBJECTIVES[objective].defaults


def _last_first(metrics: Any) -> Any:
    """Without functions, which the estimator calls itself."""
    if not isinstance(metrics, list):
        return metrics
    named = [metric for metric in metrics if not callable(metric)]
    return [*named[-1:], *named[:-1]]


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
