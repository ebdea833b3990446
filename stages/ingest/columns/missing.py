"""Numbers that stand for a missing value, such as -999."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from itertools import count
from operator import ne, or_
from typing import Any

import numpy as np

from stages.core.types import Schema
from stages.ingest.params import DataParams

NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)", re.I | re.ASCII)
MISSING_WORDS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "?")


def missing_words(params: DataParams, schema: Schema | None) -> tuple[str, ...]:
    if params.missing is not None:
        return tuple(map(str, params.missing))
    return MISSING_WORDS if schema is None or schema.missing is None else schema.missing


def numbers_among(words: Iterable[str]) -> list[float]:
    numbers = (float(word) for word in words if NUMBER.fullmatch(word))
    return [number for number in numbers if not math.isnan(number)]


def markers_of(words: Iterable[str] | None, missing_value: float | None) -> list[float]:
    return numbers_among(words or ()) + ([] if missing_value is None else [missing_value])


def draft_schema(params: DataParams, absent: str) -> Schema:
    """No columns yet, only what marks a missing value."""
    words = None if params.missing is None else missing_words(params, None)
    absent = "missing" if 0 in numbers_among(words or ()) else absent
    return with_marker(Schema((), absent=absent, missing=words), params.missing_value)


def with_marker(schema: Schema, marker: float | None) -> Schema:
    """A zero that is left out must mean what a written one does."""
    if marker is None:
        return schema
    return replace(schema, absent="missing" if marker == 0 else schema.absent, missing_value=marker)


def is_marked(values: Any, markers: list[float]) -> Any:
    """Compared as float32, which is all that the trees see. `markers` may not be empty."""
    with np.errstate(over="ignore"):
        values, singles = values.astype(np.float32, copy=False), np.array(markers, np.float32)
    return reduce(or_, (values == marker for marker in singles))


def encoded_features(schema: Schema) -> list[int]:
    """Those whose numbers are not the ones that were written, so that no marker applies."""
    coded = schema.categories.items()
    return [*schema.dates, *(f for f, texts in coded if any(map(ne, texts, map(str, count()))))]
