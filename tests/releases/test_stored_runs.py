"""e50b7a3/ holds a training run, a cross-validation and a pickled estimator of that release."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rankline
from pipelines.replay import replay

SETTINGS = {"data.train": "train.csv", "data.valid": "valid.csv", "rounds": 4, "tree.max_depth": 2}


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("e50b7a3"), tmp_path / "copy"))


@pytest.mark.parametrize("run", ["trained", "validated"])
def test_a_stored_run_replays(run):
    verdict = replay(run, {"device": "cpu"})
    assert verdict.difference is None, str(verdict)


def test_the_same_settings_give_the_same_model():
    again = rankline.run("ltr_ndcg", SETTINGS | {"device": "cpu"})
    assert again.model_digest == rankline.open_run("trained").model_digest


def test_the_same_settings_give_the_same_folds():
    again = rankline.run("ltr_ndcg", SETTINGS | {"device": "cpu", "pipeline": "cv", "cv.folds": 2})
    stored = rankline.open_run("validated")
    assert again.summary["model_digests"] == stored.summary["model_digests"]
    assert again.metrics == stored.metrics


def test_the_stored_mlflow_model_scores_as_the_run_does():
    import mlflow.pyfunc

    rows = pl.read_csv("valid.csv").drop("qid", "label").to_pandas()
    served = mlflow.pyfunc.load_model("trained/model").predict(rows)
    np.testing.assert_array_equal(served, rankline.load("trained", "cpu").predict(rows))


def test_a_pickled_estimator_scores_as_one_fitted_now():
    rows = pl.read_csv("train.csv")
    X, stored = rows.drop("label"), pickle.loads(Path("ranker.pickle").read_bytes())
    fitted = rankline.Ranker(n_estimators=2, max_depth=2, device="cpu").fit(X, rows["label"])
    assert stored.model_digest == fitted.model_digest
    np.testing.assert_array_equal(stored.predict(X), fitted.predict(X))
