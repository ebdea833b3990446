"""A model's inputs and outputs in MLflow's notation."""

import json
from typing import Any

from stages.core.types import Cuts, Model, Schema
from stages.model.aligning import is_unnamed

_MOST_COLUMNS = 2_000


def signature(model: Model, cuts: Cuts | None = None) -> dict[str, str]:
    outputs = model.task.outputs
    margin = {"name": "output_margin", "type": "boolean", "default": False, "shape": None}
    return {
        "inputs": json.dumps(_inputs(model.schema, cuts)),
        "outputs": json.dumps([_tensor([-1] if outputs == 1 else [-1, outputs])]),
        "params": json.dumps([margin]),
    }


def _inputs(schema: Schema, cuts: Cuts | None) -> list[dict[str, Any]]:
    """Columns without names take an array as well as a frame, and a tensor a sparse matrix."""
    kinds = dict.fromkeys(range(len(schema.names)), "double")
    kinds |= dict.fromkeys(schema.categories, "any")
    if not is_unnamed(schema):
        # MLflow refuses int64 for a double and NaN for a long, and has no type for a category.
        # It checks `any` cell by cell, so a column that had fractions stays a double.
        kinds |= {f: "any" for f in kinds if cuts is None or _may_be_whole(cuts, f)}
    kinds |= dict.fromkeys(schema.dates, "datetime")
    if not is_unnamed(schema):
        return [
            {"type": kind, "name": schema.names[f], "required": True} for f, kind in kinds.items()
        ]
    if len(kinds) > _MOST_COLUMNS and not schema.categories:
        return [_tensor([-1, len(kinds)])]
    return [{"type": kind, "required": True} for kind in kinds.values()]


def _may_be_whole(cuts: Cuts, feature: int) -> bool:
    """All but a feature's last cut are values that it had."""
    values = cuts.values[cuts.ptrs[feature] : cuts.ptrs[feature + 1] - 1]
    return bool((values == values.round()).all())


def _tensor(shape: list[int]) -> dict[str, Any]:
    return {"type": "tensor", "tensor-spec": {"dtype": "float32", "shape": shape}}
