from dataclasses import replace

import numpy as np
import pytest

from stages.core.errors import UserError
from stages.core.types import Paging
from stages.growth import TreeParams, search
from stages.model.explain import contributions
from stages.model.export.nested import depths
from stages.model.predict import predict
from stages.objective import ObjectiveParams
from stages.training import train
from tests.golden.cases import CASES, dataset, settings_of
from tests.growth.growing import categorical, grow, leaf_values, problem
from tests.growth.test_streamed import CASES as STREAMED
from tests.growth.test_streamed import digest_of
from tests.reference.trees import symmetric_levels

SYMMETRIC = {"grow_policy": "symmetric", "learning_rate": 1.0, "max_depth": 4}


def coarse(codes, missing):
    """Few values, so that the bins are the values. Feature 2 has `codes` categories."""
    x, pairs = problem(400, 4, missing)
    x = (2 * x).round()
    if codes:
        x[:, 2] = np.random.default_rng(0).choice([0, 1, 2, codes - 1], len(x))
        pairs[:, 0] += 2 * (x[:, 2] == codes - 1)
    return x, pairs, categorical({2: codes}) if codes else None


@pytest.mark.parametrize(
    ("codes", "missing", "least"), [(0, 0.0, 1.0), (0, 0.2, 25.0), (6, 0.2, 0.0), (300, 0.0, 1.0)]
)
def test_each_level_takes_the_split_with_the_greatest_summed_gain(cpu, cuda, codes, missing, least):
    x, pairs, edit = coarse(codes, missing)
    settings = {**SYMMETRIC, "edit": edit, "min_child_weight": least}
    tree, added = grow(cpu, x, pairs, **settings)
    gains, values = symmetric_levels(x, pairs, 4, (2,) if codes else (), least)
    np.testing.assert_allclose(added, values, rtol=1e-4, atol=1e-6)
    for depth, gain in enumerate(gains):
        splits = tree.nodes[(np.array(depths(tree)) == depth) & (tree.nodes["feature"] >= 0)]
        assert len(set(splits[["feature", "threshold", "default_left"]].tolist())) == 1
        assert splits["gain"].sum() == pytest.approx(gain, rel=1e-4)
    other, _ = grow(cuda, x, pairs, trees=2, **settings)
    assert other.nodes.tobytes() == tree.nodes.tobytes()
    assert other.categories.tobytes() == tree.categories.tobytes()


def test_a_level_too_wide_for_memory_takes_the_same_split(backend, monkeypatch):
    x, pairs, edit = coarse(300, 0.1)
    whole, _ = grow(backend, x, pairs, edit=edit, **SYMMETRIC)
    monkeypatch.setattr(search, "MOST_HISTOGRAM_BYTES", 3 * 26 * 512)
    in_batches, _ = grow(backend, x, pairs, edit=edit, **SYMMETRIC)
    assert in_batches.nodes.tobytes() == whole.nodes.tobytes()


def test_monotone_constraints_hold(cpu, cuda):
    x, pairs = problem(features=2)
    settings = {**SYMMETRIC, "max_depth": 6, "max_bin": 16, "monotone_constraints": (-1, 1)}
    tree, _ = grow(cpu, x, pairs, **settings)
    grid = np.stack(np.meshgrid(*[np.linspace(-3, 3, 60)] * 2, indexing="ij"), axis=-1)
    values = leaf_values(tree.nodes, grid.reshape(-1, 2)).reshape(60, 60)
    assert np.diff(values, axis=0).max() <= 0 <= np.diff(values, axis=1).min()
    assert np.ptp(values) > 0.5
    assert grow(cuda, x, pairs, **settings)[0].nodes.tobytes() == tree.nodes.tobytes()


def test_a_tree_may_have_more_leaves_than_rows(backend):
    x, pairs = problem(rows=12)
    settings = {**SYMMETRIC, "max_depth": 7, "min_child_weight": 0.0, "reg_lambda": 0.0}
    tree, added = grow(backend, x, pairs, **settings)
    assert (tree.nodes["feature"] < 0).sum() > 12
    np.testing.assert_allclose(added, -pairs[:, 0] / pairs[:, 1], rtol=1e-4)


def test_contributions_add_up_though_some_leaves_are_empty(cpu):
    case = CASES["symmetric"]
    data = dataset(case, cpu)
    model = train(data, settings_of(case), cpu).model
    assert (model.forest.nodes["cover"] == 0).any()
    totals = contributions(model, data, cpu).sum(axis=-1).ravel()
    np.testing.assert_allclose(totals, predict(model, data, cpu).margins[0], atol=1e-5)


@pytest.mark.parametrize("settings", [{"max_leaves": 8}, {"max_depth": 0}, {"max_depth": 17}])
def test_only_depth_sets_the_size(settings):
    with pytest.raises(UserError, match="depth alone sets its size"):
        TreeParams(grow_policy="symmetric", **settings)


@pytest.mark.parametrize(
    ("objective", "tree"),
    [
        ("rank:yetirank", {"grow_policy": "symmetric"}),
        ("rank:xendcg", {"extra_trees": True}),
        ("rank:query_rmse", {"grow_policy": "symmetric", "extra_trees": True}),
    ],
)
def test_streamed_pages_give_the_same_trees(cpu, objective, tree):
    tree = replace(STREAMED["sampled"].tree, **tree)
    settings = replace(STREAMED["sampled"], objective=ObjectiveParams(objective), tree=tree)
    assert digest_of(cpu, settings, Paging(128)) == digest_of(cpu, settings)
