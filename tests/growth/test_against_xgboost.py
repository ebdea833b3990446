import json

import numpy as np
import pytest

from tests.growth.growing import categorical, grow, problem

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


def reference_tree(x, pairs, settings, **matrix):
    settings = {
        name: json.dumps(value) if name == "interaction_constraints" else value
        for name, value in settings.items()
    }
    booster = xgboost.train(
        {"tree_method": "hist", "max_bin": 255, "nthread": 1, "base_score": 0.0, **settings},
        xgboost.DMatrix(x, np.zeros(len(x)), **matrix),
        num_boost_round=1,
        obj=lambda *_: (pairs[:, 0].copy(), pairs[:, 1].copy()),
    )
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    tree = {name: np.array(values) for name, values in model["trees"][0].items()}
    return {**tree, "added": booster.predict(xgboost.DMatrix(x, **matrix))}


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


@pytest.mark.parametrize("missing", [0.0, 0.2])
@pytest.mark.parametrize(
    ("count", "control"),
    [(3, {}), (9, {"max_cat_to_onehot": 10}), (12, {}), (40, {"max_cat_threshold": 5}), (300, {})],
)
def test_categorical_splits_equal_xgboosts(backend, count, control, missing):
    x, pairs = problem(4000, features=3, missing=missing)
    random = np.random.default_rng(2)
    codes = random.integers(count, size=len(x))
    pairs[:, 0] += random.normal(size=count)[codes].astype(np.float32)
    x[:, 1] = np.where(np.isnan(x[:, 1]), np.nan, codes)
    x[:, [0, 2]] = x[:, [0, 2]].round(1)
    settings = {"max_depth": 3, "min_child_weight": 0.1, **control}
    tree, added = grow(backend, x, pairs, edit=categorical({1: count}), **settings)
    expected = reference_tree(
        x, pairs, settings, feature_types=list("qcq"), enable_categorical=True
    )

    assert tree.nodes["category_words"].any()
    np.testing.assert_allclose(added, expected["added"], rtol=1e-5, atol=1e-7)
    # A set and its complement can tie, so only the root's is compared code by code.
    root = tree.nodes[0]
    assert root["feature"] == expected["split_indices"][0]
    if root["category_words"] and missing:
        bits = np.unpackbits(tree.categories.view(np.uint8), bitorder="little")
        found = np.flatnonzero(bits[: 32 * root["category_words"]])
        np.testing.assert_array_equal(
            found, expected["categories"][: expected["categories_sizes"][0]]
        )


def test_more_bins_than_a_byte_holds(backend):
    x, pairs = problem(3000, missing=0.1)
    settings = {"max_depth": 3, "min_child_weight": 15.0, "max_bin": 700}
    tree, added = grow(backend, x, pairs, **settings)
    expected = reference_tree(x, pairs, settings)
    inner = tree.nodes["left"] >= 0
    np.testing.assert_array_equal(
        tree.nodes["threshold"][inner], expected["split_conditions"][inner].astype(np.float32)
    )
    np.testing.assert_allclose(added, expected["added"], rtol=1e-5, atol=1e-7)
