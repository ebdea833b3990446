"""Turns dataclasses into JSON's types, and back again by their annotations."""

import io
import json
import math
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

# Polars spells numbers ten times as fast as Python, but takes as long to import as this many.
_WORTH_POLARS = 100_000


def to_plain(value: Any) -> Any:
    """`value` as dicts, lists, numbers and text, which `from_plain` turns back."""
    if is_dataclass(value):
        # An optional field that is unset stays out, so that earlier releases can read the rest.
        known = (f.name for f in fields(value) if f.compare or getattr(value, f.name) is not None)
        return {name: to_plain(getattr(value, name)) for name in known}
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.name, "values": to_numbers(value)}
    if isinstance(value, dict):
        return {str(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    if isinstance(value, np.generic):
        return to_plain(value.item())
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    return value


def from_plain(value: Any, kind: Any, place: str) -> Any:
    """`value`, from `to_plain`, as the type `kind`. A field that is absent takes its default.

    Raises ValueError naming `place`, the dotted path of the value.
    """
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        for part in parts:
            try:
                return from_plain(value, part, place)
            except ValueError:
                continue
    elif isinstance(value, dict) and isinstance(kind, type) and is_dataclass(kind):
        return kind(**plain_fields(value, kind, place))
    elif isinstance(value, dict) and kind is np.ndarray:
        return from_numbers(value["values"], np.dtype(value["dtype"]), place)
    elif isinstance(value, dict) and origin is dict:
        return {parts[0](k): from_plain(v, parts[1], f"{place}.{k}") for k, v in value.items()}
    elif isinstance(value, list) and origin in (list, tuple):
        is_uniform = origin is list or parts[-1] is Ellipsis
        kinds = parts[:1] * len(value) if is_uniform else parts
        return origin(from_plain(v, k, place) for v, k in zip(value, kinds, strict=True))
    elif type(value) is kind or kind is Any or (origin is Literal and value in parts):
        return value
    elif kind is float and type(value) is int:
        return float(value)
    elif kind is float and isinstance(value, dict):
        return float(value["float"])
    raise ValueError(f"{place} has the wrong type")


def plain_fields(stored: dict[str, Any], kind: type, place: str) -> dict[str, Any]:
    """The arguments that make the dataclass `kind` from its stored fields."""
    hints = get_type_hints(kind)
    if unknown := sorted(stored.keys() - hints.keys()):
        raise ValueError(f"{place}.{unknown[0]} is unknown to this release")
    return {name: from_plain(item, hints[name], f"{place}.{name}") for name, item in stored.items()}


def to_numbers(array: np.ndarray) -> list[Any]:
    """A float32 is written as the float64 that equals it. JSON has no infinity, so that is text."""
    is_finite = np.isfinite(array)
    if is_finite.all():
        return array.tolist()
    return np.where(is_finite, array.astype(object), array.astype("U4").astype(object)).tolist()


def numbers_as_json(arrays: dict[str, np.ndarray]) -> memoryview:
    """A JSON object with each array as a list, as `to_numbers` gives it.

    It is a view, since each copy of a large model's text would hold up the run's stages.
    """
    if sum(map(len, arrays.values())) < _WORTH_POLARS or not all(
        np.isfinite(a).all() for a in arrays.values()
    ):
        plain = {name: to_numbers(a) for name, a in arrays.items()}
        return memoryview(json.dumps(plain, separators=(",", ":")).encode())
    import polars as pl

    wide = {
        name: a.astype(float if a.dtype.kind == "f" else np.int64) for name, a in arrays.items()
    }
    lists = pl.DataFrame([pl.Series(name, array).implode() for name, array in wide.items()])
    lists.write_ndjson(line := io.BytesIO())
    return line.getbuffer()[:-1]


def from_numbers(values: Any, dtype: np.dtype, place: str) -> np.ndarray:
    """The array that `to_numbers` wrote. Raises ValueError naming `place`."""
    if dtype.kind not in "biuf" or not isinstance(values, list):
        raise ValueError(f"{place} is not a list of numbers")
    array = np.array(values, dtype)
    if dtype.kind != "f" and array.tolist() != values:
        raise ValueError(f"{place} is not a list of whole numbers")
    return array
