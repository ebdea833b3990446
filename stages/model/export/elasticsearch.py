"""The body of `PUT _ml/trained_models/ID`, for Elasticsearch's built-in learning to rank."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from stages.core.errors import UserError
from stages.core.types import Model, Tree
from stages.ingest.spelling import listed
from stages.model.export.nested import Node, as_json, lift_above_zero, numeric_trees
from stages.model.export.params import Converted, ExportParams
from stages.model.trees import constant_tree, doubles_around, first_doubles


def to_elasticsearch_builtin(model: Model, params: ExportParams) -> Converted:
    trees = numeric_trees(model, "Elasticsearch")
    shift, notes = lift_above_zero(model, trees)
    trees.append(constant_tree(float(model.task.intercept[0]) + shift))
    # Elasticsearch runs the query of every feature listed, and wants at least one.
    used = np.unique(model.forest.nodes["feature"])
    places = {feature: place for place, feature in enumerate(used[used >= 0].tolist() or [0])}
    names = [model.schema.names[feature] for feature in places]

    queries = _read_queries(params.feature_queries, model.schema.names)
    if fields := [name for name in names if name not in queries]:
        if unfit := [name for name in fields if "{{" in name]:
            raise UserError(
                f"Elasticsearch would read {listed(unfit)} as a template. Give other names in "
                "export.feature_names."
            )
        notes.append(
            f"Elasticsearch reads {listed(fields)} from the documents' fields of those names, "
            "which may not be negative. Give other features' queries in export.feature_queries."
        )
    extractors = [
        {"query_extractor": {"feature_name": name, "query": queries.get(name) or _field(name)}}
        for name in names
    ]
    common = {"feature_names": names, "target_type": "regression"}
    ensemble = common | {
        "trained_models": [
            {"tree": common | {"tree_structure": _structure(tree, places)}} for tree in trees
        ],
        "aggregate_output": {"weighted_sum": {}},
    }
    document = {
        "inference_config": {"learning_to_rank": {"feature_extractors": extractors}},
        "definition": {"trained_model": {"ensemble": ensemble}},
    }
    return Converted(as_json(document), tuple(notes), True, shift, doubles=doubles_around)


def _read_queries(file: str | None, names: tuple[str, ...]) -> dict[str, Any]:
    if file is None:
        return {}
    place = f"export.feature_queries={file}"
    try:
        queries = json.loads(Path(file).expanduser().read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"{place} cannot be read as JSON: {error}.") from error
    if not isinstance(queries, dict) or not all(type(q) is dict and q for q in queries.values()):
        raise UserError(
            f"{place} must map features' names to queries, such as "
            '{"title_bm25": {"match": {"title": "{{query}}"}}}.'
        )
    if unknown := [name for name in queries if name not in names]:
        raise UserError(
            f"{place} names {listed(unknown)}, and the model's features are {listed(list(names))}."
        )
    return queries


def _field(name: str) -> Node:
    """A query whose score is the field's value. A document without the field does not match."""
    script = {"source": "doc[params.field].value", "params": {"field": name}}
    return {"script_score": {"query": {"exists": {"field": name}}, "script": script}}


def _structure(tree: Tree, places: dict[int, int]) -> list[Node]:
    thresholds = first_doubles(tree.nodes["threshold"]).tolist()
    nodes = tree.nodes[["feature", "left", "default_left", "value"]].tolist()
    return [
        {"node_index": node, "leaf_value": value}
        if left < 0
        else {
            "node_index": node,
            "split_feature": places[feature],
            "decision_type": "lt",
            "threshold": thresholds[node],
            "default_left": bool(to_left),
            "left_child": left,
            "right_child": left + 1,
        }
        for node, (feature, left, to_left, value) in enumerate(nodes)
    ]
