"""What the search engines' formats share: one output, numeric splits, and trees that nest."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from pipelines.errors import UserError
from stages.export.trees import is_categorical, split_forest
from stages.ingest.spelling import listed
from stages.types import Model, Tree

# Java's JSON readers stop at 1,000 levels, and a level of a tree can take two.
_DEEPEST = 200

Node = dict[str, Any]


def numeric_trees(model: Model, target: str) -> list[Tree]:
    """The model's trees, if `target` can hold them."""
    nodes, names = model.forest.nodes, model.schema.names
    if model.task.outputs > 1:
        raise UserError(
            f"{target} gives a document one score, and this {model.task.objective} model gives "
            f"{model.task.outputs}. Use export.format=xgboost or onnx."
        )
    if categorical := [names[f] for f in np.unique(nodes["feature"][is_categorical(nodes)])]:
        raise UserError(
            f"{target} has no categorical splits, and the model splits on the categories of "
            f"{listed(categorical)}. Train with a 0/1 column for each category, or use "
            "export.format=xgboost or onnx."
        )
    trees = split_forest(model.forest)
    if (depth := max((max(depths(tree)) for tree in trees), default=0)) > _DEEPEST:
        raise UserError(
            f"{target} reads trees as nested JSON, and one here is {depth} levels deep. "
            f"Train with tree.max_depth of at most {_DEEPEST}."
        )
    return trees


def depths(tree: Tree) -> list[int]:
    depth = [0] * len(tree.nodes)
    for node, left in enumerate(tree.nodes["left"].tolist()):
        if left >= 0:
            depth[left] = depth[left + 1] = depth[node] + 1
    return depth


def nest(tree: Tree, leaf: Callable[[int], Node], split: Callable[[int, Node, Node], Node]) -> Node:
    """Builds from the last node back, as children come after their parent."""
    built: dict[int, Node] = {}
    for node, left in reversed(list(enumerate(tree.nodes["left"].tolist()))):
        built[node] = leaf(node) if left < 0 else split(node, built[left], built[left + 1])
    return built[0]


def sent_left_when_missing(model: Model) -> list[str]:
    """Training on data without gaps sends missing values right, so these features had some."""
    nodes = model.forest.nodes
    features = nodes["feature"][(nodes["feature"] >= 0) & (nodes["default_left"] != 0)]
    return [model.schema.names[feature] for feature in np.unique(features)]


def as_json(document: Any) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode() + b"\n"
