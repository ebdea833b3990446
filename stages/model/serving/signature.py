"""A model's inputs and outputs in MLflow's notation."""

import json
from typing import Any

from stages.core.types import Cuts, Model, Schema
from stages.ingest.columns.categories import Categories
from stages.ingest.formats.frames import parts_by_column
from stages.model.aligning import is_unnamed
from stages.model.loaded.queries import id_columns

_MOST_COLUMNS = 2_000


def signature(model: Model, cuts: Cuts | None = None) -> dict[str, str]:
    outputs = model.task.outputs
    flags = ["output_margin", "single_query"] if model.relative else ["output_margin"]
    # MLflow drops any column that is not listed. These are optional, for `single_query`.
    ids = id_columns(model) if model.relative else []
    inputs = _inputs(model.schema, cuts, is_named=bool(ids) or not is_unnamed(model.schema))
    inputs += [{"type": "any", "name": name, "required": False} for name in ids]
    params = [{"name": name, "type": "boolean", "default": False, "shape": None} for name in flags]
    return {
        "inputs": json.dumps(inputs),
        "outputs": json.dumps([_tensor([-1] if outputs == 1 else [-1, outputs])]),
        "params": json.dumps(params),
    }


def _inputs(schema: Schema, cuts: Cuts | None, is_named: bool) -> list[dict[str, Any]]:
    """Columns without names take an array as well as a frame, and a tensor a sparse matrix."""
    kinds = [_kind(schema, feature, cuts, is_named) for feature in range(len(schema.names))]
    if not is_named:
        if len(kinds) > _MOST_COLUMNS and set(kinds) == {"double"} and not schema.offsets:
            return [_tensor([-1, len(kinds)])]
        return [{"type": kind, "required": True} for kind in kinds]
    # A request may give a list or struct whole, or as its parts.
    by_name, parts = dict(zip(schema.names, kinds, strict=True)), parts_by_column(schema.names)
    wholes = [name for name in parts if name not in by_name]
    optional = {*wholes, *(part for name in wholes for part in parts[name])}
    return [
        {"type": kind, "name": name, "required": name not in optional}
        for name, kind in (by_name | dict.fromkeys(wholes, "any")).items()
    ]


def _kind(schema: Schema, feature: int, cuts: Cuts | None, is_named: bool) -> str:
    """`any` leaves a column to Rankline's own rules, where MLflow's types would not do.

    Its `datetime` refuses a zone and takes a number for nanoseconds, its `double` refuses int64,
    and its `string` refuses integers and pandas' categories.
    """
    if (names := schema.categories.get(feature)) is not None:
        # Only `string` keeps the server from parsing the digits in a CSV request as floats.
        return "string" if Categories(names).needs_text else "any"
    if feature in schema.dates or feature in (schema.durations or ()):
        return "any"
    # MLflow checks `any` cell by cell, so a column that had fractions stays a double.
    return "any" if is_named and (cuts is None or _may_be_whole(cuts, feature)) else "double"


def _may_be_whole(cuts: Cuts, feature: int) -> bool:
    """All but a feature's last cut are values that it had."""
    values = cuts.values[cuts.ptrs[feature] : cuts.ptrs[feature + 1] - 1]
    return bool((values == values.round()).all())


def _tensor(shape: list[int]) -> dict[str, Any]:
    return {"type": "tensor", "tensor-spec": {"dtype": "float32", "shape": shape}}
