"""The two sides of a comparison, each a run or a model file."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipelines.errors import UserError
from pipelines.stage import RunFolder
from pipelines.store import load_value
from stages.model import read_model
from stages.types import Evaluation, Model

# By split, the node that read its data.
SPLITS = {"test": "test", "valid": "valid", "held_out": "train", "train": "train"}


@dataclass(frozen=True)
class ContenderParams:
    model: RunFolder
    baseline: RunFolder


@dataclass(frozen=True)
class Measured:
    evaluation: Evaluation
    features_digest: str
    """Of the whole split, where the evaluation's own covers only what it is judged by."""


@dataclass(frozen=True)
class Contender:
    name: str
    model: Model | None
    """None for a cross-validation."""
    settings: dict[str, Any]
    """The config of a run that trained, by dotted key."""
    splits: dict[str, Measured]


@dataclass(frozen=True)
class Contenders:
    model: Contender
    baseline: Contender


def read_contenders(params: ContenderParams) -> Contenders:
    return Contenders(_contender(params.model), _contender(params.baseline))


def _contender(path: Path) -> Contender:
    if not path.is_dir():
        return Contender(path.name, read_model(path), {}, {})
    try:
        config, manifest = (
            json.loads((path / name).read_bytes()) for name in ("config.json", "manifest.json")
        )
        name = str(manifest["run_id"])
        splits = {
            split: Measured(
                load_value(path / "evaluation" / split, Evaluation),
                manifest["stages"][node]["digest"],
            )
            for split, node in SPLITS.items()
            if (path / "evaluation" / split).is_dir()
        }
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UserError(f"{path} is not the folder of a finished run: {error}.") from error
    model = read_model(path) if "held_out" not in splits else None
    return Contender(name, model, dict(_flattened(config)) if splits else {}, splits)


def _flattened(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
