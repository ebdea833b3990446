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
_LEAST = float(np.finfo(np.float32).smallest_subnormal)
# The least double whose float32 is infinite.
_OVERFLOW = 2.0**128 - 2.0**103


def global_phase(
    model: Model, values: list[str], params: ExportParams
) -> tuple[list[str], str, str]:
    """What the trees compare for each feature, the profile that defines those, and a note on it.

    `values` has the expression that gives each of the schema's features.
    """
    _check(model, params)
    terms = list(values)
    # By name, what the content nodes compute for a hit, and what needs the whole list.
    of_hit: dict[str, str] = {}
    of_list: dict[str, str] = {}
    inputs = []
    offsets = model.schema.offsets or {}
    for feature in (f for f in split_features(model.forest) if f < len(values)):
        if feature in offsets:
            # The global phase's optimiser misreads `!(a - b >= c)`, so a split tests one name.
            terms[feature] = f"{PREFIX}less_offset_{feature}"
            of_hit[terms[feature]] = values[feature]
        else:
            inputs.append(values[feature])
    for each in model.relative or ():
        name, value = f"{PREFIX}{each.form}_{each.feature}", values[each.feature]
        if params.missing_as_zero:
            value = f"if (isNan({value}), 0, {value})"
        if each.form == "minmax":
            # Halving changes no share, and normalize_linear would skip the largest float32.
            of_hit[name] = f"{_rounded(value, LEAST_NORMAL, LARGEST)} / 2"
            terms.append(f"normalize_linear({name})")
            continue
        # Tied hits keep their order in both directions, so it cancels. Missing ones come last in
        # both, after the infinities that are brought in here, and the final sum keeps them NaN.
        up, down = f"{name}_value", f"{name}_negated"
        of_hit[up], of_hit[down] = _rounded(value, _LEAST, 2 * LARGEST), f"0 - {up}"
        of_list[name] = (
            f"1 / reciprocal_rank({down}, 0) - 1 / reciprocal_rank({up}, 0) + ({up} + {down})"
        )
        terms.append(name)

    file = Path(params.output).name
    if not re.fullmatch(r"\w[\w.-]*\.expression", file, re.ASCII):
        file = f"{params.name}.expression"
    lines = [
        *(
            f"function {name}() {{\n        expression: {expression}\n    }}"
            for name, expression in (of_hit | of_list).items()
        ),
        "match-features {",
        *(f"    {name}" for name in [*inputs, *of_hit]),
        "}",
        "global-phase {",
        f"    expression: file:{file}",
        f"    rerank-count: {RERANK_COUNT}",
        "}",
    ]
    profile = "\n    ".join([f"rank-profile {params.name} inherits default {{", *lines]) + "\n}\n"
    note = (
        "The model scores a whole list, so it runs in Vespa's global phase. Paste "
        f"{params.output}.profile into the schema, and keep the expression beside that as {file}. "
        "In place of `default`, inherit the profile that has your first phase and functions. The "
        f"list is the best {RERANK_COUNT} hits: set rerank-count to the length of training's lists."
    )
    return terms, profile, note


def _check(model: Model, params: ExportParams) -> None:
    if any(each.form == "z" for each in model.relative or ()):
        raise UserError(
            "Vespa has no z-score, which this model takes within each query. Use "
            "export.format=onnx, or train with relative.forms=[minmax,rank]. Or train with "
            "+experiment=ltr_best, which scores row by row."
        )
    if not re.fullmatch(r"[A-Za-z_]\w*", params.name, re.ASCII):
        raise UserError(
            f"Vespa cannot call a rank profile {params.name!r}. Give export.name only letters, "
            "underscores and, after the first, digits."
        )


def _rounded(value: str, least: float, infinity: float) -> str:
    """`value` as a float32, with 0 for any size under `least`, and a stand-in for infinity.

    That 0 has no sign, which Vespa's sort would heed.
    """
    small = first_doubles(np.array([least])).item()
    rounded = f"reduce(tensor<float>(x[1]):[{value}], sum)"
    return (
        f"if (fabs({value}) < {small}, 0, if ({value} >= {_OVERFLOW}, {infinity}, "
        f"if ({value} <= {-_OVERFLOW}, {-infinity}, {rounded})))"
    )
