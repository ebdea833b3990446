"""The CPU's two ways through a forest, at the edges of their tables."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from stages.model import join_trees
from stages.model.predict.prepared import PreparedForest
from tests.model.predict.forests import LAYOUTS, dataset, random_model, random_rows
from tests.reference import scoring as reference


def assert_both_ways(cpu, model, trees, rows, layout="dense", chosen=None):
    chosen = chosen or range(len(trees))
    start = model.task.intercept[:, None]
    expected = reference.margins(trees[chosen.start : chosen.stop], rows, start)
    forest = PreparedForest(model.forest, threads=3)
    for forest.most_walked in 0, len(rows):
        margins = start.repeat(len(rows), axis=1)
        forest.add(margins, dataset(cpu, model, rows, layout).features, chosen)
        assert margins.tobytes() == expected.tobytes()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("splits", [0, 1, 3, 12, 40, 400])
def test_trees_of_any_depth_with_sets_and_missing_values(cpu, layout, splits):
    rng = np.random.default_rng(splits)
    model, trees = random_model(rng, 6, 9, outputs=2, splits=splits, categorical=(1, 4))
    assert_both_ways(cpu, model, trees, random_rows(rng, 137, 6, (1, 4)), layout)


@pytest.mark.parametrize("count", [1, 127, 128, 129, 1100])
@pytest.mark.parametrize("chosen", [range(3), range(9, 15), range(6, 24)])
def test_any_rounds_and_any_number_of_rows(cpu, count, chosen):
    rng = np.random.default_rng(count)
    model, trees = random_model(rng, 4, 8, outputs=3, splits=9)
    assert_both_ways(cpu, model, trees, random_rows(rng, count, 4), chosen=chosen)


def test_a_feature_with_more_thresholds_than_a_run_holds(cpu):
    rng = np.random.default_rng(0)
    model, trees = random_model(rng, 2, 40, splits=150)
    values = rng.normal(size=2000).astype(np.float32)
    for tree in trees:
        tree.nodes["threshold"] = rng.choice(values, len(tree.nodes))
    rows = np.r_[rng.choice(values, (200, 2)), random_rows(rng, 30, 2)]
    assert_both_ways(cpu, replace(model, forest=join_trees(trees)), trees, rows)


def test_a_cpu_with_only_the_oldest_vectors_gives_the_same_bits():
    code = (
        f"from {__name__} import *; from stages.core.backend import open_backend; "
        "test_trees_of_any_depth_with_sets_and_missing_values(open_backend('cpu'), 'dense', 40)"
    )
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    path = {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", code], env=os.environ | target | path, check=True)
