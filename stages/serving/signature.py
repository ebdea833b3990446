"""A model's inputs and outputs in MLflow's notation."""

import json
from typing import Any

from stages.export.aligning import is_unnamed
from stages.types import Model, Schema

_MOST_COLUMNS = 2_000


def signature(model: Model) -> dict[str, str]:
    outputs = model.task.outputs
    margin = {"name": "output_margin", "type": "boolean", "default": False, "shape": None}
    return {
        "inputs": json.dumps(_inputs(model.schema)),
        "outputs": json.dumps([_tensor([-1] if outputs == 1 else [-1, outputs])]),
        "params": json.dumps([margin]),
    }


def _inputs(schema: Schema) -> list[dict[str, Any]]:
    """Columns without names take an array as well as a frame, and a tensor a sparse matrix."""
    kinds = dict.fromkeys(range(len(schema.names)), "double")
    kinds |= dict.fromkeys(schema.categories, "string") | dict.fromkeys(schema.dates, "datetime")
    if not is_unnamed(schema):
        return [{"type": kind, "name": schema.names[f]} for f, kind in kinds.items()]
    if len(kinds) > _MOST_COLUMNS and not schema.categories:
        return [_tensor([-1, len(kinds)])]
    return [{"type": kind} for kind in kinds.values()]


def _tensor(shape: list[int]) -> dict[str, Any]:
    return {"type": "tensor", "tensor-spec": {"dtype": "float32", "shape": shape}}
