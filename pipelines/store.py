"""Writes values and files so that a reader sees all or nothing. Nothing is pickled.

A stored value is a folder: `value.json` holds the structure, and numbered `.npy` files the arrays.
"""

import dataclasses
import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from pipelines.content import digest, encode
from pipelines.errors import UserError
from pipelines.hints import alternatives, spelled
from pipelines.stage import Device

FORMAT_VERSION = 1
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


def write_json(path: Path, content: Any) -> None:
    with staged(path) as draft:
        draft.write_text(json.dumps(content, indent=2, default=str) + "\n", encoding="utf-8")


def save_value(value: Any, folder: Path, device: Device | None = None) -> None:
    """Raises OSError if `folder` already holds something."""
    with staged(folder) as draft:
        draft.mkdir()
        numbers = count()

        def save_array(array: np.ndarray) -> str:
            name = str(next(numbers))
            np.save(draft / f"{name}.npy", array, allow_pickle=False)
            return name

        index = {
            "version": FORMAT_VERSION,
            "digest": digest(value, device),
            "value": encode(value, device, save_array),
        }
        (draft / _INDEX).write_text(json.dumps(index), encoding="utf-8")


def load_value(folder: Path, hint: Any, device: Device | None = None) -> Any:
    """The value of type `hint` in `folder`, checked against its digest.

    Only classes that `hint` leads to are built, so a stored value cannot make us import anything.
    Arrays go to `device`, except those annotated `np.ndarray`.
    """

    def decode(part: Any, hint: Any) -> Any:
        members = alternatives(hint)
        match part:
            case list():
                return [decode(item, _items(members, 1)[0]) for item in part]
            case {"tuple": items}:
                return tuple(map(decode, items, _items(members, len(items))))
            case {"dict": pairs}:
                return {decode(k, Any): decode(v, _items(members, 2)[1]) for k, v in pairs}
            case {"float": text}:
                return float(text)
            case {"path": text}:
                return Path(text)
            case {"array": name}:
                array = np.load(folder / f"{int(name)}.npy", allow_pickle=False)
                return array if device is None or np.ndarray in members else device.to_device(array)
            case {"class": name, "fields": fields}:
                for kind in members:
                    if dataclasses.is_dataclass(kind) and spelled(kind) == name:
                        hints = get_type_hints(kind)
                        return kind(**{k: decode(v, hints[k]) for k, v in fields.items()})  # type: ignore[operator]
                raise ValueError(f"it holds {name}, not {spelled(hint)}")
        return part

    try:
        index = json.loads((folder / _INDEX).read_text(encoding="utf-8"))
        if index["version"] != FORMAT_VERSION:
            raise ValueError(f"its format is version {index['version']}; upgrade Rankline")
        value = decode(index["value"], hint)
        if digest(value, device) != index["digest"]:
            raise ValueError("its content has changed since it was written")
    except (OSError, ValueError, LookupError, TypeError, EOFError) as error:
        raise UserError(f"Cannot read the value stored in {folder}: {error}.") from error
    return value


def _items(members: tuple[Any, ...], length: int) -> tuple[Any, ...]:
    """The hints of a container's first `length` items, or of a dict's key and value."""
    items = next((get_args(member) for member in members if get_origin(member)), ()) or (Any,)
    return items if len(items) == length and ... not in items else (items[0],) * length
