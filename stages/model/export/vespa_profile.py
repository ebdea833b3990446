"""The rank profile with which Vespa's global phase sets each hit against the others."""

import re
from pathlib import Path

import numpy as np

from stages.core.errors import UserError
from stages.core.types import Model
from stages.model.export.params import LEAST_NORMAL, ExportParams
from stages.model.forest import split_features
from stages.model.trees import LARGEST, first_doubles

PREFIX = "rankline_"
"""Begins the name of each function that the profile defines."""
RERANK_COUNT = 100


def global_phase(
    model: Model, values: list[str], params: ExportParams
) -> tuple[list[str], str, str]:
    """What the trees compare for each feature, the profile that defines those, and a note on it.

    `values` has the expression that gives each of the schema's features.
    """
    _check(model, params)
    terms, functions = list(values), {}
    for feature in model.schema.offsets or {}:
        # The global phase's optimiser misreads `!(a - b >= c)`, so a split tests one name.
        terms[feature] = f"{PREFIX}less_offset_{feature}"
        functions[terms[feature]] = values[feature]
    inputs = [terms[feature] for feature in split_features(model.forest) if feature < len(values)]
    for each in model.relative or ():
        inputs.append(name := f"{PREFIX}rounded_{each.feature}")
        functions[name] = _rounded(f"({values[each.feature]})", params.missing_as_zero)
        terms.append(f"normalize_linear({name})")

    file = Path(params.output).name
    if not re.fullmatch(r"\w[\w.-]*\.expression", file, re.ASCII):
        file = f"{params.name}.expression"
    lines = [
        *(
            f"function {name}() {{\n        expression: {functions[name]}\n    }}"
            for name in inputs
            if name in functions
        ),
        "match-features {",
        *(f"    {name}" for name in inputs),
        "}",
        "global-phase {",
        f"    expression: file:{file}",
        f"    rerank-count: {RERANK_COUNT}",
        "}",
    ]
    profile = "\n    ".join([f"rank-profile {params.name} inherits default {{", *lines]) + "\n}\n"
    note = (
        f"The model scores a whole list, so it runs in Vespa's global phase. Paste "
        f"{params.output}.profile into the schema, and keep the expression beside that as {file}. "
        "In place of `default`, inherit the profile that has your first phase and functions. The "
        f"list is the best {RERANK_COUNT} hits: set rerank-count to the length of training's lists."
    )
    return terms, profile, note


def _check(model: Model, params: ExportParams) -> None:
    reasons = {"z": "it has no z-score", "rank": "its reciprocal_rank gives ties different ranks"}
    forms = {each.form for each in model.relative or ()}
    if lacking := [reason for form, reason in reasons.items() if form in forms]:
        raise UserError(
            f"Vespa cannot compute this model's relative features: {', and '.join(lacking)}. "
            "Use export.format=onnx, or train with relative.forms=[minmax]. Or train with "
            "+experiment=ltr_best, which scores row by row."
        )
    if not re.fullmatch(r"[A-Za-z_]\w*", params.name, re.ASCII):
        raise UserError(
            f"Vespa cannot call a rank profile {params.name!r}. Give export.name only letters, "
            "underscores and, after the first, digits."
        )


def _rounded(value: str, missing_as_zero: bool) -> str:
    """`value` as training scaled it: a finite float32 that is not subnormal.

    It is then halved, which changes no share, because `normalize_linear` skips the largest float32.
    """
    least = first_doubles(np.array([LEAST_NORMAL])).item()
    cell = f"if (fabs{value} < {least}, 0, {value})"
    cell = f"if ({value} > {LARGEST}, {LARGEST}, if ({value} < {-LARGEST}, {-LARGEST}, {cell}))"
    if missing_as_zero:
        cell = f"if (isNan{value}, 0, {cell})"
    return f"reduce(tensor<float>(x[1]):[{cell}], sum) / 2"
