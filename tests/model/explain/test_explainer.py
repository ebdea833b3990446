import json
from dataclasses import replace

import numpy as np
import pytest

from stages.core.errors import UserError
from stages.core.types import NODE, Tree
from stages.growth import TreeParams
from stages.ingest import from_arrays
from stages.model import join_trees
from stages.model.explain import Explainer, contributions, explainer, feature_importance
from stages.model.predict import predict
from stages.model.xgboost import to_xgboost
from stages.objective import ObjectiveParams
from stages.training import Settings, train
from tests.model.predict.forests import LAYOUTS, dataset, random_model, random_rows
from tests.reference import shapley


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def covered_model(rng, *arguments, **options):
    """Covers span many powers of ten, and some are zero."""
    model, trees = random_model(rng, *arguments, **options)
    for tree in trees:
        size = len(tree.nodes)
        tree.nodes["cover"] = np.exp(3 * rng.normal(size=size)) * (rng.random(size) > 0.1)
    return replace(model, forest=join_trees(trees)), trees


def chain(rng, features):
    """Each split has a leaf on its left, and most rows go right."""
    nodes = np.zeros(2 * len(features) + 1, NODE)
    nodes["feature"] = nodes["left"] = -1
    nodes["feature"][:-1:2], nodes["left"][:-1:2] = features, np.arange(1, len(nodes), 2)
    nodes["threshold"], nodes["value"] = rng.normal(-2, 1, len(nodes)), rng.normal(size=len(nodes))
    nodes["cover"] = np.where(np.arange(len(nodes)) % 2, 1, 9)
    return Tree(nodes, np.empty(0, np.uint32))


def explained(backend, model, rows, layout="dense", **targets):
    data = dataset(backend, model, rows, layout, **targets)
    return backend.to_host(contributions(model, data, backend))


def assert_shapley(values, model, trees, rows):
    expected = [shapley.contributions(trees, row, model.task.intercept) for row in rows]
    np.testing.assert_allclose(values, expected, atol=3e-6, rtol=0)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("outputs", "categorical"), [(1, ()), (3, (0, 2))])
def test_equals_the_definition(backend, rng, layout, outputs, categorical):
    model, trees = covered_model(rng, 4, 3, outputs, splits=14, categorical=categorical)
    rows = random_rows(rng, 4, 4, categorical)
    assert_shapley(explained(backend, model, rows, layout), model, trees, rows)


@pytest.mark.parametrize("features", [range(8), range(9), [0, 1, 2] * 30])
def test_paths_of_many_features_and_of_many_repeats(backend, rng, features):
    trees = [chain(rng, features)]
    model = replace(random_model(rng, 9, 0)[0], forest=join_trees(trees))
    rows = rng.normal(size=(2, 9)).astype("f4")
    assert_shapley(explained(backend, model, rows), model, trees, rows)


@pytest.mark.parametrize("depth", [0, 30, 300])
def test_devices_agree_and_sums_are_margins(cpu, cuda, rng, depth):
    model, trees = covered_model(rng, 60, 4, 2, splits=120, categorical=(3, 7))
    trees += [chain(rng, rng.integers(8, 60, depth)) for _ in range(2)]
    model = replace(model, forest=join_trees(trees))
    rows = random_rows(rng, 300, 60, (3, 7))
    values = explained(cpu, model, rows)
    assert explained(cuda, model, rows).tobytes() == values.tobytes()
    margins = predict(model, dataset(cpu, model, rows), cpu).margins
    np.testing.assert_allclose(values.sum(axis=2, dtype=float), margins.T, atol=1e-5)


def test_batches_of_rows_and_of_trees_change_nothing(backend, rng, monkeypatch):
    model, _ = covered_model(rng, 9, 6, 2)
    rows = random_rows(rng, 600, 9)
    start = {"base_margin": backend.to_device(rng.normal(size=(2, 600)), np.float32)}
    whole = explained(backend, model, rows, "absent is zero", **start)
    monkeypatch.setattr(explainer, "_MOST_SUMS", 1)
    monkeypatch.setattr(explainer, "_MOST_WEIGHTED_SPLITS", 25)
    assert explained(backend, model, rows, "absent is zero", **start).tobytes() == whole.tobytes()


def test_stops_at_the_best_round_and_starts_from_the_base_margin(backend, rng):
    model, trees = covered_model(rng, 3, 5)
    rows, start = random_rows(rng, 3, 3), rng.normal(size=(1, 3)).astype("f4")
    values = explained(
        backend, replace(model, best_round=1), rows, base_margin=backend.to_device(start)
    )
    values[:, 0, -1] += model.task.intercept - start[0]
    assert_shapley(values, model, trees[:2], rows)


@pytest.mark.parametrize(("rounds", "splits"), [(0, 5), (3, 0)])
def test_without_splits_all_is_bias(backend, rng, rounds, splits):
    model, trees = covered_model(rng, 3, rounds, splits=splits)
    rows = random_rows(rng, 2, 3)
    assert_shapley(explained(backend, model, rows), model, trees, rows)
    assert explained(backend, model, rows[:0]).shape == (0, 1, 4)


def test_features_that_no_tree_uses_can_be_left_out(backend, rng):
    model, _ = covered_model(rng, 500, 2)
    rows, tours = random_rows(rng, 5, 500), Explainer(model, backend)
    narrow = tours.contributions(dataset(backend, model, rows), tours.used_features)
    whole, kept = explained(backend, model, rows), [*tours.used_features, 500]
    np.testing.assert_array_equal(backend.to_host(narrow), whole[:, :, kept])
    assert not np.delete(whole, kept, axis=2).any()


@pytest.mark.parametrize(("field", "value"), [("cover", 0), ("cover", -1), ("value", np.inf)])
def test_a_model_that_cannot_be_explained_is_refused(cpu, rng, field, value):
    model, _ = covered_model(rng, 3, 4)
    model.forest.nodes[field] = value
    with pytest.raises(UserError, match=r"cover|infinite leaf"):
        Explainer(model, cpu)


@pytest.mark.parametrize("classes", [None, 3])
def test_contributions_and_importance_match_xgboost(cpu, rng, classes):
    xgboost = pytest.importorskip("xgboost")
    X = rng.normal(size=(2000, 12)).astype("f4")
    y = X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2:9]).sum(axis=1)
    X[:, 10] = rng.integers(40, size=2000)
    y += X[:, 10] % 3
    X[rng.random(X.shape) < 0.1] = np.nan
    X[:, 11] = 1
    objective = ObjectiveParams("reg:squarederror")
    if classes:
        objective, y = ObjectiveParams("multi:softprob", num_class=3), np.digitize(y, [0, 2])
    settings = Settings(10, objective=objective, tree=TreeParams(max_depth=11))
    model = train(from_arrays(X, y, backend=cpu, categorical=[10]), settings, cpu).model
    assert model.forest.nodes["category_words"].any()
    booster = xgboost.Booster(model_file=bytearray(json.dumps(to_xgboost(model)).encode()))
    rows = xgboost.DMatrix(
        X[:100], feature_names=booster.feature_names, feature_types=booster.feature_types
    )
    expected = booster.predict(rows, pred_contribs=True, strict_shape=True)
    np.testing.assert_allclose(explained(cpu, model, X[:100]), expected, atol=1e-5)
    importance = feature_importance(model)
    for kind in ("weight", "gain", "cover", "total_gain", "total_cover"):
        scores = booster.get_score(importance_type=kind)
        expected = [scores.get(name, 0) for name in importance.names]
        np.testing.assert_allclose(importance.of(kind), expected, rtol=1e-4)
