"""The two sides of a comparison, each a run, a model file, a score column or a file of scores."""

import hashlib
import json
import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from stages.analysis.comparison.audit import RunAudit, read_audit
from stages.core.content import json_digest
from stages.core.errors import UserError
from stages.core.names import flattened
from stages.core.stage import COLUMN, RANK, RunFolder
from stages.core.store import load_value, read_json
from stages.core.stored_config import EARLIER_DEFAULTS, read_config
from stages.core.types import Evaluation, Model
from stages.ingest import DataParams
from stages.model import read_model
from stages.model.file import is_model_file

# By split, the node that read its data.
SPLITS = {"test": "test", "valid": "valid", "held_out": "train", "train": "train"}
_OUR_CODE = ("pipelines/", "stages/")
_PLACES = ("train", "valid", "test", "dir")
_CHOOSING_DATA = (*_PLACES, "valid_fraction", "test_fraction", "split_seed")
_JSON_RUN = re.compile(
    rb'\s*{\s*("[^"]*"\s*:\s*{\s*}\s*,\s*)*"[^"]*"\s*:\s*{\s*"[^"]*"\s*:\s*[-\d]'
)
_WILDCARD_OR_SUFFIX = re.compile(r"[*?\[]|\.\w+$")


@dataclass(frozen=True)
class SideParams:
    model: RunFolder
    baseline: RunFolder


@dataclass(frozen=True)
class RecordedSplit:
    evaluation: Evaluation
    features_digest: str
    """Of the whole split, where the evaluation's own covers only what it is judged by."""
    reading_digest: str | None
    """Of the files and how they were read. It is the same whether or not they were held whole."""
    source_digest: str | None = field(default=None, compare=False)
    """The same, but equal across releases, and wherever the files lie."""


@dataclass(frozen=True)
class Side:
    name: str
    model: Model | None = None
    """None for a cross-validation, and for scores."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The config of a run that trained, by dotted key."""
    splits: dict[str, RecordedSplit] = field(default_factory=dict)
    own_code: dict[str, str] = field(default_factory=dict)
    """The digests of the source files that are not Rankline's."""
    audit: RunAudit | None = None
    column: str | None = None
    is_rank: bool = False
    """Whether the column's lowest value is best."""
    values: np.ndarray | None = None
    """A score for each row, in input order."""
    scores_digest: str | None = None
    scores_path: Path | None = field(default=None, compare=False)

    @property
    def gives_scores(self) -> bool:
        return any(each is not None for each in (self.column, self.values, self.scores_path))


@dataclass(frozen=True)
class Sides:
    model: Side
    baseline: Side


def read_sides(params: SideParams) -> Sides:
    return Sides(side_at(params.model), side_at(params.baseline))


def side_at(path: Path) -> Side:
    if (name := str(path)).startswith((COLUMN, RANK)):
        return Side(name, column=name.partition(":")[2], is_rank=name.startswith(RANK))
    if path.is_dir():
        return _run_at(path)
    if is_model_file(path) and not _is_json_run(path):
        return Side(path.name, read_model(path), audit=read_audit(path))
    with path.open("rb") as stream:
        content = hashlib.file_digest(stream, "sha256").hexdigest()
    return Side(path.name, scores_digest=content, scores_path=path)


def _is_json_run(path: Path) -> bool:
    """Whether it begins as {query: {document: score}} does, which no model's file does."""
    with path.open("rb") as stream:
        return bool(_JSON_RUN.match(stream.read(4096)))


def _run_at(path: Path) -> Side:
    try:
        config, manifest = read_config(path), read_json(path / "manifest.json")
        name = str(manifest["run_id"])
        splits = {
            split: RecordedSplit(
                load_value(path / "evaluation" / split, Evaluation),
                manifest["stages"][node]["digest"],
                *_reading_digests(node, manifest, config),
            )
            for split, node in SPLITS.items()
            if (path / "evaluation" / split).is_dir()
        }
        code = manifest["code"].get("files", {})
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UserError(f"{path} is not the folder of a finished run: {error}.") from error
    model = read_model(path) if "held_out" not in splits else None
    own_code = {file: digest for file, digest in code.items() if not file.startswith(_OUR_CODE)}
    settings = flattened(config) if splits else {}
    swept_on = None
    if "parent" in manifest:
        swept_on = (settings.get("sweep.metric") or "").partition(".")[0]
        swept_on = swept_on or ("valid" if "valid" in splits else "test")
    return Side(name, model, settings, splits, own_code, read_audit(path, swept_on))


def _reading_digests(
    node: str, manifest: dict[str, Any], config: dict[str, Any]
) -> tuple[str | None, str | None]:
    """None where the files alone do not decide the features."""
    files, stage = manifest.get("inputs", {}).get(node), manifest["graph"][node]["stage"]
    if not files or not str(stage).startswith("stages."):
        return None, None
    settings = {k: v for k, v in config["data"].items() if k not in ("batch_rows", "split_by")}
    if node != "train" and (own := _files_at(settings.get(node), files)):
        # Other training data may number the categories differently, and this is the same data.
        files, settings = own, settings | dict.fromkeys(_CHOOSING_DATA)
    usual = json.loads(json.dumps({f.name: f.default for f in fields(DataParams)}, default=str))
    chosen = {
        key: value
        for key, value in sorted(settings.items())
        if value not in (None, usual.get(key), EARLIER_DEFAULTS.get(f"data.{key}"))
        if key not in _PLACES
    }
    parts = [[*_files_at(settings.get(key), files).values()] for key in _PLACES]
    return (
        json_digest([files, settings, config.get("init_model")]),
        json_digest([[*files.values()], parts, chosen, config.get("init_model")]),
    )


def _files_at(location: str | None, files: dict[str, str]) -> dict[str, str]:
    """By name alone, as they may be gone. Taking in too many at worst refuses a comparison."""
    if location is None:
        return {}
    start = _WILDCARD_OR_SUFFIX.split(str(Path(location)))[0]
    return {path: digest for path, digest in files.items() if path.startswith(start)}
