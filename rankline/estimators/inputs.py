"""What `fit` is given: its data sets, and a model to continue."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stages.analysis.comparison.audit import read_audit
from stages.analysis.comparison.seen import SeenRows
from stages.core.errors import UserError
from stages.core.types import Model
from stages.ingest.formats.frames import as_frame
from stages.model import read_model
from stages.model.loaded import LoadedModel
from stages.model.xgboost import from_xgboost


@dataclass(frozen=True)
class Rows:
    """One data set as it was given, and what else `from_arrays` is to know of it."""

    X: Any
    y: Any
    facts: Mapping[str, Any]


def given_sets(X: Any, y: Any, eval_set: Any, **facts: tuple[Any, Any]) -> list[Rows]:
    """The training rows, then each evaluation set. A fact is a value for the one, and a list for
    the others.
    """
    pairs = [] if eval_set is None else list(eval_set)
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise UserError("eval_set must be a list of (X, y) pairs.")
    lists = {}
    for name, (first, others) in facts.items():
        if others is not None and len(others) != len(pairs):
            raise UserError(
                f"eval_set has {len(pairs)} sets, and their {name} has {len(others)} items. "
                "Give a list with one item for each set."
            )
        lists[name] = [first, *([None] * len(pairs) if others is None else others)]
    return [
        Rows(as_frame(pair[0]), pair[1], {name: values[index] for name, values in lists.items()})
        for index, pair in enumerate([(X, y), *pairs])
    ]


def model_of(given: Any, argument: str) -> Model:
    """Of an estimator, a loaded model, a file or a run; or of XGBoost's estimator or booster."""
    if isinstance(given, Model):
        return given
    if isinstance(given, str | os.PathLike):
        return read_model(given)
    if hasattr(given, "get_booster"):
        given = given.get_booster()
    if isinstance(given, LoadedModel):
        return given.model
    if hasattr(given, "save_raw"):
        return from_xgboost(json.loads(given.save_raw("json")), argument)
    raise UserError(
        f"{argument} must be a fitted estimator, a loaded model, a run or a model's path, "
        f"not {type(given).__name__}."
    )


def path_of(given: Any) -> Path | None:
    """The run or the file that `given` names, or was loaded from."""
    if isinstance(given, str | os.PathLike):
        return Path(given).expanduser()
    return given._path if isinstance(given, LoadedModel) else None


def rows_seen_by(given: Any) -> tuple[SeenRows, ...]:
    """What an estimator or a run remembers of the rows that shaped it."""
    if (path := path_of(given)) and (audit := read_audit(path)):
        return audit.seen
    return getattr(given, "seen_rows_", ())
