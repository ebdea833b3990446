"""XGBoost's tree dump, as the Elasticsearch and OpenSearch ranking plugins read it."""

from stages.core.types import Model, Tree
from stages.model.export.limits import CACHED_NODE_BYTES, PLUGIN_CACHE, REQUEST
from stages.model.export.nested import (
    Node,
    as_json,
    depths,
    lift_above_zero,
    nest,
    numeric_trees,
    sent_left_when_missing,
)
from stages.model.export.params import Converted, ExportParams
from stages.model.trees import LARGEST, decimals


def to_elasticsearch(model: Model, params: ExportParams) -> Converted:
    return _for_plugin(model, params, "Elasticsearch's ranking plugin", "1.5.9")


def to_opensearch(model: Model, params: ExportParams) -> Converted:
    return _for_plugin(model, params, "OpenSearch's ranking plugin", "3.8")


def _for_plugin(model: Model, params: ExportParams, plugin: str, missing_since: str) -> Converted:
    """`missing_since` is the first version of `plugin` that follows branches for missing values."""
    trees = numeric_trees(model, plugin)
    shift, notes = lift_above_zero(model, trees)
    dumped = [_dump_tree(tree, model.schema.names) for tree in trees]
    # Last, so that the other leaves are summed while the total is small and precise.
    dumped.append({"nodeid": 0, "leaf": float(model.task.intercept[0]) + shift})
    follows_missing = bool(sent_left_when_missing(model)) and not params.missing_as_zero
    if follows_missing:
        notes.append(
            f"The model has branches for missing values, which {plugin} follows from version "
            f"{missing_since}. For an earlier one, train with 0 in the gaps."
        )
    content, forest = as_json(dumped), model.forest
    notes += REQUEST.notes(len(content), forest)
    notes += PLUGIN_CACHE.notes(CACHED_NODE_BYTES * len(forest.nodes), forest)
    return Converted(content, tuple(notes), True, shift, follows_missing)


def _dump_tree(tree: Tree, names: tuple[str, ...]) -> Node:
    nodes, depth = tree.nodes, depths(tree)
    thresholds = decimals(nodes["threshold"].clip(-LARGEST, LARGEST))
    values = decimals(nodes["value"])

    def split(node: int, left: Node, right: Node) -> Node:
        return {
            "nodeid": node,
            "depth": depth[node],
            "split": names[nodes["feature"][node]],
            "split_condition": thresholds[node],
            "yes": left["nodeid"],
            "no": right["nodeid"],
            "missing": (left if nodes["default_left"][node] else right)["nodeid"],
            "children": [left, right],
        }

    return nest(tree, lambda node: {"nodeid": node, "leaf": values[node]}, split)
