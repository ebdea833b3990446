"""Writes values and files so that a reader sees all or nothing. Nothing is pickled.

A stored value is a folder: `value.json` holds the structure, and numbered `.npy` files the arrays.
"""

import io
import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from stages.core.content import (
    decode,
    digest,
    encode,
    is_text,
    on_host,
    text_as_bytes,
    text_from_bytes,
)
from stages.core.errors import UserError
from stages.core.hints import alternatives
from stages.core.stage import Array, Device

FORMAT_VERSION = 1
_TEXT = " text"
_INDEX = "value.json"


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A temporary name for a file or folder, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:12]}-{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def write_json(path: Path, content: Any, indent: int | None = 2) -> None:
    """Indenting takes ten times as long."""
    with staged(path) as draft:
        draft.write_text(json.dumps(content, indent=indent, default=str) + "\n", encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {path}: {error}.") from error
    if not isinstance(content, dict):
        raise UserError(f"Cannot read {path}: it does not hold a JSON object.")
    return content


def save_value(value: Any, folder: Path, device: Device | None = None) -> None:
    """Raises OSError if `folder` already holds something."""
    with staged(folder) as draft:
        draft.mkdir()
        numbers = count()

        def save_array(array: Array) -> str:
            name = str(next(numbers))
            stored = text_as_bytes(array) if is_text(array) else on_host(array, device)
            # NumPy's own writing to a file fails on a full disk without saying why.
            np.save(content := io.BytesIO(), stored, allow_pickle=False)
            (draft / f"{name}.npy").write_bytes(content.getbuffer())
            return f"{name}{_TEXT}" if is_text(array) else name

        index = {
            "version": FORMAT_VERSION,
            "digest": digest(value, device),
            "value": encode(value, device, save_array),
        }
        (draft / _INDEX).write_text(json.dumps(index), encoding="utf-8")


def load_value(folder: Path, hint: Any, device: Device | None = None) -> Any:
    """The value of type `hint` in `folder`, checked against its digest.

    Arrays go to `device`, except those annotated `np.ndarray`.
    """

    def read_array(name: str, hint: Any) -> Array:
        array = np.load(folder / f"{int(name.removesuffix(_TEXT))}.npy", allow_pickle=False)
        if name.endswith(_TEXT):
            return text_from_bytes(array)
        if device is None or np.ndarray in alternatives(hint):
            return array
        return device.to_device(array)

    try:
        index = json.loads((folder / _INDEX).read_text(encoding="utf-8"))
        if index["version"] != FORMAT_VERSION:
            raise ValueError(f"its format is version {index['version']}; upgrade Rankline")
        value = decode(index["value"], hint, read_array)
        if digest(value, device) != index["digest"]:
            raise ValueError("its content has changed since it was written")
    except (OSError, ValueError, LookupError, TypeError, EOFError) as error:
        raise UserError(f"Cannot read the value stored in {folder}: {error}.") from error
    return value
