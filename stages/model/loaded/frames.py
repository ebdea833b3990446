"""Turns a small data frame into an array, where that takes no judgement.

Features must be named exactly, and hold numbers or tidy categories. Any other frame is left to
`stages.ingest`, which gives the same values for these, but takes milliseconds to start.
"""

import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from stages.core.types import Schema
from stages.ingest.markers import numbers_among
from stages.ingest.params import DataParams
from stages.ingest.spelling import missing_words, quoted

_MOST_ROWS = 20_000
_LAYOUTS_KEPT = 16
_INTEGERS = [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
_POLARS_NUMBERS = {"Float32", "Float64", "Boolean", *_INTEGERS}
_POLARS_CATEGORIES = {"String", "Categorical", "Enum", *_INTEGERS}
_PANDAS_NUMBERS, _PANDAS_CATEGORIES = set("fiub"), set("OUiu")


@dataclass(frozen=True)
class _Layout:
    numeric: list[Any] | None
    """The names of the numeric features' columns, or None if the whole frame is just those."""
    places: np.ndarray
    """Where those columns are in the frame."""


class PlainFrames:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._numeric = [f for f in range(len(schema.names)) if f not in schema.categories]
        self._missing = {"", *missing_words(DataParams(), schema)}
        self._codes: dict[int, dict[str | None, int]] = {
            feature: {text: code for code, text in enumerate(texts)}
            for feature, texts in schema.categories.items()
        }
        self._layout = lru_cache(_LAYOUTS_KEPT)(self._lay_out)

    def numbers(self, frame: Any) -> tuple[np.ndarray, tuple[str, ...]] | None:
        """(rows, features) with categories as codes, and warnings; or None if it is not plain."""
        kind = type(frame)
        if kind.__name__ != "DataFrame" or not 0 < len(frame) <= _MOST_ROWS:
            return None
        if kind.__module__.startswith("pandas"):
            kinds = tuple([dtype.kind for dtype in frame.dtypes.tolist()])
            layout = self._layout(tuple(frame.columns.tolist()), kinds, True)
            if layout is None:
                return None
            part = frame if layout.numeric is None else frame.take(layout.places, axis=1)
            numbers = part.to_numpy(np.float64, na_value=np.nan)
        else:
            layout = self._layout(tuple(frame.columns), tuple(map(type, frame.dtypes)), False)
            if layout is None:
                return None
            numbers = (frame if layout.numeric is None else frame[layout.numeric]).to_numpy()
            if numbers.dtype.kind not in "fiub":
                return None
            if numbers.dtype.kind != "f":
                numbers = numbers.astype(np.float64)
        return self._with_codes(numbers, frame) if self._codes else (numbers, ())

    def _lay_out(self, columns: tuple, kinds: tuple, is_pandas: bool) -> _Layout | None:
        schema, place_of = self._schema, {name: place for place, name in enumerate(columns)}
        if schema.dates or numbers_among(self._missing) or len(place_of) < len(columns):
            return None
        numbers, categories = _PANDAS_NUMBERS, _PANDAS_CATEGORIES
        if not is_pandas:
            numbers, categories = _POLARS_NUMBERS, _POLARS_CATEGORIES
            kinds = tuple(kind.__name__ for kind in kinds)
        for feature, name in enumerate(schema.names):
            allowed = categories if feature in self._codes else numbers
            if name not in place_of or kinds[place_of[name]] not in allowed:
                return None
        names = [schema.names[feature] for feature in self._numeric]
        places = np.array([place_of[name] for name in names], np.intp)
        return _Layout(None if names == list(columns) else names, places)

    def _with_codes(
        self, numbers: np.ndarray, frame: Any
    ) -> tuple[np.ndarray, tuple[str, ...]] | None:
        rows, warnings = np.empty((len(frame), len(self._schema.names))), []
        if self._numeric:
            rows[:, self._numeric] = numbers
        for feature, codes in self._codes.items():
            name, found, first_new = self._schema.names[feature], [], None
            for row, cell in enumerate(frame[name].to_list()):
                text = str(cell) if type(cell) is int else cell
                if type(text) is not str:
                    if not _is_null(cell):
                        return None
                    text = None
                elif text not in codes and text not in self._missing:
                    if not _is_tidy(text):
                        return None
                    first_new = first_new or f"row {row}, column {quoted(name)}: {quoted(text)}"
                found.append(codes.get(text, np.nan))
            rows[:, feature] = found
            if first_new:
                warnings.append(
                    f"X, {first_new} is not in the training data. "
                    "New categories are scored as missing values."
                )
        return rows, tuple(warnings)


def _is_null(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or (type(cell) is float and cell != cell)


def _is_tidy(text: str) -> bool:
    """Whether `Cells.categories` would leave it as it is, so that it cannot be a known one."""
    is_spaced = text != text.strip() or "\xa0" in text
    return not (is_spaced or text.endswith(".0")) and unicodedata.is_normalized("NFC", text)
