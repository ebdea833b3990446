import numpy as np
import pytest

from stages.growth import TreeParams
from stages.ingest import from_arrays
from stages.model.trees import split_forest
from stages.objective import ObjectiveParams
from stages.training import Settings, train
from tests.growth.growing import categorical, grow, leaf_values, problem
from tests.reference.trees import gain


def stumps(cpu, x, edit=None, **settings):
    """Many trees that learn from the same gradients."""
    data = from_arrays(x[:, None], x, backend=cpu)
    tree = TreeParams(0.0, extra_trees=True, **{"max_depth": 1, **settings})
    chosen = Settings(400, objective=ObjectiveParams("reg:squarederror"), tree=tree)
    return split_forest(train(edit(data, cpu) if edit else data, chosen, cpu).model.forest)


@pytest.mark.parametrize("policy", ["depthwise", "symmetric"])
def test_every_threshold_is_as_likely(cpu, policy):
    trees = stumps(cpu, np.arange(100.0) % 5, grow_policy=policy)
    thresholds, counts = np.unique([t.nodes["threshold"][0] for t in trees], return_counts=True)
    assert thresholds.tolist() == [1, 2, 3, 4]
    assert abs(counts - 100).max() < 35


def test_a_threshold_is_drawn_from_within_the_nodes_own_rows(cpu):
    trees = stumps(cpu, np.arange(100.0) % 5, max_depth=4, reg_lambda=0.0)
    assert {len(tree.nodes) for tree in trees} == {9}


@pytest.mark.parametrize("most", [4, 10])
def test_a_categorical_split_is_drawn_too(cpu, most):
    trees = stumps(cpu, np.arange(120.0) % 6, categorical({0: 6}), max_cat_to_onehot=most)
    assert len({int(tree.categories[0]) for tree in trees}) >= 3


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"monotone_constraints": (-1, 1), "chosen": [0, 1, 35]},
        {"grow_policy": "lossguide", "max_leaves": 9},
        {"grow_policy": "symmetric"},
    ],
    ids=str,
)
def test_both_devices_grow_one_tree_with_the_gains_that_its_rows_give(cpu, cuda, settings):
    x, pairs = problem(features=36, missing=0.2)
    settings = {"extra_trees": True, "max_depth": 4, "max_bin": 40, **settings}
    tree, added = grow(cpu, x, pairs, **settings)
    np.testing.assert_array_equal(added, leaf_values(tree.nodes, x))
    root, column = tree.nodes[0], x[:, tree.nodes["feature"][0]]
    left = np.where(np.isnan(column), root["default_left"] > 0, column < root["threshold"])
    assert root["gain"] == pytest.approx(gain(pairs, left), rel=1e-4)
    assert grow(cuda, x, pairs, trees=2, **settings)[0].nodes.tobytes() == tree.nodes.tobytes()
