"""Turns a small data frame into an array, where that takes no judgement.

Features must be named exactly, and hold numbers or categories. Any other frame is left to the table
reader, which applies the same rules, but takes milliseconds to start.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from types import NoneType
from typing import Any

import numpy as np

from stages.core.types import Schema
from stages.ingest.columns.categories import (
    MAY_BE_TIME,
    AmbiguousCategory,
    Categories,
    unseen_warning,
)
from stages.ingest.columns.missing import missing_words, numbers_among
from stages.ingest.messages import quoted
from stages.ingest.params import DataParams

_MOST_ROWS = 20_000
_LAYOUTS_KEPT = 16
_TEXTS_KEPT = 1 << 16
_NEW, _UNSEEN = -1, -2
_INTEGERS = [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
_POLARS_NUMBERS = {"Float32", "Float64", "Boolean", *_INTEGERS}
_POLARS_CATEGORIES = {"String", "Categorical", "Enum", *_POLARS_NUMBERS}
_PANDAS_NUMBERS, _PANDAS_CATEGORIES = set("fiub"), set("OUfiub")
_VALUES = {str, bool, int, float, NoneType}


@dataclass(frozen=True)
class _Layout:
    numeric: list[Any] | None
    """The names of the numeric features' columns, or None if the whole frame is just those."""
    places: np.ndarray
    """Where those columns are in the frame."""


class PlainFrames:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._numeric = np.setdiff1d(np.arange(len(schema.names)), [*schema.categories])
        self._missing = {"", *missing_words(DataParams(), schema)}
        self._known = {f: Categories.of(names) for f, names in schema.categories.items()}
        self._met: dict[int, dict[str | None, float]] = {f: {None: np.nan} for f in self._known}
        """What `_look_up` gave for the texts of earlier frames."""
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
        return self._with_codes(numbers, frame) if self._known else (numbers, ())

    def _lay_out(self, columns: tuple, kinds: tuple, is_pandas: bool) -> _Layout | None:
        schema, place_of = self._schema, {name: place for place, name in enumerate(columns)}
        has_times = schema.dates or schema.durations
        if has_times or numbers_among(self._missing) or len(place_of) < len(columns):
            return None
        numbers, categories = _PANDAS_NUMBERS, _PANDAS_CATEGORIES
        if not is_pandas:
            numbers, categories = _POLARS_NUMBERS, _POLARS_CATEGORIES
            kinds = tuple(kind.__name__ for kind in kinds)
        for feature, name in enumerate(schema.names):
            allowed = categories if feature in self._known else numbers
            if name not in place_of or kinds[place_of[name]] not in allowed:
                return None
        names = [schema.names[feature] for feature in self._numeric]
        places = np.array([place_of[name] for name in names], np.intp)
        return _Layout(None if names == list(columns) else names, places)

    def _with_codes(
        self, numbers: np.ndarray, frame: Any
    ) -> tuple[np.ndarray, tuple[str, ...]] | None:
        rows, warnings = np.empty((len(frame), len(self._schema.names))), []
        if len(self._numeric):
            rows[:, self._numeric] = numbers
        for feature, met in self._met.items():
            name = self._schema.names[feature]
            cells = frame[name].to_list()
            try:
                codes = np.fromiter(map(met.get, cells, repeat(_NEW)), np.float64, len(cells))
            except TypeError:  # a cell such as a list
                return None
            if len(new := (codes == _NEW).nonzero()[0]):
                if (found := self._look_up(feature, [cells[row] for row in new.tolist()])) is None:
                    return None
                codes[new] = found
            if len(unseen := (codes == _UNSEEN).nonzero()[0]):
                place = f"X, row {unseen[0]}, column {quoted(name)}"
                warnings.append(unseen_warning(place, cells[unseen[0]]))
                codes[unseen] = np.nan
            rows[:, feature] = codes
        return rows, tuple(warnings)

    def _look_up(self, feature: int, cells: list[Any]) -> list[float] | None:
        """The cells' codes, or NaN or `_UNSEEN`; or None if they are not plain."""
        if not (kinds := set(map(type, cells))) <= {str, int, NoneType}:
            cells = [None if _is_null(cell) else cell for cell in cells]
            kinds = set(map(type, cells))
        if not kinds <= _VALUES:
            return None
        try:
            codes: list[Any] = self._known[feature].codes(cells)
        except AmbiguousCategory:
            return None
        for at in [at for at, code in enumerate(codes) if code is None]:
            is_missing = cells[at] is None or str(cells[at]).strip() in self._missing
            if not is_missing and MAY_BE_TIME.match(str(cells[at])):
                return None
            codes[at] = np.nan if is_missing else _UNSEEN
        # Only text is remembered, since 1, 1.0 and True would be one key.
        if str in kinds and len(met := self._met[feature]) < _TEXTS_KEPT:
            met |= {c: code for c, code in zip(cells, codes, strict=True) if type(c) is str}
        return codes


def _is_null(cell: Any) -> bool:
    return type(cell).__name__ == "NAType" or (type(cell) is float and cell != cell)
