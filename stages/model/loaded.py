"""A model on a device, ready to score arrays and data frames."""

import os
import re
import warnings
from typing import Any

import numpy as np

from pipelines.errors import UserError
from stages.backend import Backend, open_backend
from stages.explain import contributions, feature_importance
from stages.ingest import from_arrays
from stages.ingest.array_features import is_frame
from stages.ingest.spelling import quoted
from stages.model.digest import model_digest
from stages.model.file import read_model, save_model
from stages.model.link import apply_link
from stages.predict import predict
from stages.types import Dataset, Model, Schema

_WHOLE_NUMBER = re.compile(r"-?[0-9]+(\.0*)?")


class LoadedModel:
    """`X` is a NumPy or CuPy array or a SciPy sparse matrix with the model's features in order,
    or a pandas or Polars frame, whose columns are matched by name. Results are NumPy arrays.
    """

    def __init__(self, model: Model, backend: Backend) -> None:
        self.model = model
        self.backend = backend

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.model.schema.names

    @property
    def digest(self) -> str:
        return model_digest(self.model)

    def predict(
        self, X: Any, *, output_margin: bool = False, base_margin: Any = None
    ) -> np.ndarray:
        """(rows,), or (rows, outputs) for several. A classifier gives probabilities."""
        scores = predict(self.model, self._read(X, base_margin), self.backend)
        values = (
            scores.margins if output_margin else apply_link(scores, self.model.task, self.backend)
        )
        values = self.backend.to_host(values)
        return values[0] if len(values) == 1 else np.ascontiguousarray(values.T)

    def contributions(self, X: Any, *, base_margin: Any = None) -> np.ndarray:
        """Exact SHAP values: (rows, features + 1), or (rows, outputs, features + 1) for several.

        The last is the bias, and with it they add up to the margin.
        """
        values = contributions(self.model, self._read(X, base_margin), self.backend)
        values = self.backend.to_host(values)
        return values[:, 0] if self.model.task.outputs == 1 else values

    def importance(self, importance_type: str = "gain") -> dict[str, float]:
        """By feature: `weight` (its splits), `gain`, `cover`, `total_gain` or `total_cover`."""
        values = feature_importance(self.model).of(importance_type).tolist()
        return dict(zip(self.feature_names, values, strict=True))

    def save(self, path: str | os.PathLike[str]) -> None:
        save_model(self.model, path)

    def _read(self, X: Any, base_margin: Any) -> Dataset:
        if not is_frame(X):
            check_codes_are_plain(self.model.schema)
        data = from_arrays(
            X, backend=self.backend, base_margin=base_margin, schema=self.model.schema, source="X"
        )
        for warning in data.warnings:
            warnings.warn(warning, stacklevel=3)
        return data


def check_codes_are_plain(schema: Schema) -> None:
    """An array holds codes, which could be mistaken for categories that are other numbers."""
    for feature, texts in schema.categories.items():
        for code, text in enumerate(texts):
            if _WHOLE_NUMBER.fullmatch(text) and float(text) != code:
                raise UserError(
                    f"In an array, {text} could be a category of {quoted(schema.names[feature])} "
                    "or a category's code. Give a data frame with the features' names."
                )


def load(
    path: str | os.PathLike[str], device: str = "auto", threads: int | None = None
) -> LoadedModel:
    """The model of a run's folder, or of a model file."""
    return LoadedModel(read_model(path), open_backend(device, threads))
