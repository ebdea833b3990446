"""The `export.*` settings, and what each format's writer gives."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from stages.core.errors import UserError
from stages.model.trees import just_below

LEAST_NORMAL = float(np.finfo(np.float32).tiny)
"""Under this size, a value is 0 to a z-score and to min-max scaling."""


@dataclass(frozen=True)
class ExportParams:
    """docs/export.md describes each setting."""

    output: str
    format: Literal[
        "xgboost",
        "onnx",
        "elasticsearch",
        "elasticsearch_builtin",
        "opensearch",
        "solr",
        "vespa_expression",
    ] = "xgboost"
    feature_names: tuple[str, ...] | None = None
    missing_as_zero: bool = False
    name: str = "rankline"
    checked_splits: int = 300
    feature_queries: str | None = None

    def __post_init__(self) -> None:
        if self.checked_splits < 1:
            raise UserError(f"export.checked_splits must be at least 1, not {self.checked_splits}.")
        names = self.feature_names
        if names is not None and (len(set(names)) != len(names) or not all(names)):
            raise UserError("export.feature_names must all differ, and none may be empty.")
        if self.feature_queries is not None and self.format != "elasticsearch_builtin":
            raise UserError("export.feature_queries needs export.format=elasticsearch_builtin.")
        suffix = Path(self.output).suffix.lower()
        if suffix == ".onnx" and self.format != "onnx":
            raise UserError(
                f"export.format={self.format} writes text, and output={self.output} says ONNX. "
                "Set export.format=onnx, or name a .json file."
            )
        if suffix == ".expression" and self.format != "vespa_expression":
            raise UserError(f"For output={self.output}, set export.format=vespa_expression.")
        if suffix == ".ubj":
            raise UserError("XGBoost would read a .ubj output as binary. Name a .json file.")


@dataclass(frozen=True)
class Converted:
    """A model's file in a target's format, and how that target's scores relate to ours."""

    content: bytes
    notes: tuple[str, ...] = ()
    gives_margins: bool = False
    """Whether a classifier's scores are margins there, not probabilities."""
    shift: float = 0.0
    """What the target adds to every score."""
    follows_missing: bool = True
    """Whether the target sends a missing value down the model's branch for it."""
    subtracts_offsets: tuple[int, ...] = ()
    """The features whose offset the file itself subtracts."""
    converts_dates: tuple[int, ...] = ()
    """The features whose dates the file itself turns into days."""
    last_left: Callable[[np.ndarray], np.ndarray] = just_below
    """For thresholds, the largest values that go left in the target."""
    doubles: Callable[[np.ndarray], np.ndarray] | None = None
    """If the target compares doubles, the ones to check around a threshold."""
    profile: str | None = None
    """Vespa's rank profile, where the expression needs one of its own."""


def read_settings_file(key: str, file: str | Path) -> Any:
    """The JSON in the file that the setting `key` names."""
    try:
        return json.loads(Path(file).expanduser().read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"{key}={file} cannot be read as JSON: {error}.") from error
