"""The search engines' formats, scored by each engine's published rules."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pipelines.errors import UserError
from stages.model import join_trees
from stages.types import NODE, Tree
from tests.export import engines
from tests.export.models import (
    assert_close,
    exported,
    predictions,
    real_model,
    small_model,
    stumps,
)
from tests.predict.forests import random_model

ENGINES = ["elasticsearch", "opensearch", "solr", "vespa"]


def scored(engine, result, check, rows):
    document, score = json.loads(Path(result.file).read_text()), getattr(engines, engine)
    return np.array([score(document, dict(zip(check["features"], r, strict=True))) for r in rows])


@pytest.mark.parametrize(
    ("engine", "gaps"),
    [*((engine, False) for engine in ENGINES), *((engine, True) for engine in ENGINES[1:])],
)
def test_real_data_and_the_check_rows(engine, gaps, public_data, cpu, tmp_path):
    model, rows = real_model("rank:ndcg", public_data, cpu, gaps)
    result, check = exported(model, tmp_path, cpu, format=engine)
    rows = rows[::20]
    expected = predictions(model, rows, cpu) + np.float64(check["shift"])
    assert_close(scored(engine, result, check, rows), expected)
    assert_close(scored(engine, result, check, check["rows"]), np.array(check["scores"]))
    assert (check["shift"] > 0) == engine.endswith("search")


@pytest.mark.parametrize("engine", ENGINES)
def test_each_side_of_awkward_thresholds(engine, cpu, tmp_path):
    rng = np.random.default_rng(0)
    spread = rng.choice([-1, 1], 60) * 10 ** rng.uniform(-5, 30, 60)
    thresholds = np.float32([0, 0.1, 1, -1, 0.5, -0.5, 16, 32, 1e-6, 3e38, *spread])
    result, check = exported(stumps(thresholds), tmp_path, cpu, format=engine)
    assert set(thresholds) <= set(check["rows"][:, 0])
    assert len(set(check["scores"])) == len(thresholds) + 1
    assert scored(engine, result, check, check["rows"]).tolist() == check["scores"]
    below = np.nextafter(thresholds[1:], np.float32(-np.inf))
    assert set(below) <= set(check["rows"][:, 0])


def test_vespa_treats_a_double_as_training_did(cpu, tmp_path):
    result, check = exported(stumps([0.1]), tmp_path, cpu, format="vespa")
    assert float(np.float32(0.1)) > 0.1
    assert scored("vespa", result, check, [[0.1], [0.09999999]]).tolist() == [1, 0]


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


def test_elasticsearch_refuses_branches_for_missing_values(cpu, tmp_path):
    with pytest.raises(UserError, match=r"no branch for a missing value.*missing_as_zero=true"):
        exported(small_model(cpu, gaps=True)[0], tmp_path, cpu, format="elasticsearch")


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
        (deep, "300 levels deep"),
    ]:
        with pytest.raises(UserError, match=reason):
            exported(model, tmp_path, cpu, format=engine)
    assert not list(tmp_path.iterdir())


def test_vespa_takes_only_rank_features_as_names(cpu, tmp_path):
    model, _ = small_model(cpu, ("a", "b) + 1 + (b", "c"))
    with pytest.raises(UserError, match=r"export\.feature_names"):
        exported(model, tmp_path, cpu, format="vespa")
    names = ("bm25(title)", "fieldMatch(body).completeness", "price")
    result, _ = exported(model, tmp_path, cpu, format="vespa", feature_names=names)
    assert all(f'"split":"{name}"' in Path(result.file).read_text() for name in names)
    with pytest.raises(UserError, match="2 names, and the model has 3"):
        exported(model, tmp_path, cpu, format="vespa", feature_names=names[:2])


def test_check_rows_notice_any_one_wrong_comparison(cpu, tmp_path):
    model, _ = small_model(cpu)
    _, check = exported(model, tmp_path, cpu, format="vespa")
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
