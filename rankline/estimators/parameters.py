"""The estimators' parameters, and the stages' settings that they stand for."""

import ast
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, TypeVar

import numpy as np

from rankline.estimators.functions import name_of
from stages.core.errors import UserError
from stages.core.names import suggestion
from stages.core.params import build_params, converted
from stages.cuts import CutParams
from stages.evaluation import EvaluationParams
from stages.growth import TreeParams
from stages.model.loaded.xgboost_only import ONLY_VALUES
from stages.objective import OBJECTIVES, ObjectiveParams
from stages.relative import RelativeParams
from stages.sampling import SamplingParams
from stages.target_statistics import TargetStatisticsParams
from stages.training import Settings

T = TypeVar("T")

SECTIONS: dict[str, Any] = {
    "cuts": CutParams,
    "objective": ObjectiveParams,
    "sampling": SamplingParams,
    "tree": TreeParams,
    "evaluation": EvaluationParams,
    "target_statistics": TargetStatisticsParams,
}
_STATISTICS = {
    f"target_{key}": key for key in ("min_categories", "smoothing", "within_queries", "folds")
}
_ALIASES = {
    "gamma": "min_split_loss",
    "objective": "name",
    "objective_arguments": "arguments",
    "eval_metric": "metrics",
    "target_statistics": "enabled",
} | _STATISTICS
_RELATIVE = {"relative": "enabled"} | {
    f"relative_{key}": key for key in ("forms", "features", "max_features")
}


@dataclass(kw_only=True, repr=False, eq=False)
class Parameters:
    """Every estimator takes these too, by keyword. None stands for the default.

    Args:
        n_estimators: The number of rounds. A continued fit adds this many.
        learning_rate: Multiplies each leaf. Default: 0.3.
        max_depth: 0 is no limit, and needs `lossguide` with `max_leaves`. Default: 6.
        max_leaves: The most leaves in a tree. Default: 0, which is no limit.
        grow_policy: `depthwise`, the default; or `lossguide`, which splits the best leaf first, or
            `symmetric`, which gives a level one split.
        max_bin: The most bins a feature, from 2 to 65,536. Default: 256.
        gamma: The least gain of a split. Default: 0.
        min_child_weight: The least sum of hessians in a child. Default: 1.
        max_delta_step: Clips a leaf before the learning rate. Default: 0, which does not.
        reg_alpha, reg_lambda: L1 and L2 penalties on leaves. Default: 0 and 1.
        extra_trees: Whether a node tries one random threshold for each feature. Default: False.
        monotone_constraints: 1, 0 or -1 for each feature in turn, or a dict by feature name.
        interaction_constraints: Groups of features that may share a path, by place or name.
        precision: `narrow` sums gradients in 15 bits, and `wide` in 30. Default: `auto`.
        subsample: The share of rows that each tree learns from. Default: 1.
        sampling_method: `uniform`, the default; or `gradient_based` or `query`, which need
            `subsample`.
        colsample_bytree, colsample_bylevel, colsample_bynode: The share of features for a tree, of
            those for a level, and of those for a node. Default: 1.
        feature_weights: A weight for each feature in those draws. It needs a `colsample_*`.
        enable_categorical: False refuses categorical features.
        feature_types: For each column of an array, `"c"` if it holds category codes, or `"q"`.
        max_cat_to_onehot: A feature with fewer categories splits off one at a time. Default: 4.
        max_cat_threshold: Otherwise, fewer than this many go to the smaller side. Default: 64.
        cat_smooth: Added to a category's hessian when categories are put in order. Default: 0.
        cat_l2: Added to `reg_lambda` for a split on a set of categories. Default: 0.
        min_cat_rows: A rarer category goes where missing values go. Default: ten times
            `cat_smooth`.
        target_statistics: Whether columns of ids are split by their mean label. Default: False.
        target_min_categories: The fewest categories that such a column has. Default: 32.
        target_smoothing: How many rows of an average label each id starts with. Default: 10.
        target_within_queries: Whether a ranker's labels count from their query's mean, and not
            from the data's. Default: True.
        target_folds: In a column of 256 ids or more, a row sees the labels of the other folds.
            Default: those of earlier queries.
        missing: A number that marks a missing value, as NaN does. The model stores it.
        absent: What an entry left out of a sparse matrix is: `zero`, or XGBoost's `missing`.
        base_score: The prediction before any tree. Default: estimated from the labels.
        scale_pos_weight: Multiplies the weight of rows labelled 1 under a logistic loss. Default:
            1.
        rescale: Whether rankers and Pseudo-Huber adapt to the size of the labels and weights. False
            gives XGBoost's gradients. Default: True.
        objective_arguments: The keyword arguments of an objective that is named by its dotted path.
        eval_metric: A metric's name, a function of `(y_true, predictions)`, or a list of them.
            Default: the objective's own.
        early_stopping_rounds: Stops after so many rounds in which the last metric has not improved
            on the last of `eval_set`. Default: off.
        callbacks: A list of `rankline.callback.TrainingCallback` objects, or of XGBoost's.
        random_state: The seed, or a NumPy generator to draw it from. Default: 0.
        device: `auto`, `cpu` or `cuda`. The model is the same on each.
        n_jobs: The number of CPU threads. Default: every core.
        importance_type: For `feature_importances_`: `gain`, `weight`, `cover`, `total_gain` or
            `total_cover`.
        tree_method, booster, num_parallel_tree, multi_strategy: Only `hist`, `gbtree`, 1 and
            `one_output_per_tree` exist.
        verbosity, validate_parameters: No effect. They let XGBoost's `get_params()` be passed.

    Attributes:
        n_features_in_: The number of features, once fitted.
        feature_names_in_: (features,): their names, if it was fitted on a frame that has them.
        seen_rows_: Hashes of a sample of the rows that shaped the model, by which `compare` knows
            training data. A pickle keeps them, and `save_model` does not.
    """

    n_estimators: int = 100
    objective: str | Callable[..., Any] = "reg:squarederror"
    objective_arguments: Mapping[str, Any] | None = None
    base_score: float | None = None
    scale_pos_weight: float | None = None
    rescale: bool | None = None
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
    target_within_queries: bool | None = None
    target_folds: int | None = None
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


def with_shared_parameters(estimator: type[T]) -> type[T]:
    """Lets `help` show every parameter of an estimator, while each is described once."""
    estimator.__doc__ = f"{inspect.getdoc(estimator)}\n\n{inspect.getdoc(Parameters)}"
    return estimator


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
    sections["relative"] = _relative(given)
    if "enabled" not in given and not sections["target_statistics"].enabled:
        for key in _STATISTICS:
            if _ALIASES[key] in given:
                raise UserError(f"{key} has no effect alone. Set target_statistics=True.")
    rounds = converted("n_estimators", given.get("n_estimators", Settings.rounds), int)
    if rounds < 1:
        raise UserError(f"n_estimators must be at least 1, not {rounds}.")
    patience = converted("early_stopping_rounds", given.get("early_stopping_rounds"), int | None)
    seed = _seed(given.get("random_state", Settings.seed))
    return Settings(rounds, seed, **sections, early_stopping_rounds=patience)


def _relative(given: Mapping[str, Any]) -> RelativeParams:
    """Apart from the other sections, whose settings have the same names."""
    own = {key: given[name] for name, key in _RELATIVE.items() if name in given}
    for name in _RELATIVE.keys() & given.keys() if "relative" not in given else ():
        raise UserError(f"{name} has no effect alone. Set relative=True.")
    return build_params(RelativeParams, own, {}, "relative")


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
