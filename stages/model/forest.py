"""Builds, cuts and checks the flat arrays of a forest."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stages.core.types import NODE, Forest, Model, Tree


def join_trees(trees: Sequence[Tree]) -> Forest:
    """One forest of copies of the trees, in order."""
    # Joined as bytes: np.concatenate compares record types field by field for every tree.
    nodes = bytearray().join(tree.nodes.tobytes() for tree in trees)
    return Forest(
        np.frombuffer(nodes, NODE),
        np.cumsum([0, *(len(tree.nodes) for tree in trees)], dtype=np.int64),
        np.concatenate([np.empty(0, np.uint32), *(tree.categories for tree in trees)]),
        np.cumsum([0, *(len(tree.categories) for tree in trees)], dtype=np.int64),
    )


def scoring_forest(model: Model) -> Forest:
    """The trees that predictions use: all of them, or those through the best round."""
    # A stored array forgets that its records are aligned, and numba would compile for it anew.
    forest = replace(model.forest, nodes=model.forest.nodes.view(NODE))
    if model.best_round is None:
        return forest
    return slice_forest(forest, 0, (model.best_round + 1) * model.task.outputs)


def slice_forest(forest: Forest, first: int, end: int) -> Forest:
    """The trees from `first` up to `end`, which share their nodes with `forest`."""
    nodes, words = forest.node_starts[first : end + 1], forest.category_starts[first : end + 1]
    return Forest(
        forest.nodes[nodes[0] : nodes[-1]],
        nodes - nodes[0],
        forest.categories[words[0] : words[-1]],
        words - words[0],
    )


def tree_of_each_node(forest: Forest) -> np.ndarray:
    """int64 (nodes,): the number of the tree that each node belongs to."""
    return np.repeat(np.arange(len(forest)), np.diff(forest.node_starts))


def split_features(forest: Forest) -> list[int]:
    """The features that some tree splits on, in rising order."""
    features = forest.nodes["feature"]
    return np.unique(features[features >= 0]).tolist()


def check_model(model: Model) -> None:
    """Raises ValueError unless every walk ends in a leaf, with every index in bounds."""
    forest, intercept = model.forest, model.task.intercept
    nodes = forest.nodes
    _require(intercept.dtype == np.float32 and intercept.ndim == 1, "the intercept is misshapen")
    _require(len(intercept) > 0 and np.isfinite(intercept).all(), "it has no finite intercept")
    _require(
        _partitions(forest.node_starts, len(nodes), least=1)
        and _partitions(forest.category_starts, len(forest.categories), least=0)
        and len(forest.node_starts) == len(forest.category_starts),
        "the trees' starts do not match their contents",
    )
    rounds, left_over = divmod(len(forest), model.task.outputs)
    _require(not left_over, "its last round lacks a tree")
    _require(model.best_round in (None, *range(rounds)), "best_round is not one of its rounds")
    features = len(model.schema.names)
    _require(all(0 <= f < features for f in model.schema.categories), "categories lack a feature")
    _require(
        all(
            0 <= each.feature < features and each.feature not in model.schema.categories
            for each in model.relative or ()
        ),
        "a relative feature has no numeric source",
    )
    features += len(model.relative or ())

    tree = tree_of_each_node(forest)
    index = np.arange(len(nodes)) - forest.node_starts[tree]
    feature, left = nodes["feature"], nodes["left"]
    first_word, words = nodes["category_start"].astype(np.int64), nodes["category_words"]
    has_children = (index < left) & (left < np.diff(forest.node_starts)[tree] - 1)
    has_set = (first_word >= 0) & (first_word + words <= np.diff(forest.category_starts)[tree])
    is_leaf = feature == -1
    for fault, is_sound in {
        "an unknown feature": (feature >= -1) & (feature < features),
        "children out of place": np.where(is_leaf, left == -1, has_children),
        "a category set out of place": is_leaf | (words == 0) | ((words > 0) & has_set),
        "no threshold": is_leaf | (words > 0) | ~np.isnan(nodes["threshold"]),
        "no value": ~is_leaf | ~np.isnan(nodes["value"]),
    }.items():
        if not is_sound.all():
            node = is_sound.argmin()
            raise ValueError(f"node {index[node]} of tree {tree[node]} has {fault}")
    first_children = np.sort((forest.node_starts[tree] + left)[~is_leaf])
    _require((np.diff(first_children) >= 2).all(), "two splits share a child")


def _partitions(starts: np.ndarray, total: int, least: int) -> bool:
    in_range = len(starts) > 0 and starts[0] == starts.min() == 0 and starts[-1] == total
    return bool(in_range and (np.diff(starts) >= least).all())


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
