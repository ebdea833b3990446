"""What MLflow calls to score. Stored models name this module, so it must keep its name."""

from typing import Any

import numpy as np

from stages.model.aligning import is_unnamed
from stages.model.loaded import LoadedModel, load


class ServedModel:
    def __init__(self, model: LoadedModel) -> None:
        self._model = model
        self._is_unnamed = is_unnamed(model.model.schema)

    def predict(self, data: Any, params: dict[str, Any] | None = None) -> np.ndarray:
        """`data` has passed the signature: a pandas frame, or an array for a very wide model."""
        names = self._model.feature_names
        if self._is_unnamed and hasattr(data, "columns") and not set(names) & set(data.columns):
            data = data.set_axis(names, axis="columns")
        return self._model.predict(data, output_margin=bool((params or {}).get("output_margin")))

    def get_raw_model(self) -> LoadedModel:
        return self._model


def _load_pyfunc(path: str, model_config: dict[str, Any] | None = None) -> ServedModel:
    settings = model_config or {}
    return ServedModel(load(path, settings.get("device", "cpu"), settings.get("threads")))
