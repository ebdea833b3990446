"""What the search engines' formats share: one output, numeric splits, and trees that nest."""

import json
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from stages.core.errors import UserError
from stages.core.types import Model, Tree
from stages.ingest.messages import listed
from stages.model.trees import is_categorical, split_forest
from stages.model.xgboost.writer import require_row_by_row

# Java's JSON readers stop at 1,000 levels, and a level of a tree can take two.
_DEEPEST = 200

Node = dict[str, Any]
T = TypeVar("T")


def numeric_trees(model: Model, target: str, *, sees_lists: bool = False) -> list[Tree]:
    """The model's trees. Refuses a model that the search engine called `target` cannot hold."""
    if not sees_lists:
        require_row_by_row(model, target)
    nodes, names = model.forest.nodes, model.schema.names
    others = "onnx" if model.relative else "xgboost or onnx"
    if model.task.outputs > 1:
        raise UserError(
            f"{target} gives a document one score, and this {model.task.objective} model gives "
            f"{model.task.outputs}. Use export.format={others}."
        )
    # A threshold on a category's code would meet the category itself there.
    on_categories = is_categorical(nodes) | np.isin(nodes["feature"], [*model.schema.categories])
    if categorical := [names[f] for f in np.unique(nodes["feature"][on_categories])]:
        raise UserError(
            f"{target} has no categorical splits, and the model splits on the categories of "
            f"{listed(categorical)}. Train with a 0/1 column for each category, or use "
            f"export.format={others}."
        )
    trees = split_forest(model.forest)
    if (depth := max((max(depths(tree)) for tree in trees), default=0)) > _DEEPEST:
        raise UserError(
            f"{target} cannot read very deep trees, and one here is {depth} levels deep. "
            f"Train with tree.max_depth of at most {_DEEPEST}."
        )
    return trees


def lift_above_zero(model: Model, trees: list[Tree]) -> tuple[float, list[str]]:
    """What to add to every score, as Lucene refuses a negative one, and a note that says so."""
    least = math.fsum(tree.nodes["value"][tree.nodes["left"] < 0].min() for tree in trees)
    shift = float(max(0, math.ceil(0.01 - (float(model.task.intercept[0]) + least))))
    note = f"Every score is {shift:g} higher there, because none may be negative."
    return shift, [note] if shift else []


def depths(tree: Tree) -> list[int]:
    """Each node's depth; the root's is 0."""
    depth = [0] * len(tree.nodes)
    for node, left in enumerate(tree.nodes["left"].tolist()):
        if left >= 0:
            depth[left] = depth[left + 1] = depth[node] + 1
    return depth


def nest(tree: Tree, leaf: Callable[[int], T], split: Callable[[int, T, T], T]) -> T:
    """The tree as one nested value, made by `leaf(node)` and `split(node, left, right)`."""
    built: dict[int, T] = {}
    for node, left in reversed(list(enumerate(tree.nodes["left"].tolist()))):
        built[node] = leaf(node) if left < 0 else split(node, built[left], built[left + 1])
    return built[0]


def sent_left_when_missing(model: Model) -> list[str]:
    """The features for which some split sends a missing value left.

    Training on data without gaps sends them all right, so these have learnt branches.
    """
    nodes = model.forest.nodes
    features = nodes["feature"][(nodes["feature"] >= 0) & (nodes["default_left"] != 0)]
    return [model.schema.names[feature] for feature in np.unique(features)]


def as_json(document: Any) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode() + b"\n"
