"""The stages' messages name the command's keys. For a caller in Python, these name arguments."""

import inspect
import sys
import warnings
from collections.abc import Callable
from dataclasses import fields
from functools import cache, wraps
from typing import Any, TypeVar, cast

from stages.core.errors import Spelling, UserError, spelled
from stages.model.loaded.xgboost_only import XGBOOST_ONLY, XGBoostOnlyError

F = TypeVar("F", bound=Callable[..., Any])

_RENAMED = {
    "metrics": "eval_metric",
    "init_model": "xgb_model",
    "output": "path",
    "tree.min_split_loss": "gamma",
    "objective.name": "objective",
    "objective.arguments": "objective_arguments",
    "target_statistics.enabled": "target_statistics",
    "target_statistics.min_categories": "target_min_categories",
    "target_statistics.smoothing": "target_smoothing",
    "relative.enabled": "relative",
    "relative.forms": "relative_forms",
    "relative.features": "relative_features",
    "relative.max_features": "relative_max_features",
    "data.label": "y",
    "data.query": "qid",
    "data.weight": "sample_weight",
    "data.query_weight": "sample_weight",
    "data.position": "position",
    "data.propensity": "propensity",
    "data.base_margin": "base_margin",
    "data.missing_value": "missing",
    "data.absent": "absent",
    "data.features": "features",
}
_COMMAND_ONLY = "pipeline", "memory.device_limit"


def in_arguments(message: str, more: Spelling | None = None) -> str:
    """`more` spells the keys that only one function has arguments for."""
    return spelled(message, {**_argument_names(), **(more or {})})


def arguments_of(section: str, settings: Any) -> dict[str, str]:
    """For a dataclass of settings whose arguments are named as its fields."""
    return {f"{section}.{field.name}": field.name for field in fields(settings)}


@cache
def _argument_names() -> Spelling:
    from stages.cuts import CutParams
    from stages.evaluation import EvaluationParams
    from stages.growth import TreeParams
    from stages.ingest import DataParams
    from stages.model.export import ExportParams
    from stages.objective import ObjectiveParams
    from stages.sampling import SamplingParams

    return {
        **dict.fromkeys([*_COMMAND_ONLY, *arguments_of("data", DataParams)]),
        **arguments_of("cuts", CutParams),
        **arguments_of("evaluation", EvaluationParams),
        **arguments_of("export", ExportParams),
        **arguments_of("objective", ObjectiveParams),
        **arguments_of("sampling", SamplingParams),
        **arguments_of("tree", TreeParams),
        **_RENAMED,
    }


def speaks_of_arguments(method: F, more: Spelling | None = None) -> F:
    """Rewords the method's errors, and refuses by name the arguments that only XGBoost takes."""
    foreign = XGBOOST_ONLY.keys() - inspect.signature(method).parameters.keys()

    @wraps(method)
    def speaking(*arguments: Any, **named: Any) -> Any:
        for name in named:
            if name in foreign:
                raise XGBoostOnlyError(f"{method.__name__} takes no {name}. {XGBOOST_ONLY[name]}")
        try:
            return method(*arguments, **named)
        except UserError as error:
            error.args = (in_arguments(str(error), more),)
            raise

    return cast(F, speaking)


def speaks_of(more: Spelling) -> Callable[[F], F]:
    """`speaks_of_arguments`, for a function that spells some keys in its own way."""
    return lambda method: speaks_of_arguments(method, more)


def warn(message: str) -> None:
    """Points at the line that called Rankline."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("stages.", "rankline.")):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)
