"""What a value holds: its structure as JSON, its arrays, and a digest of both.

A value is a tree of dataclasses, tuples, lists and dicts whose leaves are arrays and scalars.
"""

import dataclasses
import hashlib
import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pipelines.errors import UserError
from pipelines.stage import Device

_CHUNK_ITEMS = 1 << 20


def digest(value: Any, device: Device | None = None) -> str:
    """SHA-256 of the content, wherever its arrays lie.

    A dataclass field declared with `compare=False`, such as a file name, does not count.
    """
    structure = encode(value, device, _array_digest, compared_only=True)
    return hashlib.sha256(json.dumps(structure).encode()).hexdigest()


def encode(
    value: Any,
    device: Device | None,
    name_array: Callable[[np.ndarray], str],
    compared_only: bool = False,
) -> Any:
    """`value` as JSON, with each array replaced by the name that `name_array` gives it."""

    def walk(part: Any) -> Any:
        if isinstance(part, np.generic):
            part = part.item()
        if isinstance(part, float) and not math.isfinite(part):
            return {"float": repr(part)}
        if part is None or isinstance(part, bool | int | float | str):
            return part
        if isinstance(part, Path):
            return {"path": str(part)}
        if isinstance(part, np.ndarray):
            return {"array": name_array(_without_objects(part))}
        if device is not None and device.is_array(part):
            return {"array": name_array(device.to_host(part))}
        if isinstance(part, list):
            return [walk(item) for item in part]
        if isinstance(part, tuple):
            return {"tuple": [walk(item) for item in part]}
        if isinstance(part, Mapping):
            return {"dict": [[walk(key), walk(item)] for key, item in part.items()]}
        if dataclasses.is_dataclass(part):
            # Leaving out unset fields lets a class gain optional ones without changing digests.
            fields = {
                field.name: walk(getattr(part, field.name))
                for field in dataclasses.fields(part)
                if field.init and (field.compare or not compared_only)
                if not (field.default is None and getattr(part, field.name) is None)
            }
            return {"class": type(part).__name__, "fields": fields}
        raise _unrecordable(type(part).__name__)

    return walk(value)


def _without_objects(array: np.ndarray) -> np.ndarray:
    if not array.dtype.hasobject:
        return array
    items = array.ravel().tolist()
    if not all(isinstance(item, str) for item in items):
        raise _unrecordable("array of objects")
    return np.array(items, str).reshape(array.shape)


def _unrecordable(kind: str) -> UserError:
    return UserError(
        f"A stage gave a value of type {kind}, which cannot be recorded. Return arrays, numbers "
        "and text, in dataclasses, tuples, lists or dicts."
    )


def _array_digest(array: np.ndarray) -> str:
    hasher = hashlib.sha256(repr(array.shape).encode())

    def add(column: np.ndarray) -> None:
        # Field by field, because the padding between a record's fields is arbitrary.
        if column.dtype.names:
            for name in column.dtype.names:
                hasher.update(name.encode())
                add(column[name])
            return
        hasher.update(column.dtype.str.encode())
        flat = np.ascontiguousarray(column).reshape(-1)
        for start in range(0, flat.size, _CHUNK_ITEMS):
            chunk = flat[start : start + _CHUNK_ITEMS]
            # Devices disagree on the bits of the NaNs they produce.
            if chunk.dtype.kind == "f" and (missing := np.isnan(chunk)).any():
                chunk = np.where(missing, chunk.dtype.type("nan"), chunk)
            hasher.update(chunk.view(np.uint8).data)

    add(array)
    return hasher.hexdigest()
