"""Solr's MultipleAdditiveTreesModel, which goes left when value <= float32(threshold + 1e-6)."""

import numpy as np

from stages.core.errors import UserError
from stages.core.types import Model, Tree
from stages.ingest.messages import listed
from stages.model.export.limits import ZOOKEEPER
from stages.model.export.nested import Node, as_json, nest, numeric_trees, sent_left_when_missing
from stages.model.export.params import Converted, ExportParams
from stages.model.forest import split_features
from stages.model.trees import LARGEST, is_numeric, just_below

_SLACK = np.float32(1e-6)
_MOST_RELATIVE_GAP = 1e-4
# LightGBM parts zero from the other values with thresholds of this size.
_LIGHTGBM_ZERO = 1e-35


def to_solr(model: Model, params: ExportParams) -> Converted:
    trees, names = numeric_trees(model, "Solr"), model.schema.names
    notes = _check_thresholds(model)
    has_missing = bool(sent_left_when_missing(model)) and not params.missing_as_zero
    roots = [_root(tree, names, has_missing) for tree in trees]
    roots.append({"value": str(model.task.intercept[0])})
    settings: Node = {"trees": [{"weight": "1", "root": root} for root in roots]}
    if has_missing:
        settings = {"isNullSameAsZero": False, **settings}
        notes.append(
            "The model has branches for missing values, which need Solr 9.2 or later. Give each "
            "feature that can be missing a defaultValue of NaN."
        )
    document = {
        "class": "org.apache.solr.ltr.model.MultipleAdditiveTreesModel",
        "name": params.name,
        # Solr computes every feature listed, and wants at least one.
        "features": [{"name": names[feature]} for feature in split_features(model.forest) or [0]],
        "params": settings,
    }
    content = as_json(document)
    return Converted(
        content,
        (*notes, *ZOOKEEPER.notes(len(content), model.forest)),
        gives_margins=True,
        follows_missing=has_missing,
        last_left=_last_left,
    )


def _written(thresholds: np.ndarray) -> np.ndarray:
    """The largest numbers that stay under `thresholds` once Solr has added its slack."""
    bound = np.maximum(just_below(thresholds), np.float32(-LARGEST))
    written = bound - _SLACK
    while (too_high := written + _SLACK > bound).any():
        written = np.where(too_high, just_below(written), written)
    return written


def _last_left(thresholds: np.ndarray) -> np.ndarray:
    """The largest value that Solr sends left at each threshold."""
    return _written(thresholds) + _SLACK


def _check_thresholds(model: Model) -> list[str]:
    """Refuses thresholds that Solr would move too far, and notes those that it moves a little.

    Adding the slack cannot give every float32. Near zero, it steps by about 1e-13.
    """
    splits = model.forest.nodes[is_numeric(model.forest.nodes)]
    thresholds = splits["threshold"].clip(-LARGEST, LARGEST)
    last_left = _last_left(thresholds)
    gaps = np.where(last_left < just_below(thresholds), thresholds - last_left, 0)
    is_zero = (thresholds == 0) | np.isclose(abs(thresholds), _LIGHTGBM_ZERO, atol=0)
    is_coarse = ~is_zero & (gaps > _MOST_RELATIVE_GAP * np.abs(thresholds))
    if is_coarse.any():
        names = [model.schema.names[feature] for feature in np.unique(splits["feature"][is_coarse])]
        raise UserError(
            "Solr adds 1e-6 to each threshold in float32, so it cannot split at values as small as "
            f"{np.abs(thresholds[is_coarse]).min():.1e}, as the model does for {listed(names)}. "
            "Scale up or round those features, and train again."
        )
    if not gaps.any():
        return []
    return [
        f"Solr has no exact form for {np.count_nonzero(gaps):,} of the thresholds. A value less "
        f"than {gaps.max():.1e} under one of them goes right instead of left."
    ]


def _root(tree: Tree, names: tuple[str, ...], has_missing: bool) -> Node:
    """Numbers are text, which Solr parses straight to float32."""
    nodes = tree.nodes
    thresholds = _written(nodes["threshold"])

    def split(node: int, left: Node, right: Node) -> Node:
        missing = {"missing": "left" if nodes["default_left"][node] else "right"}
        return {
            "feature": names[nodes["feature"][node]],
            "threshold": str(thresholds[node]),
            **(missing if has_missing else {}),
            "left": left,
            "right": right,
        }

    return nest(tree, lambda node: {"value": str(nodes["value"][node])}, split)
