"""The body of `PUT _ml/trained_models/ID`, for Elasticsearch's built-in learning to rank."""

from dataclasses import replace
from typing import Any

import numpy as np

from stages.core.errors import UserError
from stages.core.types import Model, Schema, Tree
from stages.ingest.messages import listed
from stages.model.export.limits import REQUEST
from stages.model.export.nested import Node, as_json, lift_above_zero, numeric_trees
from stages.model.export.params import Converted, ExportParams, read_settings_file
from stages.model.forest import split_features
from stages.model.trees import LARGEST, constant_tree, doubles_around, first_doubles

# A field's script reads its value into x, and then scores it. A score may not be negative.
_READ_NUMBER = "def v = doc[params.field].value; double x = v instanceof Boolean ? (v ? 1 : 0) : v;"
_READ_DATE = (
    "def t = doc[params.field].value.toInstant(); "
    "double x = (t.getEpochSecond() * 1000000L + t.getNano() / 1000) / 86400e6;"
)
_SCORE_VALUE = "return Math.max(x - params.offset, 0);"
_SCORE_COUNT = (
    "float value = (float) (x - params.offset); int reached = 0; "
    "for (def threshold : params.thresholds) { if (value >= threshold) { reached++; } } "
    "return reached;"
)


def to_elasticsearch_builtin(model: Model, params: ExportParams) -> Converted:
    """The trees, and for each feature a query whose score is what those trees compare."""
    schema, trees = model.schema, numeric_trees(model, "Elasticsearch")
    shift, notes = lift_above_zero(model, trees)
    trees.append(constant_tree(float(model.task.intercept[0]) + shift))
    # Elasticsearch runs the query of every feature listed, and wants at least one.
    places = {feature: place for place, feature in enumerate(split_features(model.forest) or [0])}
    names = [schema.names[feature] for feature in places]

    queries = _read_queries(params.feature_queries, schema.names)
    fields = [feature for feature in places if schema.names[feature] not in queries]
    counted = _counted_thresholds(model, fields)
    queries |= {schema.names[f]: _field_query(schema, f, counted.get(f)) for f in fields}
    if fields:
        notes.append(
            f"Elasticsearch reads {listed([schema.names[f] for f in fields])} from the documents' "
            "fields of those names. Give other features' queries in export.feature_queries."
        )
    if dates := [schema.names[feature] for feature in fields if feature in schema.dates]:
        notes.append(f"Map {listed(dates)} as date fields. The model turns them into days.")
    extractors = [
        {"query_extractor": {"feature_name": name, "query": queries[name]}} for name in names
    ]
    common = {"feature_names": names, "target_type": "regression"}
    ensemble = common | {
        "trained_models": [
            {"tree": common | {"tree_structure": _structure(_on_counts(tree, counted), places)}}
            for tree in trees
        ],
        "aggregate_output": {"weighted_sum": {}},
    }
    document = {
        "inference_config": {"learning_to_rank": {"feature_extractors": extractors}},
        "definition": {"trained_model": {"ensemble": ensemble}},
    }
    content = as_json(document)
    return Converted(
        content,
        (*notes, *REQUEST.notes(len(content), model.forest)),
        gives_margins=True,
        shift=shift,
        subtracts_offsets=tuple(fields),
        converts_dates=tuple(fields),
        doubles=doubles_around,
    )


def _read_queries(file: str | None, names: tuple[str, ...]) -> dict[str, Any]:
    if file is None:
        return {}
    place = f"export.feature_queries={file}"
    queries = read_settings_file("export.feature_queries", file)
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


def _counted_thresholds(model: Model, fields: list[int]) -> dict[int, np.ndarray]:
    """The distinct thresholds, rising, of each field whose values under 0 must be told from 0.

    Such a field scores the number of these that its value reaches. In any other, every negative
    value goes where 0 goes.
    """
    nodes = model.forest.nodes
    thresholds = nodes["threshold"].clip(-LARGEST, LARGEST)
    own = {feature: np.unique(thresholds[nodes["feature"] == feature]) for feature in fields}
    return {feature: each for feature, each in own.items() if (each <= 0).any()}


def _on_counts(tree: Tree, counted: dict[int, np.ndarray]) -> Tree:
    """The same tree, for counted fields' scores in place of their values."""
    nodes = tree.nodes.copy()
    for feature in counted.keys() & set(nodes["feature"].tolist()):
        splits = nodes["feature"] == feature
        own = nodes["threshold"][splits].clip(-LARGEST, LARGEST)
        nodes["threshold"][splits] = counted[feature].searchsorted(own) + 0.5
    return replace(tree, nodes=nodes)


def _field_query(schema: Schema, feature: int, counted: np.ndarray | None) -> Node:
    """A query that scores the feature's field. A document without the field does not match."""
    name = schema.names[feature]
    if "{{" in name:
        raise UserError(
            f"Elasticsearch would read {name!r} as a template. Give other names in "
            "export.feature_names."
        )
    read = _READ_DATE if feature in schema.dates else _READ_NUMBER
    score = _SCORE_VALUE if counted is None else _SCORE_COUNT
    settings: Node = {"field": name, "offset": (schema.offsets or {}).get(feature, 0.0)}
    if counted is not None:
        settings["thresholds"] = counted.tolist()
    script = {"source": f"{read} {score}", "params": settings}
    return {"script_score": {"query": {"exists": {"field": name}}, "script": script}}


def _structure(tree: Tree, places: dict[int, int]) -> list[Node]:
    """The tree's nodes as a flat list. `places` has each feature's place in `feature_names`."""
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
