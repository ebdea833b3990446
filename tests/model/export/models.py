"""Models to export, and the export itself."""

import json
from dataclasses import replace

import numpy as np

from stages.core.types import NODE, Dataset, Model, Schema, Targets, Task, Tree
from stages.ingest import DataParams, from_arrays, read_train
from stages.model import apply_link, join_trees
from stages.model.export import ExportParams, export_model
from stages.model.predict import predict
from stages.objective import LabelRules, ObjectiveParams
from stages.training import Settings, train

ADULT = {"label": -1, "missing": ("?",), "format": "csv"}
HOUSING = {"label": "median_house_value"}
# By objective: the file, how to read it, and the objective's options.
REAL = {
    "rank:ndcg": ("mslr_sample/train.txt.gz", {}, {}),
    "rank:yetirank": ("mslr_sample/train.txt.gz", {}, {"label_gain": (0, 1, 2, 4, 9)}),
    "binary:logistic": ("adult/adult.txt.gz", ADULT, {}),
    "reg:squarederror": ("california_housing/housing.csv.gz", HOUSING, {}),
    "reg:tweedie": ("mslr_sample/train.txt.gz", {}, {"tweedie_variance_power": 1.2}),
    "reg:absoluteerror": ("california_housing/housing.csv.gz", HOUSING, {}),
    "reg:quantileerror": (
        "california_housing/housing.csv.gz",
        HOUSING,
        {"quantile_alpha": (0.1, 0.9)},
    ),
    "multi:softprob": (
        "dermatology/dermatology.data.gz",
        ADULT | {"header": False},
        {"num_class": 7},
    ),
}


def real_model(objective, public_data, cpu, gaps=True):
    """A model of public data with missing values, and the rows it was trained on."""
    file, reading, options = REAL[objective]
    rules = LabelRules(objective, num_class=options.get("num_class"))
    data = read_train(DataParams(train=str(public_data / file), **reading), cpu, rules)
    rows = np.array(data.features)
    if gaps and not np.isnan(rows).any():
        rows[np.random.default_rng(0).random(rows.shape) < 0.1] = np.nan
    settings = Settings(rounds=12, objective=ObjectiveParams(objective, **options))
    return train(replace(data, features=rows), settings, cpu).model, rows


def small_model(cpu, names=("a", "b", "c"), gaps=False, objective="reg:squarederror"):
    rng = np.random.default_rng(1)
    rows = rng.integers(-20, 20, (400, 3)).astype(np.float32) / 10
    labels = (rows[:, 0] * rows[:, 1] + rows[:, 2] > 0).astype(np.float32)
    if gaps:
        rows[rng.random(rows.shape) < 0.2] = np.nan
    data = from_arrays(rows, labels, backend=cpu, feature_names=names)
    return train(data, Settings(rounds=5, objective=ObjectiveParams(objective)), cpu).model, rows


def stumps(thresholds):
    """A tree for each threshold, on one feature, which adds 1 on the right."""
    trees = []
    for threshold in thresholds:
        nodes = np.zeros(3, NODE)
        nodes["feature"], nodes["left"], nodes["value"] = [0, -1, -1], [1, -1, -1], [0, 0, 1]
        nodes["threshold"][0] = threshold
        trees.append(Tree(nodes, np.zeros(0, np.uint32)))
    return Model(join_trees(trees), Task("rank:ndcg", np.zeros(1, np.float32)), Schema(("x",)))


def predictions(model, rows, cpu, margins=False):
    scores = predict(model, Dataset(rows, Targets(len(rows), None), model.schema), cpu)
    values = scores.margins if margins else apply_link(scores, model.task, cpu)
    return values[0] if len(values) == 1 else values.T


def exported(model, folder, backend, dtype=np.float32, **settings):
    """What the stage returned, and its check file with the rows as an array."""
    result = export_model(model, ExportParams(str(folder / "out.json"), **settings), backend)
    with open(result.check_file) as file:
        check = json.load(file)
    return result, check | {"rows": np.array(check["rows"], dtype)}


def assert_close(actual, expected):
    """Within 1e-5, as a share of the score where that is above 1."""
    np.testing.assert_array_less(np.abs(actual - expected), 1e-5 * np.maximum(1, np.abs(expected)))
