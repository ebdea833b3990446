"""Numbers that stand for a missing value, such as -999."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from stages.core.types import Schema
from stages.ingest.params import DataParams

NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)", re.I | re.ASCII)
MISSING_WORDS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "?")


def stored_missing_words(params: DataParams) -> tuple[str, ...] | None:
    return None if params.missing is None else tuple(map(str, params.missing))


def missing_words(params: DataParams, schema: Schema | None) -> tuple[str, ...]:
    for words in stored_missing_words(params), None if schema is None else schema.missing:
        if words is not None:
            return words
    return MISSING_WORDS


def numbers_among(words: Iterable[str]) -> list[float]:
    numbers = (float(word) for word in words if NUMBER.fullmatch(word))
    return [number for number in numbers if not math.isnan(number)]


def markers_of(words: Iterable[str] | None, missing_value: float | None) -> list[float]:
    return numbers_among(words or ()) + ([] if missing_value is None else [missing_value])


def meaning_of_absent(absent: str, markers: list[float]) -> str:
    """A zero that is left out must mean what a written one does."""
    return "missing" if 0 in markers else absent


def with_marker(schema: Schema, marker: float | None) -> Schema:
    if marker is None:
        return schema
    return replace(schema, absent=meaning_of_absent(schema.absent, [marker]), missing_value=marker)


def is_marked(values: Any, markers: list[float]) -> Any:
    """Compared as float32, which is all that the trees see. `markers` may not be empty."""
    with np.errstate(over="ignore"):
        values, singles = values.astype(np.float32, copy=False), np.array(markers, np.float32)
    marked = values == singles[0]
    for marker in singles[1:]:
        marked |= values == marker
    return marked


def is_encoded(schema: Schema, feature: int) -> bool:
    """Whether its numbers are not the ones that were written, so that no marker applies."""
    texts = schema.categories.get(feature, ())
    return feature in schema.dates or any(text != str(code) for code, text in enumerate(texts))


def encoded_features(schema: Schema) -> list[int]:
    return [f for f in (*schema.dates, *schema.categories) if is_encoded(schema, f)]
