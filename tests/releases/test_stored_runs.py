import pickle
import pkgutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rankline
from pipelines.replay import replay

COMMON = {"rounds": 4, "tree.max_depth": 2, "device": "cpu"}
FIRST = COMMON | {"data.train": "train.csv", "data.valid": "valid.csv", "evaluation.ties": "input"}
SECOND = COMMON | {"data.train": "log.csv", "data.test_fraction": 0.4, "data.baseline": "current"}
TRAINED = [("e50b7a3", "trained", "train.csv"), ("3be3562", "gated", "log.csv")]
TRAINING = [*TRAINED, ("e50b7a3", "validated", "train.csv")]


@pytest.mark.parametrize(("release", "run", "file"), TRAINING)
def test_a_stored_run_replays_and_only_on_its_own_data(release, run, file, in_a_copy_of):
    in_a_copy_of(release)
    verdict = replay(run, {"device": "cpu"})
    assert verdict.difference is None, str(verdict)
    pl.read_csv(file).with_columns(-pl.col("a")).write_csv(file)
    verdict = replay(run, {"device": "cpu"})
    assert (verdict.difference, verdict.causes[0]) == ("its trees differ", f"data changed: {file}")


@pytest.mark.parametrize(
    ("release", "run", "settings"),
    [("e50b7a3", "trained", FIRST), ("3be3562", "gated", SECOND | {"data.split_by": "shuffle"})],
)
def test_the_same_settings_give_the_same_model(release, run, settings, in_a_copy_of):
    in_a_copy_of(release)
    assert rankline.run("ltr_ndcg", settings).model_digest == rankline.open_run(run).model_digest


def test_the_same_settings_give_the_same_folds(in_a_copy_of):
    in_a_copy_of("e50b7a3")
    again = rankline.run("ltr_ndcg", FIRST | {"pipeline": "cv", "cv.folds": 2})
    stored = rankline.open_run("validated")
    assert again.summary["model_digests"] == stored.summary["model_digests"]
    assert again.metrics == stored.metrics


@pytest.mark.parametrize(("release", "run", "file"), TRAINED)
def test_a_stored_mlflow_model_scores_as_its_run_does(release, run, file, in_a_copy_of):
    import mlflow.pyfunc

    in_a_copy_of(release)
    rows = pl.read_csv(file).select("a", "b", "shop").to_pandas()
    served = mlflow.pyfunc.load_model(f"{run}/model").predict(rows)
    np.testing.assert_array_equal(served, rankline.load(run, "cpu").predict(rows))


@pytest.mark.parametrize(("release", "run", "file"), TRAINED)
def test_a_pickled_estimator_scores_as_one_fitted_now(release, run, file, in_a_copy_of):
    in_a_copy_of(release)
    rows = pl.read_csv(file)
    X, stored = rows["qid", "a", "b", "shop"], pickle.loads(Path("ranker.pickle").read_bytes())
    fitted = rankline.Ranker(n_estimators=2, max_depth=2, device="cpu").fit(X, rows["label"])
    assert stored.model_digest == fitted.model_digest
    assert stored.get_params().keys() == fitted.get_params().keys()
    np.testing.assert_array_equal(stored.predict(X), fitted.predict(X))


def test_a_pickled_loaded_model_scores_as_its_run_does(in_a_copy_of):
    in_a_copy_of("3be3562")
    rows, stored = pl.read_csv("log.csv"), pickle.loads(Path("loaded.pickle").read_bytes())
    np.testing.assert_array_equal(stored.predict(rows), rankline.load("gated", "cpu").predict(rows))


@pytest.mark.parametrize("kind", ["Regressor", "Classifier"])
def test_the_first_release_s_other_pickles_find_their_class(kind):
    found = pkgutil.resolve_name(f"stages.estimators.{kind.lower()}:{kind}")
    assert found is getattr(rankline, kind)
