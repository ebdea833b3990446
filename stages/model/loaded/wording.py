"""The stages' messages name the command's keys. For a caller in Python, these name arguments."""

import inspect
import re
import sys
import warnings
from collections.abc import Callable
from dataclasses import fields
from functools import cache, wraps
from typing import Any, TypeVar, cast

from stages.core.errors import UserError
from stages.model.loaded.xgboost_only import XGBOOST_ONLY, XGBoostOnlyError

F = TypeVar("F", bound=Callable[..., Any])

_RENAMED = {
    "tree.min_split_loss": "gamma",
    "objective.name": "objective",
    "objective.arguments": "objective_arguments",
    "target_statistics.enabled": "target_statistics",
    "target_statistics.min_categories": "target_min_categories",
    "target_statistics.smoothing": "target_smoothing",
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
_PHRASES = {
    r", or name it in data\.doc( if it is the document id)?": "",
    r", or list it in data\.missing if it marks a missing value": "",
    r"Add it to data\.ignore": "Leave it out of X",
    r"add it to data\.ignore": "leave it out of X",
    r"(add it to|in) data\.categorical": "give it a categorical type",
    r"Change the column, or data\.categorical": "Change the column's type",
    r"(drop columns|leave them out) with data\.ignore": r"\1",
    r"use the column as a row weight \(data\.weight\)": "give them as row_weight",
    r", or leave those rows out with data\.filter": "",
    r"(?<![\w./-])compare\.(?!json)(?=[a-z])": "",
    r"The file has": "It has",
    r"^metrics\b": "eval_metric",
    r"\b(to|in) metrics\b": r"\1 eval_metric",
    r"\binit_model\b": "xgb_model",
    r"(?<![\w.])output(?=[=:])": "path",
    r"(=|\b(?:or|to) )null\b(?! for a missing)": r"\1None",
    r"=true\b": "=True",
    r"=false\b": "=False",
}
_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)""")
_KEY = re.compile(r"(?<![\w./-])[a-z_]+\.[a-z_]+\b")
_COMMAND_ONLY = re.compile(r"\bpipeline=|(?<![\w./-])memory\.device_limit")
_HELD = "\0"


def in_arguments(message: str) -> str:
    """Advice that only the command could follow is dropped. Quoted text is the user's own."""
    quotes, names = iter(_QUOTED.findall(message)), _argument_names()
    text = _QUOTED.sub(_HELD, message.replace(_HELD, ""))
    for phrase, replacement in _PHRASES.items():
        text = re.sub(phrase, replacement, text)
    kept: list[str] = []
    for sentence in re.split(r"(?<=\.) ", text):
        keys = [names.get(key, key) for key in _KEY.findall(sentence)]
        is_useless = None in keys or _COMMAND_ONLY.search(sentence)
        sentence = _KEY.sub(lambda key: names.get(key[0]) or key[0], sentence)
        sentence = re.sub(_HELD, lambda _: next(quotes), sentence)
        kept += [] if is_useless and kept else [sentence]
    return " ".join(kept)


@cache
def _argument_names() -> dict[str, str | None]:
    """By config key, the argument that stands for it, if one does."""
    from stages.cuts import CutParams
    from stages.evaluation import EvaluationParams
    from stages.growth import TreeParams
    from stages.ingest import DataParams
    from stages.model.export import ExportParams
    from stages.objective import ObjectiveParams
    from stages.sampling import SamplingParams

    sections: dict[str, Any] = {
        "cuts": CutParams,
        "evaluation": EvaluationParams,
        "export": ExportParams,
        "objective": ObjectiveParams,
        "sampling": SamplingParams,
        "tree": TreeParams,
    }
    same = {f"{key}.{f.name}": f.name for key, kind in sections.items() for f in fields(kind)}
    return {
        **dict.fromkeys(f"data.{field.name}" for field in fields(DataParams)),
        **same,
        **_RENAMED,
    }


def speaks_of_arguments(method: F) -> F:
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
            error.args = (in_arguments(str(error)),)
            raise

    return cast(F, speaking)


def warn(message: str) -> None:
    """Points at the line that called Rankline."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("stages.", "rankline.")):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)
