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
from typing import Any, Protocol, get_args, get_origin, runtime_checkable

import numpy as np

from stages.core.errors import UserError
from stages.core.hints import alternatives, spelled, type_hints
from stages.core.stage import Array, Device

MAY_STREAM = {"may_stream": True}
"""The metadata of a field that one machine holds whole and another streams."""

_CHUNK_ITEMS = 1 << 20
_LEAST_CHECKSUM_BYTES = 1 << 20
_LARGEST_COPIED_BYTES, _LARGEST_SERIAL_BYTES = 1 << 16, 32 << 20
_SCALARS = (str, float, bool, int, type(None))


@runtime_checkable
class _SelfDigesting(Protocol):
    def content_digest(self) -> str: ...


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
        kind: type = type(part)
        base = _base_of(kind)
        if base is _SelfDigesting:
            if not compared_only:
                raise UnstorableError(f"A value of type {kind.__name__} cannot be stored.")
            return {"digest": part.content_digest()}
        if base is np.generic:
            item = walk(part.item())
            return {"scalar": item, "type": part.dtype.str} if exact else item
        if exact and base not in (kind, Path, object) and kind is not dict:
            raise UnstorableError(f"A value of type {kind.__name__} cannot be stored.")
        if base is float and not math.isfinite(part):
            return {"float": repr(part)}
        if base in _SCALARS:
            return part
        if base is Path:
            return {"path": str(part)}
        if base is list:
            return [walk(item) for item in part]
        if base is tuple:
            return {"tuple": list(part) if _is_text(part) else [walk(item) for item in part]}
        if base is Mapping:
            return {"dict": [[walk(key), walk(item)] for key, item in part.items()]}
        if base is np.ndarray or (device is not None and device.is_array(part)):
            return {"array": name_array(part)}
        # An unset optional field is left out, so a release without that field can read it.
        fields = {
            name: walk(item)
            for name, is_optional in _fields_of(kind, compared_only, outline)
            if (item := getattr(part, name)) is not None or not is_optional
        }
        return {"class": kind.__name__, "fields": fields}

    return walk(value)


@cache
def _base_of(kind: type) -> type:
    """Found once for a type, since the trees and metrics of every round are encoded."""
    bases = (_SelfDigesting, np.generic, *_SCALARS, Path, np.ndarray, list, tuple, Mapping, object)
    return next(base for base in bases if issubclass(kind, base))


@cache
def _fields_of(kind: type, compared_only: bool, outline: bool) -> list[tuple[str, bool]]:
    """The name of each that counts, and whether it is optional."""
    if not dataclasses.is_dataclass(kind):
        raise _unrecordable(kind.__name__)
    return [
        (field.name, field.default is None)
        for field in dataclasses.fields(kind)
        if field.init and (field.compare or not compared_only)
        if not (outline and field.metadata == MAY_STREAM)
    ]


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
    hasher.update(_type_code(column.dtype))
    if column.nbytes <= _LARGEST_COPIED_BYTES:
        hasher.update(_canonical(column).tobytes())
        return
    flat = np.ascontiguousarray(column).reshape(-1)
    starts = range(0, flat.size, _CHUNK_ITEMS)

    def chunk(start: int) -> memoryview:
        return _canonical(flat[start : start + _CHUNK_ITEMS]).view(np.uint8).data

    if flat.nbytes <= _LARGEST_SERIAL_BYTES:
        for start in starts:
            hasher.update(chunk(start))
        return
    with ThreadPoolExecutor() as pool:
        hasher.update(b"".join(pool.map(lambda at: hashlib.sha256(chunk(at)).digest(), starts)))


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


@cache
def _type_code(dtype: np.dtype) -> bytes:
    return dtype.str.encode()


def _canonical(chunk: np.ndarray) -> np.ndarray:
    # Devices disagree on the bits of the NaNs they produce.
    if chunk.dtype.kind == "f" and np.count_nonzero(missing := np.isnan(chunk)):
        return np.where(missing, chunk.dtype.type("nan"), chunk)
    return chunk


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
