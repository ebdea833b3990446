"""Random models and rows that meet every kind of split and value."""

import numpy as np

from stages.core.types import NODE, Dataset, Model, Schema, SparseRows, Targets, Task, Tree
from stages.model import join_trees

LAYOUTS = ["dense", "absent is zero", "absent is missing"]
# Thresholds come from the same few values as features, so ties are common.
NUMBERS = np.array([-np.inf, -2.5, -1e-40, -0.0, 0.0, 1e-45, 1e-40, 0.5, 1, 3e38, np.inf], "f4")
CODES = np.array([-1, -0.5, -0.0, 0, 1, 2.7, 5, 31, 32, 63, 64, 95, 96, 1e9, np.inf], "f4")


def random_tree(rng, features, splits, categorical=()):
    nodes = np.zeros(2 * splits + 1, NODE)
    nodes["feature"] = nodes["left"] = -1
    for name in ("value", "gain", "cover"):
        nodes[name] = rng.normal(size=len(nodes))
    leaves, words = [0], []
    for left in range(1, len(nodes), 2):
        node = nodes[leaves.pop(rng.integers(len(leaves)))]
        node["feature"], node["left"] = rng.integers(features), left
        node["threshold"], node["default_left"] = rng.choice(NUMBERS), rng.integers(2)
        if node["feature"] in categorical:
            node["category_start"], node["category_words"] = len(words), rng.integers(1, 4)
            words += rng.integers(2**32, size=node["category_words"]).tolist()
        leaves += [left, left + 1]
    return Tree(nodes, np.array(words, np.uint32))


def random_model(rng, features, rounds, outputs=1, splits=20, categorical=()):
    """The model, and its trees."""
    trees = [
        random_tree(rng, features, rng.integers(splits + 1), categorical)
        for _ in range(rounds * outputs)
    ]
    task = Task("reg:squarederror", rng.normal(size=outputs).astype("f4"))
    schema = Schema(tuple(f"f{feature}" for feature in range(features)))
    return Model(join_trees(trees), task, schema), trees


def random_rows(rng, rows, features, categorical=()):
    values = rng.choice(NUMBERS, (rows, features))
    for feature in categorical:
        values[:, feature] = rng.choice(CODES, rows)
    values[rng.random(values.shape) < 0.1] = np.nan
    values[rng.random(values.shape) < 0.02] = -np.nan
    return values


def dataset(backend, model, rows, layout="dense", **targets):
    features = backend.to_device(rows)
    if layout != "dense":
        stored = rows != 0 if layout == "absent is zero" else ~np.isnan(rows)
        features = SparseRows(
            backend.to_device(np.r_[0, stored.sum(1).cumsum()], np.int64),
            backend.to_device(stored.nonzero()[1], np.int32),
            backend.to_device(rows[stored]),
            rows.shape,
            layout == "absent is zero",
        )
    return Dataset(features, Targets(len(rows), None, **targets), model.schema)
