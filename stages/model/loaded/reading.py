"""Reads the rows that a loaded model is given, call after call."""

import re
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.types import Schema, SparseRows
from stages.ingest.array_features import FeatureSettings, read_features
from stages.ingest.columns.missing import markers_of
from stages.ingest.formats.frames import as_frame, is_frame, rows_by_name
from stages.ingest.matrix.host import to_dense, upload
from stages.ingest.messages import quoted
from stages.model.loaded.frames import PlainFrames
from stages.model.loaded.wording import in_arguments, warn

if TYPE_CHECKING:
    from stages.model.loaded.singles_cpu import Singles

_FEW_CELLS = 1 << 18
_FLOATS = {np.dtype(np.float32), np.dtype(np.float64)}
_WHOLE_NUMBER = re.compile(r"-?[0-9]+(\.0*)?")
_COLUMN = re.compile(r"""[Cc]olumn ('.*?'|".*?")""")


class RowReader:
    """Gives each warning about a column once."""

    def __init__(self, schema: Schema, backend: Backend) -> None:
        self._schema, self._backend = schema, backend
        self._settings = FeatureSettings(None, (), "zero", schema, "X")
        self._codes_are_plain = False
        self._warned: set[tuple[str, ...]] = set()

    def read(self, X: Any) -> Any:
        """Float32 rows or `SparseRows`: ready for the CPU's kernels, or to upload to a GPU."""
        notes: tuple[str, ...] = ()
        is_array = type(X) is np.ndarray and X.dtype in _FLOATS
        if not is_array and is_frame(X := as_frame(rows_by_name(X, self._schema.names))):
            X, notes = self._frames.numbers(X) or (X, ())
        elif not self._codes_are_plain:
            check_codes_are_plain(self._schema)
            self._codes_are_plain = True
        if (features := self._harmless(X)) is None:
            features, _, warnings = read_features(X, self._settings, self._backend)
            notes += warnings
            if self._backend.name == "cpu":
                features = upload(features, self._backend)
        for warning in notes:
            # The row and the value change from call to call; the column and the remedy do not.
            topic = (*_COLUMN.findall(warning)[:1], warning.rpartition(". ")[2])
            if topic not in self._warned:
                self._warned.add(topic)
                warn(in_arguments(warning))
        return features

    def cells(self, X: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """The features as numbers and, if there are categories, a copy with their text."""
        rows = self.read(X)
        numbers = to_dense(rows) if isinstance(rows, SparseRows) else self._backend.to_host(rows)
        if offsets := self._schema.offsets:
            numbers = numbers + [offsets.get(feature, 0) for feature in range(numbers.shape[1])]
        if not self._schema.categories:
            return numbers, None
        shown = numbers.astype(object)
        for feature, texts in self._schema.categories.items():
            by_code = dict[float, str](enumerate(texts))
            shown[:, feature] = [by_code.get(code, code) for code in shown[:, feature]]
        return numbers, shown

    def _harmless(self, X: Any) -> np.ndarray | None:
        """A small array as float32, if `read_features` could have nothing to do or say."""
        if type(X) is not np.ndarray or X.shape[1:] != (len(self._schema.names),):
            return None
        if not (self._singles and X.dtype in _FLOATS and 0 < X.size <= _FEW_CELLS):
            return None
        return self._singles.of(X)

    @cached_property
    def _singles(self) -> "Singles | None":
        schema = self._schema
        is_adjusted = markers_of(schema.missing, schema.missing_value) or schema.offsets
        if is_adjusted or schema.dates or self._backend.name != "cpu":
            return None
        from stages.model.loaded.singles_cpu import Singles

        return Singles(schema)

    @cached_property
    def _frames(self) -> PlainFrames:
        return PlainFrames(self._schema)


def check_codes_are_plain(schema: Schema) -> None:
    """An array holds codes, which could be mistaken for categories that are other numbers."""
    for feature, texts in schema.categories.items():
        for code, text in enumerate(texts):
            if _WHOLE_NUMBER.fullmatch(text) and float(text) != code:
                raise UserError(
                    f"In an array, {text} could be a category of {quoted(schema.names[feature])} "
                    "or a category's code. Give a data frame with the features' names."
                )
