"""A model as one JSON file. Each field of the nodes is a list over the whole forest."""

import json
import os
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from stages.core.errors import UserError
from stages.core.types import NODE, Forest, Model
from stages.model.digest import model_digest
from stages.model.foreign import GivenCategories
from stages.model.forest import check_model
from stages.model.lightgbm import is_lightgbm, read_lightgbm
from stages.model.plain import from_numbers, numbers_as_json, plain_fields, to_plain
from stages.model.xgboost import from_xgboost, is_xgboost
from stages.model.xgboost.ubjson import is_ubjson, parse_ubjson

FORMAT = "rankline-model"
VERSION = 2
"""2 adds relative features. A model without any is written as 1, which every release reads."""
RUN_MODEL = "model.json"
_MODEL_SUFFIXES = (".json", ".ubj", ".model", ".bin", ".lgb", ".xgb", ".pkl", ".joblib")
_FOREST_ARRAYS = {"node_starts": "int64", "categories": "uint32", "category_starts": "int64"}
_NODE_FIELDS = NODE.names or ()


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Writes the model as JSON. `path` is replaced only once the whole file is written."""
    forest, left_out = model.forest, ("forest", *([] if model.relative else ["relative"]))
    document = {
        "format": FORMAT,
        "version": VERSION if model.relative else 1,
        "model_digest": model_digest(model),
        **{name: to_plain(value) for name, value in vars(model).items() if name not in left_out},
    }
    arrays = numbers_as_json({name: getattr(forest, name) for name in _FOREST_ARRAYS})
    nodes = numbers_as_json({name: forest.nodes[name] for name in _NODE_FIELDS})
    head = json.dumps(document, allow_nan=False, separators=(",", ":"))
    parts = head[:-1].encode(), b',"forest":', arrays[:-1], b',"nodes":', nodes, b"}}\n"
    path = Path(path).expanduser()
    partial = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        try:
            with partial.open("wb") as stream:
                stream.writelines(parts)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Choose another path.") from error


def read_model(path: str | os.PathLike[str], categories: GivenCategories | None = None) -> Model:
    """The model of a run's folder, or of a model file: ours, XGBoost's or LightGBM's.

    A file is told by its content. `categories` gives the names that another library's leaves out.
    """
    path = Path(path).expanduser()
    if is_lightgbm(path):
        return read_lightgbm(path, categories)
    if not path.is_dir():
        document = read_document(path)
        is_dump = isinstance(document, list) or (type(document) is dict and "tree_info" in document)
        if is_xgboost(document) or is_dump:
            return from_xgboost(document, str(path), categories)
        return _model(document, path)
    if not (path / RUN_MODEL).exists():
        raise UserError(f"{path} holds no {RUN_MODEL}. Give the folder of a finished training run.")
    return load_model(path / RUN_MODEL)


def is_model_file(path: Path) -> bool:
    """Whether a file is meant as a model, though it may not be one that can be read."""
    if (suffix := path.suffix.lower()) in _MODEL_SUFFIXES or is_lightgbm(path):
        return True
    with path.open("rb") as stream:
        return stream.read(1) == b"{" and suffix not in (".jsonl", ".ndjson")


def load_model(path: str | os.PathLike[str]) -> Model:
    """The model in a file that `save_model` wrote."""
    return _model(read_document(path), path)


def read_document(path: str | os.PathLike[str]) -> Any:
    """The content of a JSON file, or of XGBoost's binary JSON."""
    try:
        content = Path(path).read_bytes()
        return parse_ubjson(content) if is_ubjson(content) else json.loads(content)
    except OSError as error:
        raise UserError(f"Cannot read the model {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        if is_ubjson(content):
            raise UserError(f"{path} is damaged: {error}. Save it again from XGBoost.") from error
        if content.startswith(b"\x80"):
            fault = "is a pickle, which could run any code"
        elif content.startswith(b"binf") or b"gbtree" in content[:256]:
            fault = "is in XGBoost's old binary format"
        else:
            fault = f"is not JSON ({error})"
        raise UserError(
            f"{path} {fault}. Give a whole model file: Rankline's, or one from XGBoost's "
            "save_model('model.json') or LightGBM's save_model('model.txt')."
        ) from error


def _model(document: Any, path: str | os.PathLike[str]) -> Model:
    """The model in one of our own documents, checked for bounds and against its digest."""
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise UserError(f"{path} is not a Rankline model. Give the model file of a run.")
    if (version := document.pop("version", None)) not in range(1, VERSION + 1):
        raise UserError(
            f"{path} has format version {version}, and this release reads up to {VERSION}. "
            "Upgrade Rankline."
        )
    try:
        digest = document.pop("model_digest")
        forest = _forest(document.pop("forest"))
        model = Model(forest, **plain_fields(document, Model, "model"))
        check_model(model)
        if model_digest(model) != digest:
            raise ValueError("its contents do not match its model_digest")
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is damaged: {fault}. Restore it, or train again.") from error
    return model


def _forest(stored: Any) -> Forest:
    def column(source: Any, name: str, dtype: Any) -> np.ndarray:
        array = from_numbers(source[name], np.dtype(dtype), name)
        if array.ndim != 1:
            raise ValueError(f"{name} is not a flat list")
        return array

    nodes = np.zeros(len(stored["nodes"]["feature"]), NODE)
    for name in _NODE_FIELDS:
        values = column(stored["nodes"], name, NODE[name])
        if len(values) != len(nodes):
            raise ValueError(f"it has {len(nodes)} nodes, and {len(values)} of {name}")
        nodes[name] = values
    return Forest(nodes, **{name: column(stored, name, t) for name, t in _FOREST_ARRAYS.items()})
