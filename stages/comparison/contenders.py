"""The two sides of a comparison, each a run or a model file."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pipelines.content import json_digest
from pipelines.errors import UserError
from pipelines.names import flattened
from pipelines.stage import RunFolder
from pipelines.store import load_value
from stages.model import read_model
from stages.types import Evaluation, Model

# By split, the node that read its data.
SPLITS = {"test": "test", "valid": "valid", "held_out": "train", "train": "train"}
_OUR_CODE = ("pipelines/", "stages/")
_CHOOSING_DATA = ("train", "valid", "test", "dir", "valid_fraction", "test_fraction", "split_seed")
_WILDCARD_OR_SUFFIX = re.compile(r"[*?\[]|\.\w+$")


@dataclass(frozen=True)
class ContenderParams:
    model: RunFolder
    baseline: RunFolder


@dataclass(frozen=True)
class Measured:
    evaluation: Evaluation
    features_digest: str
    """Of the whole split, where the evaluation's own covers only what it is judged by."""
    reading_digest: str | None
    """Of the files and how they were read. It is the same whether or not they were held whole."""


@dataclass(frozen=True)
class Contender:
    name: str
    model: Model | None
    """None for a cross-validation."""
    settings: dict[str, Any]
    """The config of a run that trained, by dotted key."""
    splits: dict[str, Measured]
    own_code: dict[str, str] = field(default_factory=dict)
    """The digests of the source files that are not Rankline's."""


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
                _reading_digest(node, manifest, config),
            )
            for split, node in SPLITS.items()
            if (path / "evaluation" / split).is_dir()
        }
        code = manifest["code"].get("files", {})
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UserError(f"{path} is not the folder of a finished run: {error}.") from error
    model = read_model(path) if "held_out" not in splits else None
    own_code = {file: digest for file, digest in code.items() if not file.startswith(_OUR_CODE)}
    return Contender(name, model, flattened(config) if splits else {}, splits, own_code)


def _reading_digest(node: str, manifest: dict[str, Any], config: dict[str, Any]) -> str | None:
    """None where the files alone do not decide the features."""
    files, stage = manifest.get("inputs", {}).get(node), manifest["graph"][node]["stage"]
    if not files or not str(stage).startswith("stages."):
        return None
    settings = {key: value for key, value in config["data"].items() if key != "batch_rows"}
    if node != "train" and (own := _files_at(settings.get(node), files)):
        # Other training data may number the categories differently, and this is the same data.
        files, settings = own, settings | dict.fromkeys(_CHOOSING_DATA)
    return json_digest([files, settings, config.get("init_model")])


def _files_at(location: str | None, files: dict[str, str]) -> dict[str, str]:
    """By name alone, as they may be gone. Taking in too many at worst refuses a comparison."""
    if location is None:
        return {}
    start = _WILDCARD_OR_SUFFIX.split(str(Path(location)))[0]
    return {path: digest for path, digest in files.items() if path.startswith(start)}
