"""What a value holds: its structure as JSON, its arrays, and a digest of both.

A value is a tree of dataclasses, tuples, lists and dicts whose leaves are arrays and scalars.
An object with a `content_digest()` method speaks for itself, and cannot be stored.
"""

import dataclasses
import hashlib
import json
import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_origin

import numpy as np

from stages.core.errors import UserError
from stages.core.hints import alternatives, spelled, type_hints
from stages.core.stage import Array, Device

MAY_STREAM = {"may_stream": True}
"""The metadata of a field that one machine holds whole and another streams."""

_CHUNK_ITEMS = 1 << 20
_LEAST_CHECKSUM_BYTES = 1 << 20
_LARGEST_SERIAL_BYTES = 32 << 20
_EXACT_TYPES = (type(None), bool, int, float, str, list, tuple, dict, np.ndarray)


class UnstorableError(UserError):
    """A value that has a digest, but would not be read back as it is."""


def digest(value: Any, device: Device | None = None) -> str:
    """SHA-256 of the content, wherever its arrays lie.

    A dataclass field declared with `compare=False`, such as a file name, does not count.
    """

    def name_of(array: Array) -> str:
        return array_digest(array if is_text(array) else on_host(array, device))

    return json_digest(encode(value, device, name_of, True))


def json_digest(structure: Any) -> str:
    return hashlib.sha256(json.dumps(structure).encode()).hexdigest()


def encode(
    value: Any,
    device: Device | None,
    name_array: Callable[[Array], str],
    compared_only: bool = False,
    exact: bool = False,
    outline: bool = False,
) -> Any:
    """`value` as JSON, with each array replaced by the name that `name_array` gives it.

    `exact` keeps the types of NumPy's scalars, and refuses subclasses of plain types.
    `outline` leaves out the fields that may be streamed.
    """

    def walk(part: Any) -> Any:
        if hasattr(part, "content_digest"):
            if not compared_only:
                raise UnstorableError(f"A value of type {type(part).__name__} cannot be stored.")
            return {"digest": part.content_digest()}
        if isinstance(part, np.generic):
            item = walk(part.item())
            return {"scalar": item, "type": part.dtype.str} if exact else item
        if exact and type(part) not in _EXACT_TYPES and isinstance(part, (*_EXACT_TYPES, Mapping)):
            raise UnstorableError(f"A value of type {type(part).__name__} cannot be stored.")
        if isinstance(part, float) and not math.isfinite(part):
            return {"float": repr(part)}
        if part is None or isinstance(part, bool | int | float | str):
            return part
        if isinstance(part, Path):
            return {"path": str(part)}
        if isinstance(part, np.ndarray) or (device is not None and device.is_array(part)):
            return {"array": name_array(part)}
        if isinstance(part, list):
            return [walk(item) for item in part]
        if isinstance(part, tuple):
            return {"tuple": list(part) if _is_text(part) else [walk(item) for item in part]}
        if isinstance(part, Mapping):
            return {"dict": [[walk(key), walk(item)] for key, item in part.items()]}
        if dataclasses.is_dataclass(part):
            # An unset optional field is left out, so a release without that field can read it.
            fields = {
                field.name: walk(getattr(part, field.name))
                for field in dataclasses.fields(part)
                if field.init and (field.compare or not compared_only)
                if not (field.default is None and getattr(part, field.name) is None)
                if not (outline and field.metadata == MAY_STREAM)
            }
            return {"class": type(part).__name__, "fields": fields}
        raise _unrecordable(type(part).__name__)

    return walk(value)


def _is_text(items: list[Any] | tuple[Any, ...]) -> bool:
    """A column may have millions of categories, too many to walk one by one."""
    return set(map(type, items)) == {str}


def decode(structure: Any, hint: Any, read_array: Callable[[str, Any], Array]) -> Any:
    """The value of type `hint`. `read_array` gets each array's name and annotation.

    Only classes that `hint` leads to are built, so a stored value cannot make us import anything.
    """
    match structure:
        case list():
            return [decode(item, _items(hint, 1)[0], read_array) for item in structure]
        case {"array": name}:
            return read_array(name, hint)
        case {"tuple": items} if _is_text(items):
            return tuple(items)
        case {"tuple": items}:
            pairs = zip(items, _items(hint, len(items)), strict=True)
            return tuple(decode(item, kind, read_array) for item, kind in pairs)
        case {"dict": pairs}:
            keys, values = _items(hint, 2)
            return {decode(k, keys, read_array): decode(v, values, read_array) for k, v in pairs}
        case {"float": text}:
            return float(text)
        case {"path": text}:
            return Path(text)
        case {"scalar": item, "type": code}:
            return np.array(decode(item, Any, read_array), code)[()]
        case {"class": name, "fields": fields}:
            for kind in alternatives(hint):
                if (
                    isinstance(kind, type)
                    and dataclasses.is_dataclass(kind)
                    and spelled(kind) == name
                ):
                    hints = type_hints(kind)
                    return kind(**{k: decode(v, hints[k], read_array) for k, v in fields.items()})
            raise ValueError(f"it holds {name}, not {spelled(hint)}")
    return structure


def on_host(array: Array, device: Device | None) -> np.ndarray:
    if not isinstance(array, np.ndarray):
        assert device is not None
        return device.to_host(array)
    if not array.dtype.hasobject:
        return array
    items = array.ravel().tolist()
    if not all(isinstance(item, str) for item in items):
        raise _unrecordable("array of objects")
    return np.array(items, str).reshape(array.shape)


def is_text(array: Array) -> bool:
    """Whether it holds strings of any length, which `on_host` would pad to the longest."""
    return array.dtype.kind == "T"


def text_as_bytes(array: np.ndarray) -> np.ndarray:
    return np.frombuffer(json.dumps([array.shape, array.ravel().tolist()]).encode(), np.uint8)


def text_from_bytes(array: np.ndarray) -> np.ndarray:
    shape, items = json.loads(array.tobytes())
    return np.array(items, np.dtypes.StringDType()).reshape(shape)


def array_digest(array: np.ndarray) -> str:
    hasher = hashlib.sha256(repr(array.shape).encode())
    (_add_text if is_text(array) else _add_column)(hasher, array)
    return hasher.hexdigest()


def quick_digest(array: Array, device: Device) -> str:
    """A large array's checksum, taken on the device. The same for it wherever it lies."""
    is_plain = array.dtype.kind in "iub" or array.dtype == np.float32
    if not is_plain or array.nbytes < _LEAST_CHECKSUM_BYTES or array.nbytes % 4:
        return array_digest(on_host(array, device))
    return f"{array.dtype.str}{'x'.join(map(str, array.shape))}:{device.checksum(array)}"


def _add_column(hasher: Any, column: np.ndarray) -> None:
    # Field by field, because the padding between a record's fields is arbitrary.
    if column.dtype.names:
        for name in column.dtype.names:
            hasher.update(name.encode())
            _add_column(hasher, column[name])
        return
    hasher.update(column.dtype.str.encode())
    flat = np.ascontiguousarray(column).reshape(-1)
    chunks = (flat[start : start + _CHUNK_ITEMS] for start in range(0, flat.size, _CHUNK_ITEMS))
    if flat.nbytes <= _LARGEST_SERIAL_BYTES:
        for chunk in chunks:
            hasher.update(_canonical(chunk))
        return
    with ThreadPoolExecutor() as pool:
        hasher.update(b"".join(pool.map(lambda c: hashlib.sha256(_canonical(c)).digest(), chunks)))


def _add_text(hasher: Any, column: np.ndarray) -> None:
    """Hashes the strings as `_add_column` would if they were padded, but never holds that copy."""
    flat = column.reshape(-1)
    padded = np.dtype(f"U{np.strings.str_len(flat).max(initial=1)}")
    hasher.update(padded.str.encode())
    is_serial = flat.size * padded.itemsize <= _LARGEST_SERIAL_BYTES
    step = max(1, _CHUNK_ITEMS // padded.itemsize)
    for start in range(0, flat.size, _CHUNK_ITEMS):
        chunk, own = flat[start : start + _CHUNK_ITEMS], hasher if is_serial else hashlib.sha256()
        for top in range(0, len(chunk), step):
            own.update(chunk[top : top + step].astype(padded).view(np.uint8).data)
        if not is_serial:
            hasher.update(own.digest())


def _canonical(chunk: np.ndarray) -> memoryview:
    # Devices disagree on the bits of the NaNs they produce.
    if chunk.dtype.kind == "f" and (missing := np.isnan(chunk)).any():
        chunk = np.where(missing, chunk.dtype.type("nan"), chunk)
    return chunk.view(np.uint8).data


@cache
def _items(hint: Any, length: int) -> tuple[Any, ...]:
    """The hints of a container's first `length` items, or of a dict's key and value."""
    generic = (get_args(member) for member in alternatives(hint) if get_origin(member))
    items = next(generic, ()) or (Any,)
    return items if len(items) == length and ... not in items else (items[0],) * length


def _unrecordable(kind: str) -> UserError:
    return UserError(
        f"A stage gave a value of type {kind}, which cannot be recorded. Return arrays, numbers "
        "and text, in dataclasses, tuples, lists or dicts."
    )
