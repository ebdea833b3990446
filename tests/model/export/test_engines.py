"""The search engines' formats, scored by each engine's published rules."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from stages.core.errors import UserError
from stages.core.types import NODE, Schema, Tree
from stages.model import join_trees, read_model
from stages.model.export import limits
from stages.model.loaded import LoadedModel
from tests.model.export import engines
from tests.model.export.models import (
    assert_close,
    exported,
    predictions,
    real_model,
    small_model,
    stumps,
)
from tests.model.predict.forests import random_model

OF_DOUBLES = ["elasticsearch_builtin", "vespa_expression"]
ENGINES = ["elasticsearch", "opensearch", "solr", *OF_DOUBLES]


def scored(engine, result, check, rows):
    text, score = Path(result.file).read_text(), getattr(engines, engine)
    document = text if engine == "vespa_expression" else json.loads(text)
    return np.array([score(document, dict(zip(check["features"], r, strict=True))) for r in rows])


@pytest.fixture(scope="module", params=[False, True], ids=["whole", "gaps"])
def real(request, public_data, cpu):
    return real_model("rank:ndcg", public_data, cpu, request.param)


@pytest.mark.parametrize("engine", ENGINES)
def test_real_data_and_the_check_rows(engine, real, cpu, tmp_path):
    model, rows = real
    result, check = exported(model, tmp_path, cpu, float, format=engine, checked_splits=100)
    rows = rows[::20]
    expected = predictions(model, rows, cpu) + np.float64(check["shift"])
    assert_close(scored(engine, result, check, rows), expected)
    assert_close(scored(engine, result, check, check["rows"]), np.array(check["scores"]))
    assert (check["shift"] > 0) == ("search" in engine)


@pytest.mark.parametrize("engine", ENGINES)
def test_each_side_of_awkward_thresholds(engine, cpu, tmp_path):
    rng = np.random.default_rng(0)
    spread = rng.choice([-1, 1], 60) * 10 ** rng.uniform(-5, 30, 60)
    thresholds = np.float32([0, 0.1, 1, -1, 0.5, -0.5, 16, 32, 1e-6, 3e38, *spread])
    result, check = exported(stumps(thresholds), tmp_path, cpu, float, format=engine)
    assert set(thresholds) <= set(check["rows"][:, 0])
    assert len(set(check["scores"])) == len(thresholds) + 1
    assert scored(engine, result, check, check["rows"]).tolist() == check["scores"]
    below = np.nextafter(thresholds[1:], np.float32(-np.inf))
    assert set(below) <= set(check["rows"][:, 0])


@pytest.mark.parametrize("engine", OF_DOUBLES)
def test_a_double_goes_where_its_float32_went_in_training(engine, cpu, tmp_path):
    counts = [2**23 + 7, 2**23 + 8, 2**24 - 1, 2**24]
    values = np.r_[np.arange(10) / 10, np.random.default_rng(0).normal(size=50), counts]
    model = stumps(values)
    result, check = exported(model, tmp_path, cpu, float, format=engine)
    expected = predictions(model, np.float32(values[:, None]), cpu) + check["shift"]
    assert scored(engine, result, check, values[:, None]).tolist() == expected.tolist()


@pytest.mark.parametrize("engine", OF_DOUBLES)
def test_check_rows_hold_doubles_that_a_float32_threshold_would_misplace(engine, cpu, tmp_path):
    _, check = exported(stumps([0.1]), tmp_path, cpu, float, format=engine)
    goes_right = check["rows"][:, 0] >= float(np.float32(0.1))
    assert (goes_right + check["shift"] < check["scores"]).any()


def test_vespas_dump_is_refused_in_favour_of_the_expression(cpu, tmp_path):
    with pytest.raises(UserError, match="vespa_expression"):
        LoadedModel(stumps([1]), cpu).export(tmp_path / "model.json", "vespa")


@pytest.mark.parametrize("engine", OF_DOUBLES)
def test_an_engine_that_reads_doubles_subtracts_the_offset_itself(engine, cpu, tmp_path):
    model = replace(stumps([-2, 0, 1]), schema=Schema(("x",), offsets={0: 1.7e9}))
    result, check = exported(model, tmp_path, cpu, float, format=engine)
    seconds = 1.7e9 + np.arange(-3, 3)[:, None]
    found = scored(engine, result, check, seconds) - check["shift"]
    assert found.tolist() == [0, 1, 1, 2, 3, 3]
    assert scored(engine, result, check, check["rows"]).tolist() == check["scores"]
    assert not check["offsets"]
    assert "Subtract" not in (result.notes or "")


@pytest.mark.parametrize("target", [*ENGINES, "xgboost", "onnx"])
def test_every_export_says_how_to_give_times(target, cpu, tmp_path):
    model, _ = small_model(cpu)
    schema = replace(model.schema, dates=(0,), durations=(1,), offsets={2: 5e8})
    result, check = exported(replace(model, schema=schema), tmp_path, cpu, format=target)
    assert (check["dates"], check["durations"]) == (["a"], ["b"])
    date = "as date fields" if target == "elasticsearch_builtin" else "as days since 1970-01-01"
    assert f"'a' {date}" in result.notes
    assert "'b' as a number of days" in result.notes
    if target not in OF_DOUBLES:
        assert "Subtract 500000000.0 from 'c'" in result.notes
        assert check["offsets"] == {"c": 5e8}


@pytest.mark.parametrize("engine", ENGINES)
def test_lightgbms_splits_around_zero(engine, cpu, tmp_path):
    import lightgbm

    rows = np.arange(300)[:, None] % 5 - 2.0
    booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(rows, rows[:, 0] ** 2), 3)
    assert " -1.0000000180025095e-35" in booster.model_to_string().replace("=", " ")
    booster.save_model(tmp_path / "model.txt")
    model = read_model(tmp_path / "model.txt")
    result, check = exported(model, tmp_path, cpu, float, format=engine)
    assert_close(scored(engine, result, check, rows), booster.predict(rows) + check["shift"])
    assert_close(scored(engine, result, check, check["rows"]), np.array(check["scores"]))


def test_solr_owns_up_to_a_threshold_at_zero_and_refuses_tiny_ones(cpu, tmp_path):
    assert "no exact form for 1 " in exported(stumps([0, 1]), tmp_path, cpu, format="solr")[0].notes
    assert exported(stumps([1]), tmp_path, cpu, format="solr")[0].notes is None
    with pytest.raises(UserError, match=r"as small as 2.0e-20.*x"):
        exported(stumps([2e-20]), tmp_path, cpu, format="solr")


@pytest.mark.parametrize("engine", ENGINES)
def test_missing_as_zero(engine, cpu, tmp_path):
    model, rows = small_model(cpu, gaps=True)
    result, check = exported(model, tmp_path, cpu, format=engine, missing_as_zero=True)
    expected = predictions(model, np.nan_to_num(rows), cpu) + check["shift"]
    assert_close(scored(engine, result, check, rows), expected)


def test_elasticsearch_gets_a_query_for_each_feature(cpu, tmp_path):
    model, _ = small_model(cpu, ("title", "it's", "c"))
    match, file = {"match": {"title": "{{query}}"}}, tmp_path / "queries.json"
    settings = {"format": "elasticsearch_builtin", "feature_queries": str(file)}
    file.write_text(json.dumps({"title": match}))
    result, _ = exported(model, tmp_path, cpu, **settings)
    config = json.loads(Path(result.file).read_text())["inference_config"]["learning_to_rank"]
    title, field, _ = (each["query_extractor"] for each in config["feature_extractors"])
    assert title == {"feature_name": "title", "query": match}
    assert field["query"]["script_score"]["script"]["params"]["field"] == "it's"
    assert "it's" in result.notes
    for content, reason in [({"titel": match}, "names 'titel'"), ([match], "must map")]:
        file.write_text(json.dumps(content))
        with pytest.raises(UserError, match=reason):
            exported(model, tmp_path, cpu, **settings)


@pytest.mark.parametrize("engine", ENGINES)
def test_refusals_give_the_reason_and_write_nothing(engine, cpu, tmp_path):
    rng = np.random.default_rng(0)
    chain = np.zeros(601, NODE)
    chain["feature"] = chain["left"] = -1
    chain["feature"][:-1:2], chain["left"][:-1:2] = 0, np.arange(1, 601, 2)
    deep = replace(stumps([]), forest=join_trees([Tree(chain, np.zeros(0, np.uint32))]))
    for model, reason in [
        (random_model(rng, 3, 4, categorical=(1,))[0], r"no categorical splits.*f1"),
        (random_model(rng, 3, 2, outputs=3)[0], r"one score.*gives 3"),
        (replace(stumps([1]), schema=Schema(("x",), {0: ("7", "3")})), "categories of 'x'"),
        (deep, "300 levels deep"),
    ]:
        with pytest.raises(UserError, match=reason):
            exported(model, tmp_path, cpu, format=engine)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("engine", "limit", "remedy"),
    [
        ("elasticsearch_builtin", "elasticsearch.REQUEST", "http.max_content_length"),
        ("opensearch", "dump.REQUEST", "http.max_content_length"),
        ("elasticsearch", "dump.PLUGIN_CACHE", "ltr.caches.max_mem"),
        ("solr", "solr.ZOOKEEPER", "DefaultWrapperModel"),
    ],
)
def test_a_model_over_a_limit_is_told_a_size_that_fits(
    engine, limit, remedy, cpu, tmp_path, monkeypatch
):
    lowered = replace(getattr(limits, limit.split(".")[1]), most=10_000)
    monkeypatch.setattr(f"stages.model.export.{limit}", lowered)

    def notes(trees):
        return exported(stumps([1] * trees), tmp_path, cpu, format=engine)[0].notes or ""

    assert remedy in notes(200)
    assert remedy not in notes(int(re.search(r"blend\.max_trees=(\d+)", notes(200))[1]))


def test_vespa_takes_only_rank_features_as_names(cpu, tmp_path):
    engine = "vespa_expression"
    model, _ = small_model(cpu, ("a", "b) + 1 + (b", "c"))
    with pytest.raises(UserError, match=r"export\.feature_names"):
        exported(model, tmp_path, cpu, format=engine)
    names = ("bm25(title)", "fieldMatch(body).completeness", "price")
    result, _ = exported(model, tmp_path, cpu, format=engine, feature_names=names)
    assert all(name in Path(result.file).read_text() for name in names)
    with pytest.raises(UserError, match="2 names, and the model has 3"):
        exported(model, tmp_path, cpu, format=engine, feature_names=names[:2])


def test_check_rows_notice_any_one_wrong_comparison(cpu, tmp_path):
    model, _ = small_model(cpu)
    _, check = exported(model, tmp_path, cpu)
    for split in np.flatnonzero(model.forest.nodes["feature"] >= 0):
        for direction in np.float32([np.inf, -np.inf]):
            nodes = model.forest.nodes.copy()
            nodes["threshold"][split] = np.nextafter(nodes["threshold"][split], direction)
            wrong = replace(model, forest=replace(model.forest, nodes=nodes))
            assert predictions(wrong, check["rows"], cpu).tolist() != check["scores"]


def test_both_devices_write_the_same_check_file(cpu, cuda, tmp_path):
    model, _ = small_model(cpu, gaps=True, objective="binary:logistic")
    first, second = (exported(model, tmp_path, b, checked_splits=20)[1] for b in (cpu, cuda))
    assert first["scores"] == second["scores"]
