import json

import numpy as np
import pytest

from tests.growth.growing import grow, problem

xgboost = pytest.importorskip("xgboost")

CONTROLS = [
    {},
    {"max_depth": 1},
    {"reg_lambda": 30.0},
    {"reg_lambda": 0.0},
    {"reg_alpha": 4.0},
    {"min_child_weight": 40.0},
    {"min_split_loss": 8.0},
    {"max_delta_step": 0.4},
    {"learning_rate": 0.05},
    {"max_leaves": 11},
    {"grow_policy": "lossguide", "max_leaves": 9},
    {"grow_policy": "lossguide", "max_leaves": 40, "max_depth": 0},
    {"monotone_constraints": (-1, 0, 0, 0, 1)},
    {"interaction_constraints": ((0, 2), (1, 4))},
]


def reference_tree(x, pairs, settings):
    settings = {
        name: json.dumps(value) if name == "interaction_constraints" else value
        for name, value in settings.items()
    }
    booster = xgboost.train(
        {"tree_method": "hist", "max_bin": 255, "nthread": 1, "base_score": 0.0, **settings},
        xgboost.DMatrix(x, np.zeros(len(x))),
        num_boost_round=1,
        obj=lambda *_: (pairs[:, 0].copy(), pairs[:, 1].copy()),
    )
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    return {name: np.array(values) for name, values in model["trees"][0].items()}


@pytest.mark.parametrize("missing", [0.0, 0.2])
@pytest.mark.parametrize("control", CONTROLS, ids=str)
def test_the_tree_equals_xgboosts_node_for_node(cpu, control, missing):
    x, pairs = problem(1500, missing=missing)
    settings = {"max_depth": 4, "min_child_weight": 15.0, **control}
    nodes = grow(cpu, x, pairs, **settings)[0].nodes
    expected = reference_tree(x, pairs, settings)

    assert len(nodes) > 1
    np.testing.assert_array_equal(nodes["left"], expected["left_children"])
    inner = nodes["left"] >= 0
    conditions = expected["split_conditions"].astype(np.float32)
    np.testing.assert_array_equal(nodes["feature"][inner], expected["split_indices"][inner])
    np.testing.assert_array_equal(nodes["threshold"][inner], conditions[inner])
    np.testing.assert_array_equal(nodes["default_left"][inner], expected["default_left"][inner])
    np.testing.assert_allclose(nodes["value"][~inner], conditions[~inner], rtol=1e-5, atol=1e-7)
    np.testing.assert_allclose(nodes["gain"][inner], expected["loss_changes"][inner], atol=1e-3)
    np.testing.assert_allclose(nodes["cover"], expected["sum_hessian"], rtol=1e-5)
