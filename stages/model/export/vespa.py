"""Vespa's two forms of a model. It compares doubles, where training rounded them to float32."""

import re

import numpy as np

from stages.core.errors import UserError
from stages.core.types import Model, Tree
from stages.ingest.spelling import listed
from stages.model.export.dump import dump_tree
from stages.model.export.nested import as_json, nest, numeric_trees
from stages.model.export.params import Converted, ExportParams
from stages.model.trees import doubles_around, first_doubles, just_below

# A split's name is pasted into a ranking expression, so nothing but a feature may be there.
_RANK_FEATURE = re.compile(r"[A-Za-z_]\w*(\([\w., ]*\))?(\.\w+)*", re.ASCII)


def to_vespa_expression(model: Model, params: ExportParams) -> Converted:
    """A ranking expression, whose thresholds Vespa keeps as doubles."""
    terms = [_expression(tree, model.schema.names) for tree in _trees(model)]
    terms.append(repr(float(model.task.intercept[0])))
    content = (" +\n".join(terms) + "\n").encode()
    return Converted(content, gives_margins=True, doubles=doubles_around)


def to_vespa(model: Model, params: ExportParams) -> Converted:
    """A tree dump, whose thresholds Vespa casts to float32.

    A threshold is a training value, and the double that it came from may lie just under it. So
    the split moves down by one float32, where values are rare.
    """
    names = model.schema.names
    dumped = [dump_tree(t, names, _dumped_thresholds, np.ndarray.tolist) for t in _trees(model)]
    dumped.append({"nodeid": 0, "leaf": float(model.task.intercept[0])})
    note = (
        "Vespa casts this form's thresholds to float32, so a value one float32 step under a "
        "threshold can go the wrong way. export.format=vespa_expression is exact."
    )
    return Converted(
        as_json(dumped), (note,), gives_margins=True, last_left=_last_left, doubles=_first_right
    )


def _trees(model: Model) -> list[Tree]:
    trees, names = numeric_trees(model, "Vespa"), model.schema.names
    used = (names[feature] for feature in np.unique(model.forest.nodes["feature"]) if feature >= 0)
    if unfit := [name for name in used if not _RANK_FEATURE.fullmatch(name)]:
        raise UserError(
            f"Vespa needs each feature to be a rank feature or a function, unlike {listed(unfit)}. "
            "Give names such as bm25(title) or price in export.feature_names."
        )
    return trees


def _expression(tree: Tree, names: tuple[str, ...]) -> str:
    nodes = tree.nodes
    bounds, values = first_doubles(nodes["threshold"]).tolist(), nodes["value"].tolist()

    def split(node: int, left: str, right: str) -> str:
        name, bound = names[nodes["feature"][node]], bounds[node]
        # Any comparison with NaN is false.
        test = f"!({name} >= {bound})" if nodes["default_left"][node] else f"{name} < {bound}"
        return f"if ({test}, {left}, {right})"

    return nest(tree, lambda node: repr(values[node]), split)


def _stays(thresholds: np.ndarray) -> np.ndarray:
    """Where a float32 step is 1, the step under a threshold is the next count, and not rare."""
    return thresholds - just_below(thresholds) == 1


def _dumped_thresholds(thresholds: np.ndarray) -> list[float]:
    """Doubles that are also right in the early releases, which do not cast them."""
    first = first_doubles(thresholds)
    return np.where(_stays(thresholds), first, np.nextafter(first, -np.inf)).tolist()


def _last_left(thresholds: np.ndarray) -> np.ndarray:
    return just_below(np.where(_stays(thresholds), thresholds, just_below(thresholds)))


def _first_right(thresholds: np.ndarray) -> np.ndarray:
    return np.where(_stays(thresholds), thresholds, first_doubles(thresholds))
