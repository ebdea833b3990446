"""XGBoost's tree dump, as the Elasticsearch and OpenSearch ranking plugins and Vespa read it."""

import math
import re
from collections.abc import Callable

import numpy as np

from pipelines.errors import UserError
from stages.export.nested import Node, as_json, depths, nest, numeric_trees, sent_left_when_missing
from stages.export.params import Converted, ExportParams
from stages.export.trees import LARGEST, decimals, just_below
from stages.ingest.spelling import listed
from stages.types import Model, Tree

# Vespa pastes a split's name into a ranking expression, so nothing but a feature may be there.
_RANK_FEATURE = re.compile(r"[A-Za-z_]\w*(\([\w., ]*\))?(\.\w+)*", re.ASCII)


def to_elasticsearch(model: Model, params: ExportParams) -> Converted:
    trees = numeric_trees(model, "Elasticsearch's ranking plugin")
    if (gapped := sent_left_when_missing(model)) and not params.missing_as_zero:
        raise UserError(
            "Elasticsearch's ranking plugin has no branch for a missing value, and the model has "
            f"learnt one for {listed(gapped)}. Train with 0 in the gaps, or accept that they are "
            "scored as 0 with export.missing_as_zero=true."
        )
    return _for_lucene(model, trees, follows_missing=False)


def to_opensearch(model: Model, params: ExportParams) -> Converted:
    trees = numeric_trees(model, "OpenSearch's ranking plugin")
    follows_missing = bool(sent_left_when_missing(model)) and not params.missing_as_zero
    return _for_lucene(model, trees, follows_missing)


def to_vespa(model: Model, params: ExportParams) -> Converted:
    trees, names = numeric_trees(model, "Vespa"), model.schema.names
    used = (names[feature] for feature in np.unique(model.forest.nodes["feature"]) if feature >= 0)
    if unfit := [name for name in used if not _RANK_FEATURE.fullmatch(name)]:
        raise UserError(
            f"Vespa needs each feature to be a rank feature or a function, unlike {listed(unfit)}. "
            "Give names such as bm25(title) or price in export.feature_names."
        )
    dumped = [_dump(tree, names, _double_thresholds, np.ndarray.tolist) for tree in trees]
    constant = {"nodeid": 0, "leaf": float(model.task.intercept[0])}
    return Converted(as_json([*dumped, constant]), gives_margins=True)


def _for_lucene(model: Model, trees: list[Tree], follows_missing: bool) -> Converted:
    """Lucene refuses a negative score, so the constant tree lifts the lowest one above zero."""
    intercept = float(model.task.intercept[0])
    lowest = intercept + math.fsum(t.nodes["value"][t.nodes["left"] < 0].min() for t in trees)
    shift = float(max(0, math.ceil(0.01 - lowest)))
    dumped = [_dump(tree, model.schema.names, decimals, decimals) for tree in trees]
    # Last, so that the other leaves are summed while the total is small and precise.
    dumped.append({"nodeid": 0, "leaf": intercept + shift})
    notes = [f"Every score is {shift:g} higher there, because none may be negative."] * (shift > 0)
    if follows_missing:
        notes.append(
            "The model has branches for missing values, which OpenSearch follows only in releases "
            "since July 2026. For an earlier one, train with 0 in the gaps."
        )
    return Converted(as_json(dumped), tuple(notes), True, shift, follows_missing)


def _double_thresholds(thresholds: np.ndarray) -> list[float]:
    """Vespa compares doubles. These part them as rounding to float32 first would."""
    halfway = (thresholds.astype(np.float64) + np.maximum(just_below(thresholds), -LARGEST)) / 2
    return np.nextafter(halfway, thresholds.astype(np.float64)).tolist()


def _dump(
    tree: Tree,
    names: tuple[str, ...],
    write_thresholds: Callable[[np.ndarray], list[float]],
    write_leaves: Callable[[np.ndarray], list[float]],
) -> Node:
    nodes, depth = tree.nodes, depths(tree)
    thresholds = write_thresholds(nodes["threshold"].clip(-LARGEST, LARGEST))
    values = write_leaves(nodes["value"])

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
