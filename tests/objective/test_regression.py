import json

import numpy as np
import pytest

from rankline import Regressor
from stages.core.errors import UserError
from stages.evaluation import parse_metric
from stages.growth import TreeParams
from stages.ingest import from_arrays
from stages.model import apply_link
from stages.model.xgboost import from_xgboost, to_xgboost
from stages.objective import ObjectiveParams
from stages.training import Settings, train
from tests.core.ranking.samples import Rows, some_weights
from tests.model.export.models import assert_close, predictions

CASES = [
    ("reg:logistic", {}),
    ("reg:pseudohubererror", {}),
    ("reg:pseudohubererror", {"huber_slope": 2.5}),
    ("count:poisson", {}),
    ("reg:tweedie", {}),
    ("reg:tweedie", {"tweedie_variance_power": 1.125}),
]


def amounts(name, rows=200):
    random = np.random.default_rng(0)
    labels = random.poisson(2, rows) * random.choice([1, 0.3], rows)
    labels = labels / labels.max() if name == "reg:logistic" else labels
    scores = random.normal(size=rows).astype(np.float32)
    return Rows(scores, labels.astype(np.float32), weights=some_weights(rows))


@pytest.mark.parametrize(("name", "options"), CASES)
def test_gradients_and_the_default_metric_match_xgboost(cpu, name, options):
    xgboost = pytest.importorskip("xgboost")
    rows = amounts(name)
    found = rows.gradients(cpu, name=name, rescale=False, **options)
    wanted = rows.xgboost_gradients(xgboost, objective=name, **options)
    # The leaves that show XGBoost's gradients stop at Poisson's longest step.
    shown = (abs(found[:, 0]) < 0.69 * (found[:, 1] + 1)) | (name != "count:poisson")
    np.testing.assert_allclose(found[shown], wanted[shown], rtol=2e-5, atol=2e-6)

    for metrics in ((), ("rmse",)):
        given = {"eval_metric": metrics[0]} if metrics else {}
        booster, matrix = rows.xgboost(xgboost, objective=name, **options, **given)
        metric, value = booster.eval(matrix, "x").partition("x-")[2].split(":")
        means = rows.evaluate(cpu, *metrics, name=name, **options).means
        assert means == {metric: pytest.approx(float(value), rel=1e-5)}


@pytest.mark.parametrize(("name", "options"), CASES)
def test_both_devices_give_the_same_bits(cpu, cuda, name, options):
    rows = amounts(name)
    rows.scores[:6], rows.labels[6], rows.weights[7] = [0, 1e-41, 70, -70, -1e30, 5], 1e-42, 1e-41

    def results(backend):
        task = rows.task(backend, name=name, **options)
        return (
            rows.gradients(backend, name=name, **options).tobytes(),
            task.intercept.tobytes(),
            backend.to_host(apply_link(rows.margins(backend), task, backend)).tobytes(),
            rows.evaluate(backend, name=name, **options).means,
        )

    assert results(cpu) == results(cuda)


@pytest.mark.parametrize(("name", "options"), [*CASES, ("multi:softmax", {"num_class": 3})])
def test_an_export_scores_alike_in_xgboost_and_comes_back_whole(cpu, name, options):
    xgboost = pytest.importorskip("xgboost")
    rows = amounts(name)
    labels = rows.labels.round() % 3 if name == "multi:softmax" else rows.labels
    x = np.column_stack([labels + rows.scores, rows.weights])
    settings = Settings(3, objective=ObjectiveParams(name, **options))
    model = train(from_arrays(x, labels, backend=cpu), settings, cpu).model
    booster = xgboost.Booster(model_file=bytearray(json.dumps(to_xgboost(model)).encode()))
    assert_close(booster.predict(xgboost.DMatrix(x)), predictions(model, x, cpu))
    saved = json.loads(booster.save_raw("json"))
    task = from_xgboost(saved).task
    assert (task.objective, task.options) == (name, model.task.options)
    del saved["learner"]["attributes"]["rankline"]
    assert options.items() <= from_xgboost(saved).task.options.items()


@pytest.mark.parametrize("rate", [0.3, 1])
@pytest.mark.parametrize(
    "labels",
    [lambda x: 10 + x, lambda x: 3e5 + 1e5 * x, lambda x: 1e4 * (x > 0.8)],
    ids=["far from 0", "many slopes apart", "mostly 0"],
)
def test_pseudo_huber_fits_labels_of_any_size(cpu, labels, rate):
    x = np.random.default_rng(0).normal(size=(300, 1)).astype(np.float32)
    y = labels(x[:, 0])
    huber = ObjectiveParams("reg:pseudohubererror")
    settings = Settings(30, objective=huber, tree=TreeParams(learning_rate=rate))
    model = train(from_arrays(x, y, backend=cpu), settings, cpu).model
    assert abs(predictions(model, x, cpu).ravel() - y).mean() < 0.1 * y.std()


def test_pseudo_huber_does_not_chase_an_outlier(cpu):
    x = np.random.default_rng(0).normal(size=(300, 1)).astype(np.float32)
    y = np.r_[1e9, x[1:, 0]]
    settings = Settings(30, objective=ObjectiveParams("reg:pseudohubererror"))
    model = train(from_arrays(x, y, backend=cpu), settings, cpu).model
    assert abs(predictions(model, x, cpu).ravel() - x[:, 0])[1:].mean() < 0.1


@pytest.mark.parametrize("name", ["count:poisson", "reg:tweedie"])
def test_a_negative_amount_is_refused_and_all_zeros_are_not(cpu, name):
    with pytest.raises(UserError, match=f"Row 2 .* {name} needs finite labels of at least 0"):
        Rows(np.zeros(2), np.array([1, -1])).task(cpu, name=name)
    assert np.isfinite(Rows(np.zeros(2), np.zeros(2)).task(cpu, name=name).intercept).all()


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("reg:tweedie", "tweedie_variance_power", 2),
        ("reg:tweedie", "base_score", 0),
        ("reg:pseudohubererror", "huber_slope", 0),
        ("count:poisson", "max_delta_step", -1),
    ],
)
def test_an_option_out_of_range_is_refused(name, key, value):
    with pytest.raises(UserError, match=f"objective.{key} must be"):
        ObjectiveParams(name, **{key: value})


@pytest.mark.parametrize("power", ["", "@2", "@0.5", "@x"])
def test_the_tweedie_metric_needs_its_power(power):
    with pytest.raises(UserError, match="needs a variance power"):
        parse_metric(f"tweedie-nloglik{power}")


def test_a_regressor_loads_and_continues_xgboosts_logistic_regression(tmp_path):
    xgboost = pytest.importorskip("xgboost")
    rows, file = amounts("reg:logistic"), tmp_path / "model.json"
    x, settings = rows.scores.round(1)[:, None], {"objective": "reg:logistic", "n_estimators": 2}
    theirs = xgboost.XGBRegressor(**settings, n_jobs=1).fit(x, rows.labels)
    theirs.save_model(file)
    assert_close(Regressor().load_model(file).predict(x), theirs.predict(x))
    ours = Regressor(**settings).fit(x, rows.labels, xgb_model=file)
    assert_close(ours.predict(x), theirs.fit(x, rows.labels, xgb_model=file).predict(x))
