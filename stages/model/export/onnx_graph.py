"""A model as an ONNX graph: any relative features, a TreeEnsembleRegressor, then the link."""

import json
from collections import defaultdict
from typing import Any

import numpy as np

from stages.core.errors import UserError
from stages.core.types import Model, Tree
from stages.model import link_of, model_digest
from stages.model.export.inputs import describe_inputs
from stages.model.export.params import Converted, ExportParams
from stages.model.trees import constant_tree, right_going_codes, split_forest

_OPERATORS = {"identity": "Identity", "logistic": "Sigmoid", "log": "Exp", "softmax": "Softmax"}
# Old versions, which runtimes have read since 2022.
_OPSETS = {"": 13, "ai.onnx.ml": 3}
_IR_VERSION = 8


def to_onnx(model: Model, params: ExportParams) -> Converted:
    try:
        from onnx import TensorProto, helper
    except ImportError:
        raise UserError("export.format=onnx needs ONNX: pip install onnx.") from None

    def matrix(name: str, width: int) -> Any:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", width])

    schema, outputs = model.schema, model.task.outputs
    inputs, opsets = [matrix("features", len(schema.names))], _OPSETS
    columns, nodes, constants, notes = "features", [], [], []
    if model.relative:
        from stages.model.export.onnx_relative import OPSET, RelativeGraph

        relative = RelativeGraph(model.relative, params.missing_as_zero)
        columns, nodes, constants = relative.columns, relative.nodes, relative.constants
        inputs.append(helper.make_tensor_value_info("qid", TensorProto.INT64, ["rows"]))
        opsets = opsets | {"": OPSET}
        notes.append(
            "The model scores a whole list. Give all of a query's rows in one call, with an int64 "
            "query id for each row in the input `qid`."
        )
    ensemble = helper.make_node(
        "TreeEnsembleRegressor",
        [columns],
        ["margin"],
        domain="ai.onnx.ml",
        n_targets=outputs,
        base_values=model.task.intercept.tolist(),
        **_attributes(model),
    )
    link = helper.make_node(_OPERATORS[link_of(model.task)], ["margin"], ["score"])
    graph = helper.make_graph(
        [*nodes, ensemble, link],
        params.name,
        inputs,
        [matrix("score", outputs), matrix("margin", outputs)],
        constants,
    )
    document = helper.make_model(
        graph,
        producer_name="rankline",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
    )
    helper.set_model_props(
        document,
        {
            "model_digest": model_digest(model),
            "feature_names": json.dumps(schema.names),
            **{key: json.dumps(value) for key, value in describe_inputs(schema).items()},
        },
    )
    return Converted(document.SerializeToString(), tuple(notes))


def _attributes(model: Model) -> dict[str, Any]:
    """The operator's lists, which have an item for each test, and for each leaf, of every tree."""
    columns: dict[str, list[Any]] = defaultdict(list)
    # The operator wants a tree, even in a model of no rounds.
    for index, tree in enumerate(split_forest(model.forest) or [constant_tree(0)]):
        for node, mode, feature, value, if_true, if_false, if_missing in _tests(tree):
            columns["nodes_treeids"].append(index)
            columns["nodes_nodeids"].append(node)
            columns["nodes_modes"].append(mode)
            columns["nodes_featureids"].append(feature)
            columns["nodes_values"].append(value)
            columns["nodes_truenodeids"].append(if_true)
            columns["nodes_falsenodeids"].append(if_false)
            columns["nodes_missing_value_tracks_true"].append(int(if_missing))
        leaves = np.flatnonzero(tree.nodes["left"] < 0)
        columns["target_treeids"] += [index] * len(leaves)
        columns["target_nodeids"] += leaves.tolist()
        columns["target_ids"] += [index % model.task.outputs] * len(leaves)
        columns["target_weights"] += tree.nodes["value"][leaves].tolist()
    return columns


def _tests(tree: Tree) -> list[tuple[int, str, int, float, int, int, bool]]:
    """Each node's id, mode, feature, value, true and false children, and outcome for NaN.

    A categorical split becomes a chain of tests for equality, numbered after the tree's own nodes.
    """
    tests, spare = [], len(tree.nodes)
    fields = ["feature", "left", "threshold", "category_words", "default_left"]
    for node, (feature, left, threshold, words, to_left) in enumerate(tree.nodes[fields].tolist()):
        if left < 0:
            tests.append((node, "LEAF", 0, 0.0, 0, 0, False))
        elif not words:
            tests.append((node, "BRANCH_LT", feature, threshold, left, left + 1, bool(to_left)))
        else:
            codes = [*map(float, right_going_codes(tree, node))] or [np.inf]
            chain = [node, *range(spare, spare + len(codes) - 1), left]
            spare += len(codes) - 1
            tests += [
                (chain[i], "BRANCH_EQ", feature, code, left + 1, chain[i + 1], not to_left)
                for i, code in enumerate(codes)
            ]
    return tests
