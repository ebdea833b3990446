"""Solr's format, scored by a running Solr."""

import shutil

import numpy as np
import pytest

from tests.model.export.models import (
    assert_close,
    exported,
    predictions,
    real_model,
    small_model,
    stumps,
)
from tests.model.export.solr_server import running_solr


@pytest.fixture(scope="module")
def solr(tmp_path_factory):
    if (command := shutil.which("solr")) is None:
        pytest.skip("needs Solr, with Java, on the PATH")
    with running_solr(command, tmp_path_factory.mktemp("solr")) as server:
        yield server


@pytest.mark.parametrize("gaps", [False, True])
def test_real_data_and_the_check_rows(solr, gaps, public_data, cpu, tmp_path):
    model, rows = real_model("rank:ndcg", public_data, cpu, gaps)
    result, check = exported(model, tmp_path, cpu, format="solr")
    rows = rows[::5]
    both = np.concatenate([rows, check["rows"]])
    assert np.isnan(check["rows"]).any() == gaps
    scores = solr.scores(result.file, check["features"], both, defaultValue="NaN")
    assert_close(scores, np.concatenate([predictions(model, rows, cpu), check["scores"]]))


def test_each_side_of_awkward_thresholds(solr, cpu, tmp_path):
    rng = np.random.default_rng(0)
    spread = rng.choice([-1, 1], 60) * 10 ** rng.uniform(-5, 30, 60)
    thresholds = np.float32([0, 0.1, 1, -1, 0.5, -0.5, 16, 32, 1e-6, 3e38, *spread])
    result, check = exported(stumps(thresholds), tmp_path, cpu, format="solr")
    assert len(set(check["scores"])) == len(thresholds) + 1
    assert solr.scores(result.file, ["x"], check["rows"]).tolist() == check["scores"]


def test_missing_as_zero_needs_no_default_value(solr, cpu, tmp_path):
    model, rows = small_model(cpu, gaps=True)
    result, check = exported(model, tmp_path, cpu, format="solr", missing_as_zero=True)
    expected = predictions(model, np.nan_to_num(rows), cpu)
    assert_close(solr.scores(result.file, check["features"], rows), expected)


def test_a_logistic_model_scores_in_log_odds_under_any_names(solr, cpu, tmp_path):
    names = ('bm25("title")', "größe, cm", "a=b")
    model, rows = small_model(cpu, names, gaps=True, objective="binary:logistic")
    result, _ = exported(model, tmp_path, cpu, format="solr", name="clicks")
    expected = predictions(model, rows, cpu, margins=True)
    assert expected.min() < 0
    assert_close(solr.scores(result.file, names, rows, defaultValue="NaN"), expected)
