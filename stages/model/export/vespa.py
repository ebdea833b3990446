"""A model as a Vespa ranking expression.

Vespa compares doubles, where training rounded them to float32, so each threshold is written as the
double at which that rounding changes. Vespa's import of XGBoost's dump cannot hold such a number.
"""

import re

from stages.core.errors import UserError
from stages.core.types import Model, Tree
from stages.ingest.messages import listed
from stages.model.export.nested import nest, numeric_trees
from stages.model.export.params import Converted, ExportParams
from stages.model.export.vespa_profile import PREFIX, global_phase
from stages.model.relative import used_features
from stages.model.trees import doubles_around, first_doubles

# A split's name is pasted into a ranking expression, so nothing but a feature may be there.
_RANK_FEATURE = re.compile(r"[A-Za-z_]\w*(\([\w., ]*\))?(\.\w+)*", re.ASCII)


def to_vespa_expression(model: Model, params: ExportParams) -> Converted:
    """The sum of an `if` expression for each tree, and the intercept."""
    offsets = model.schema.offsets or {}
    values = [
        f"{name} - ({offsets[feature]!r})" if feature in offsets else name
        for feature, name in enumerate(model.schema.names)
    ]
    trees, profile, notes = _trees(model), None, []
    if model.relative:
        values, profile, note = global_phase(model, values, params)
        notes.append(note)
    terms = [_expression(tree, values) for tree in trees]
    terms.append(repr(float(model.task.intercept[0])))
    content = (" +\n".join(terms) + "\n").encode()
    return Converted(
        content,
        tuple(notes),
        gives_margins=True,
        subtracts_offsets=tuple(offsets),
        doubles=doubles_around,
        profile=profile,
    )


def _trees(model: Model) -> list[Tree]:
    trees, names = numeric_trees(model, "Vespa", sees_lists=True), model.schema.names
    used = [names[feature] for feature in used_features(model)]
    if unfit := [name for name in used if not _RANK_FEATURE.fullmatch(name)]:
        raise UserError(
            f"Vespa needs each feature to be a rank feature or a function, unlike {listed(unfit)}. "
            "Give names such as bm25(title) or price in export.feature_names."
        )
    if model.relative and (taken := [name for name in used if name.startswith(PREFIX)]):
        raise UserError(
            f"The rank profile's own functions begin with {PREFIX}, as {listed(taken)} would. "
            "Give other names in export.feature_names."
        )
    return trees


def _expression(tree: Tree, features: list[str]) -> str:
    """`features` has the expression that gives each feature's value."""
    nodes = tree.nodes
    bounds, values = first_doubles(nodes["threshold"]).tolist(), nodes["value"].tolist()

    def split(node: int, left: str, right: str) -> str:
        name, bound = features[nodes["feature"][node]], bounds[node]
        # Any comparison with NaN is false.
        test = f"!({name} >= {bound})" if nodes["default_left"][node] else f"{name} < {bound}"
        return f"if ({test}, {left}, {right})"

    return nest(tree, lambda node: repr(values[node]), split)
