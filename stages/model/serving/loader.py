"""What MLflow calls to score. Stored models name this module, so it must keep its name."""

import ast
import json
from contextlib import suppress
from typing import Any

import numpy as np
from mlflow.exceptions import MlflowException

from stages.core.errors import UserError
from stages.ingest.formats.frames import parts_by_column
from stages.ingest.messages import quoted
from stages.model.aligning import is_unnamed
from stages.model.loaded import LoadedModel, load
from stages.model.loaded.queries import NEEDS_QUERIES, id_columns


class RefusedRequest(MlflowException, UserError):
    """The server shows a client the message of MLflow's own errors alone."""


class ServedModel:
    def __init__(self, model: LoadedModel) -> None:
        self._model = model
        self._is_unnamed = is_unnamed(model.model.schema)
        self._wholes = parts_by_column(model.feature_names).keys() - set(model.feature_names)
        self._ids = id_columns(model.model) if model.needs_queries else []

    def predict(self, data: Any, params: dict[str, Any] | None = None) -> np.ndarray:
        """`data` has passed the signature: a pandas frame, or an array for a very wide model."""
        params = params or {}
        try:
            queries = self._queries(data, bool(params.get("single_query")))
            return self._model.predict(
                self._rows(data), **queries, output_margin=bool(params.get("output_margin"))
            )
        except UserError as error:
            raise RefusedRequest.invalid_parameter_value(str(error)) from None

    def _queries(self, data: Any, is_one_list: bool) -> dict[str, Any]:
        """Ids count even beside `single_query`, which a client may set on every request."""
        if not self._ids:
            return {}
        for name in self._ids:
            if name in data.columns:
                return {"qid": data[name]}
        if not is_one_list:
            raise UserError(
                f"{NEEDS_QUERIES}, and the request has no query ids. Add the column "
                f'{quoted(self._ids[0])}, or for one list send the params {{"single_query": true}}.'
            )
        return {"group": [len(data)]}

    def _rows(self, data: Any) -> Any:
        names = self._model.feature_names
        if self._is_unnamed and hasattr(data, "columns") and not set(names) & set(data.columns):
            data = data.set_axis(names, axis="columns")
        if wholes := self._wholes.intersection(getattr(data, "columns", ())):
            data = data.copy()
            for name in wholes:
                data[name] = [_nested(cell, name) for cell in data[name]]
        return data

    def get_raw_model(self) -> LoadedModel:
        return self._model


def _nested(cell: Any, column: str) -> Any:
    """CSV holds a list or struct as text: JSON, or as Python or NumPy prints it."""
    if not isinstance(cell, str):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError):
        if not (cell.startswith("[") and cell.endswith("]")):
            return ast.literal_eval(cell)
        items = cell[1:-1].split("," if "," in cell else None)
        return [None if item.strip() == "None" else float(item) for item in items]
    raise UserError(
        f"Column {quoted(column)}: {quoted(cell)} is no list or object. Write it as JSON."
    )


def _load_pyfunc(path: str, model_config: dict[str, Any] | None = None) -> ServedModel:
    settings = model_config or {}
    return ServedModel(load(path, settings.get("device", "cpu"), settings.get("threads")))
