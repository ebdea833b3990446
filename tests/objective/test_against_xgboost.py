import json

import numpy as np
import pytest

from experiments.benchmarks.quality import auc
from stages.growth import TreeParams
from stages.ingest import from_arrays
from stages.model.predict import predict
from stages.objective import ObjectiveParams
from stages.training import Settings, train

xgboost = pytest.importorskip("xgboost")


def both(
    backend, name, X, y, rounds, test=None, options=None, tree=None, weights=None, margin=None
):
    """Rankline's margins and XGBoost's on `test`, or on the training rows, and the two models."""
    options, tree = options or {}, tree or {}
    data = from_arrays(X, y, weights=weights, base_margin=margin, backend=backend)
    settings = Settings(rounds, objective=ObjectiveParams(name, **options), tree=TreeParams(**tree))
    model = train(data, settings, backend).model
    matrix = xgboost.DMatrix(X, y, weight=weights, base_margin=margin, nthread=1)
    booster = xgboost.train({"objective": name, "nthread": 1, **options, **tree}, matrix, rounds)
    if test is not None:
        data, matrix = from_arrays(test, backend=backend), xgboost.DMatrix(test, nthread=1)
    ours = backend.to_host(predict(model, data, backend).margins).T.squeeze()
    return ours, booster.predict(matrix, output_margin=True), model, booster


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("reg:squarederror", {}),
        ("reg:absoluteerror", {}),
        ("reg:quantileerror", {"quantile_alpha": [0.25, 0.875]}),
        ("binary:logistic", {}),
        ("multi:softprob", {"num_class": 3}),
        ("multi:softmax", {"num_class": 3}),
        ("reg:logistic", {}),
        ("reg:pseudohubererror", {"huber_slope": 9.0}),
        ("count:poisson", {}),
        ("count:poisson", {"max_delta_step": 0.1}),
        ("reg:tweedie", {"tweedie_variance_power": 1.2}),
    ],
)
@pytest.mark.parametrize("extra", ["nothing", "weights", "margin"])
def test_three_rounds_give_xgboosts_margins(cpu, name, options, extra):
    random = np.random.default_rng(3)
    X = random.integers(0, 20, (1500, 3)).astype(np.float32)
    y = (X[:, 0] * X[:, 1] / 50 + X[:, 2] / 4 + random.normal(size=1500)).astype(np.float32)
    y = {"binary": y > 4, "multi": np.digitize(y, [3, 6])}.get(name.split(":")[0], y)
    link = ObjectiveParams(name, **options).objective.link
    y = (
        {"log": y.clip(0), "logistic": (y / 8).clip(0, 1)}.get(link, y)
        if y.dtype.kind == "f"
        else y
    )
    outputs = options.get("num_class") or len(options.get("quantile_alpha", [0]))
    extras = {
        "weights": random.integers(1, 200, 1500) / 64,
        "margin": random.normal(size=(1500, outputs)).astype(np.float32),
    }
    given = {key: value for key, value in extras.items() if key == extra}
    ours, theirs, model, booster = both(
        cpu, name, X, y, 3, None, options, {"max_depth": 2}, **given
    )
    np.testing.assert_allclose(ours, theirs, atol=2e-4)
    if extra != "margin" and link in ("identity", "softmax"):
        stored = json.loads(booster.save_config())["learner"]["learner_model_param"]["base_score"]
        assert model.task.intercept == pytest.approx(json.loads(stored), rel=1e-5)


def smooth(rows, seed):
    random = np.random.default_rng(seed)
    X = random.integers(0, 200, (rows, 5)).astype(np.float32) / 100 - 1
    return X, X[:, 0] + X[:, 1] * X[:, 2] + np.sin(3 * X[:, 3]), random


def rmse(scores, truth):
    return np.sqrt(np.mean((scores - truth) ** 2))


def test_one_label_a_million_times_the_rest(cpu):
    (X, truth, random), (test, test_truth, _) = smooth(120_000, 0), smooth(20_000, 1)
    y = truth + random.normal(0, 0.1, len(X))
    # A feature sets the row apart, so that the other rows can be learnt at all.
    X[0, 4], y[0] = 5, 1e6
    ours, theirs, *_ = both(cpu, "reg:squarederror", X, y, 40, test)
    assert rmse(theirs, test_truth) < 0.3 * test_truth.std()
    assert rmse(ours, test_truth) < 1.1 * rmse(theirs, test_truth)


def test_one_positive_in_ten_thousand(cpu):
    def sample(rows, seed):
        X, truth, random = smooth(rows, seed)
        return X, truth + random.normal(0, 0.3, rows)

    (X, signal), (test, test_signal) = sample(300_000, 0), sample(500_000, 1)
    bar = np.quantile(signal, 1 - 1e-4)
    ours, theirs, *_ = both(cpu, "binary:logistic", X, signal > bar, 30, test)
    labels = (test_signal > bar).astype(float)
    assert auc(theirs, labels) > 0.95
    assert auc(ours, labels) > auc(theirs, labels) - 0.002


def test_weights_over_six_orders_of_magnitude(cpu):
    (X, truth, random), (test, test_truth, _) = smooth(120_000, 0), smooth(20_000, 1)
    # Weight follows a feature, so the light rows alone can teach their part of the space.
    weights = 10 ** (3 * X[:, 0])
    y = truth + random.normal(0, 0.1, len(X))
    ours, theirs, *_ = both(cpu, "reg:squarederror", X, y, 40, test, weights=weights)
    for part in (test[:, 0] < -0.5, test[:, 0] > 0.5):
        assert rmse(ours[part], test_truth[part]) < 1.1 * rmse(theirs[part], test_truth[part])
