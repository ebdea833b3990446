"""The real XGBoost and ONNX Runtime give our scores."""

from dataclasses import replace

import numpy as np
import pytest

from stages.core.types import Schema, Task
from stages.model import join_trees
from stages.model.loaded import LoadedModel
from tests.model.export.models import (
    REAL,
    assert_close,
    exported,
    predictions,
    real_model,
    small_model,
)
from tests.model.predict.forests import random_model, random_rows


def in_xgboost(file, rows, margins=False):
    xgboost = pytest.importorskip("xgboost")
    booster = xgboost.Booster(model_file=file)
    matrix = xgboost.DMatrix(rows, feature_names=booster.feature_names)
    return booster.predict(matrix, output_margin=margins)


def in_onnx(file, rows, margins=False):
    session = pytest.importorskip("onnxruntime").InferenceSession(file)
    onnx = pytest.importorskip("onnx")
    with open(file, "rb") as content:
        onnx.checker.check_model(content.read(), full_check=True)
    (values,) = session.run(["margin" if margins else "score"], {"features": rows})
    return values[:, 0] if values.shape[1] == 1 else values


@pytest.fixture(params=["xgboost", "onnx"])
def target(request):
    pytest.importorskip(request.param)
    return request.param, {"xgboost": in_xgboost, "onnx": in_onnx}[request.param]


@pytest.fixture(scope="module", params=REAL)
def real(request, public_data, cpu):
    return real_model(request.param, public_data, cpu)


def test_real_data_with_missing_values_and_the_check_rows(real, target, cpu, tmp_path):
    (model, rows), (name, score) = real, target
    result, check = exported(model, tmp_path, cpu, format=name)
    assert np.isnan(rows).any()
    assert np.isnan(check["rows"]).any()
    assert_close(score(result.file, rows), predictions(model, rows, cpu))
    assert_close(score(result.file, rows, True), predictions(model, rows, cpu, True))
    assert_close(score(result.file, check["rows"]), np.array(check["scores"]))


@pytest.mark.parametrize("outputs", [1, 3])
def test_category_sets_subnormals_and_the_best_round(outputs, target, cpu, tmp_path):
    rng = np.random.default_rng(outputs)
    model, _ = random_model(rng, 5, 6, outputs, categorical=(1, 3))
    objective = "multi:softprob" if outputs > 1 else "rank:ndcg"
    model = replace(model, task=Task(objective, model.task.intercept), best_round=3)
    rows = random_rows(rng, 3000, 5, (1, 3)).clip(-3e38, 3e38)
    rows[:, [1, 3]] = np.floor(rows[:, [1, 3]])
    result, check = exported(model, tmp_path, cpu, format=target[0])
    assert_close(target[1](result.file, rows), predictions(model, rows, cpu))
    assert_close(target[1](result.file, check["rows"]), np.array(check["scores"]))


@pytest.mark.parametrize("intercept", [-15.0, 0.3, 9.0, 15.0])
def test_a_logistic_intercept_survives_being_a_probability(intercept, target, cpu, tmp_path):
    model, rows = small_model(cpu, objective="binary:logistic")
    model = replace(model, task=replace(model.task, intercept=np.float32([intercept])))
    result, _ = exported(model, tmp_path, cpu, format=target[0])
    assert_close(target[1](result.file, rows, True), predictions(model, rows, cpu, True))


def test_a_model_of_no_trees_gives_its_intercept(target, cpu, tmp_path):
    model, rows = small_model(cpu)
    result, _ = exported(replace(model, forest=join_trees([])), tmp_path, cpu, format=target[0])
    assert_close(target[1](result.file, rows), np.full(len(rows), model.task.intercept[0]))


@pytest.mark.parametrize(
    ("names", "kept"), [(("größe", 'a"b', "c d"), True), (("<b>", "x[0]", "c"), False)]
)
def test_xgboost_gets_the_names_that_it_allows(names, kept, cpu, tmp_path):
    xgboost = pytest.importorskip("xgboost")
    result, _ = exported(small_model(cpu, names)[0], tmp_path, cpu)
    assert xgboost.Booster(model_file=result.file).feature_names == (list(names) if kept else None)


def test_xgboost_matches_a_frames_categories_by_their_text(cpu, tmp_path):
    import pandas

    xgboost = pytest.importorskip("xgboost")
    rng, texts = np.random.default_rng(0), ("pear", "apple", "fig", "date")
    model, _ = random_model(rng, 2, 5, categorical=(1,))
    model = replace(model, schema=Schema(("size", "fruit"), {1: texts}))
    rows = np.column_stack([rng.normal(size=200), rng.integers(4, size=200)]).astype(np.float32)
    fruit = pandas.Categorical(np.array(texts)[rows[:, 1].astype(int)])
    frame = pandas.DataFrame({"size": rows[:, 0], "fruit": fruit})
    booster = xgboost.Booster(model_file=exported(model, tmp_path, cpu)[0].file)
    assert_close(booster.inplace_predict(frame), predictions(model, rows, cpu))


def test_an_unseen_category_given_as_the_notes_say_scores_as_here(target, cpu, tmp_path):
    import pandas

    name, score = target
    model, _ = random_model(np.random.default_rng(0), 2, 5, categorical=(1,))
    model = replace(model, schema=Schema(("size", "fruit"), {1: ("pear", "apple", "fig")}))
    result, check = exported(model, tmp_path, cpu, format=name)
    assert "Give an unseen category as a missing value" in result.notes
    frame = pandas.DataFrame({"size": 0.5, "fruit": ["fig", "banana", "zucchini", "apple"]})
    with pytest.warns(UserWarning, match="not in the training data"):
        expected = LoadedModel(model, cpu).predict(frame)
    fruit = frame.fruit.astype("category").cat.set_categories(check["categories"]["fruit"])
    rows = frame.assign(fruit=fruit.cat.codes.replace(-1, np.nan)).to_numpy(np.float32)
    assert_close(score(result.file, rows), expected)
    if name == "xgboost":
        booster = pytest.importorskip(name).Booster(model_file=result.file)
        assert_close(booster.inplace_predict(frame.assign(fruit=fruit)), expected)


def test_a_users_objective_exports_its_scores(target, cpu, tmp_path):
    model, rows = small_model(cpu)
    model = replace(model, task=Task("losses.huber", model.task.intercept))
    result, _ = exported(model, tmp_path, cpu, format=target[0])
    assert_close(target[1](result.file, rows), predictions(model, rows, cpu))
