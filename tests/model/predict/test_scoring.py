from dataclasses import replace

import numpy as np
import pytest

from stages.core.errors import UserError
from stages.core.stage import Tap
from stages.core.types import NODE, BatchedRows, Grown, Targets, Tree
from stages.model import join_trees
from stages.model.predict import add_trees, predict, starting_scores
from tests.model.predict.forests import LAYOUTS, dataset, random_model, random_rows
from tests.reference import scoring as reference


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_margins(backend, scores, trees, rows, start):
    expected = reference.margins(trees, rows, start.reshape(len(start), -1))
    np.testing.assert_array_equal(backend.to_host(scores.margins), expected, strict=True)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("outputs", "categorical"), [(1, ()), (3, (0, 4))])
def test_predict_equals_a_plain_walk(backend, rng, layout, outputs, categorical):
    model, trees = random_model(rng, 7, 11, outputs, categorical=categorical)
    rows = random_rows(rng, 201, 7, categorical)
    scores = predict(model, dataset(backend, model, rows, layout), backend)
    assert_margins(backend, scores, trees, rows, model.task.intercept)


@pytest.mark.parametrize("features", [200, 400, 800, 1500, 5000])
def test_wide_rows_take_smaller_blocks_and_then_no_staging(backend, rng, features):
    model, trees = random_model(rng, features, 9, splits=min(features, 800))
    rows = random_rows(rng, 70, features)
    scores = predict(model, dataset(backend, model, rows), backend)
    assert_margins(backend, scores, trees, rows, model.task.intercept)


@pytest.mark.parametrize("depth", [17, 18])
def test_trees_on_both_sides_of_a_compact_nodes_reach(backend, rng, depth):
    nodes = np.zeros(2 ** (depth + 1) - 1, NODE)
    index = np.arange(len(nodes))
    is_split = index < len(nodes) // 2
    nodes["feature"] = np.where(is_split, np.log2(index + 1).astype(int), -1)
    nodes["left"], nodes["value"] = np.where(is_split, 2 * index + 1, -1), index
    trees = [Tree(nodes, np.empty(0, np.uint32))]
    model = replace(random_model(rng, depth, 0)[0], forest=join_trees(trees))
    rows = random_rows(rng, 40, depth)
    scores = predict(model, dataset(backend, model, rows), backend)
    assert_margins(backend, scores, trees, rows, model.task.intercept)


@pytest.mark.parametrize(("rounds", "splits", "count"), [(0, 5, 9), (3, 0, 9), (3, 5, 0)])
def test_no_trees_no_splits_or_no_rows(backend, rng, rounds, splits, count):
    model, trees = random_model(rng, 3, rounds, splits=splits)
    rows = random_rows(rng, count, 3)
    scores = predict(model, dataset(backend, model, rows), backend)
    assert_margins(backend, scores, trees, rows, model.task.intercept)


def test_stops_at_the_best_round_and_starts_from_the_base_margin(backend, rng):
    model, trees = random_model(rng, 4, 6, outputs=2, categorical=(1,))
    rows, start = random_rows(rng, 50, 4, (1,)), rng.normal(size=(2, 50)).astype("f4")
    data = dataset(backend, model, rows, base_margin=backend.to_device(start.copy()))
    scores = predict(replace(model, best_round=2), data, backend)
    assert_margins(backend, scores, trees[:6], rows, start)
    np.testing.assert_array_equal(backend.to_host(data.targets.base_margin), start)


def test_rows_that_come_in_batches_land_in_their_places(backend, rng):
    model, trees = random_model(rng, 4, 3, outputs=2)
    rows, start = random_rows(rng, 30, 4), rng.normal(size=(2, 30)).astype("f4")
    places = [slice(20, 30), *np.split(rng.permutation(20), [7])]
    batches = BatchedRows(rows.shape, lambda: ((own, rows[own]) for own in places), "")
    data = dataset(backend, model, rows, base_margin=backend.to_device(start))
    scores = predict(model, replace(data, features=batches), backend)
    assert_margins(backend, scores, trees, rows, start)


def test_a_subnormal_base_margin_is_zero_on_every_device(backend, rng):
    targets = Targets(2, None, base_margin=backend.to_device([[1e-40, -1e-40]], np.float32))
    scores = starting_scores(targets, random_model(rng, 1, 0)[0].task, backend)
    assert backend.to_host(scores.margins).tobytes() == bytes(8)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("categorical", [(), (2,)])
def test_add_trees_reads_each_rounds_nodes(backend, rng, layout, categorical):
    model, trees = random_model(rng, 5, 3, outputs=2, categorical=categorical)
    rows = random_rows(rng, 300, 5, categorical)
    data = dataset(backend, model, rows, layout)
    nodes, words = np.zeros((2, 41), NODE), np.zeros((2, 60 * len(categorical)), np.uint32)
    grown = Grown(backend.to_device(nodes), backend.to_device(words), None, Tap((), tuple))
    scores = starting_scores(data.targets, model.task, backend)
    bound = add_trees(scores, data, grown, backend)
    one_round = backend.capture(bound.steps)
    for first in range(0, 6, 2):
        for output, tree in enumerate(trees[first : first + 2]):
            nodes[output, : len(tree.nodes)] = tree.nodes
            words[output, : len(tree.categories)] = tree.categories
        backend.assign(grown.nodes, nodes)
        backend.assign(grown.categories, words)
        one_round()
    assert bound.output is scores
    assert_margins(backend, scores, trees, rows, model.task.intercept)


def test_data_of_another_shape_is_refused(cpu, rng):
    model, _ = random_model(rng, 4, 1, outputs=2)
    with pytest.raises(UserError, match=r"test\.csv has 3 features.* trained on 4"):
        predict(model, dataset(cpu, model, random_rows(rng, 5, 3), source="test.csv"), cpu)
    data = dataset(cpu, model, random_rows(rng, 5, 4), base_margin=np.zeros((1, 5), "f4"))
    with pytest.raises(UserError, match=r"base margin.*\(2, 5\)"):
        predict(model, data, cpu)
