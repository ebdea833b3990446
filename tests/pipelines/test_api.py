import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from pipelines.api import open_run, run
from rankline.estimators import Classifier, Ranker, Regressor, load
from stages.core.errors import UserError


@pytest.fixture
def folder(tmp_path):
    """Its name holds what Hydra's grammar would otherwise read."""
    return tmp_path / "date=1, 'é' ${x}"


@pytest.fixture
def tables(folder):
    rng, made = np.random.default_rng(0), {}
    folder.mkdir()
    for part in ("train", "valid"):
        X = rng.normal(size=(400, 3)).astype("f4")
        label = np.digitize(X[:, 0] + X[:, 1] + rng.normal(size=400), [0, 1.5])
        X[rng.random(X.shape) < 0.1] = np.nan
        made[part] = pl.DataFrame(X, list("abc")).with_columns(
            kind=rng.choice(list("uvwxyz"), 400), label=label, qid=rng.integers(30, size=400)
        )
        made[part] = made[part].sort("qid", maintain_order=True)
        made[part].write_parquet(folder / f"{part}.parquet")
    return made


def trained(folder, **overrides):
    data = {part: folder / f"{part}.parquet" for part in ("train", "valid")}
    return run(overrides={"home": folder / "runs", "data": data, "rounds": 12, **overrides})


@pytest.mark.parametrize(
    ("kind", "objective"),
    [
        (Ranker, {"name": "rank:ndcg"}),
        (Regressor, {"name": "reg:squarederror"}),
        (Classifier, {"name": "multi:softprob", "num_class": 3}),
    ],
)
def test_an_estimator_gives_the_commands_model(folder, tables, kind, objective):
    tree, sampling = {"max_depth": np.int64(3)}, {"subsample": 0.7, "colsample_bynode": 0.8}
    result = trained(
        folder,
        objective=objective,
        tree={**tree, "min_split_loss": 1e-5},
        sampling=sampling,
        seed=5,
        early_stopping_rounds=2,
    )
    dropped = ["label"] if kind is Ranker else ["label", "qid"]
    train, valid = ((table.drop(dropped), table["label"]) for table in tables.values())
    estimator = kind(
        n_estimators=12, **tree, gamma=1e-5, **sampling, random_state=5, early_stopping_rounds=2
    ).fit(*train, eval_set=[valid])
    assert estimator.model_digest == result.model_digest == load(result).digest
    assert estimator.evals_result()["validation_0"] == result.history["valid"]


def test_a_runs_model_scores_and_explains_a_file(folder, tables):
    model, home = trained(folder), folder / "runs"
    assert open_run(model.run_id[:8], home) == model
    assert model.summary["tracking"] is None
    assert (
        model.metrics["train"].keys()
        == model.metrics["valid"].keys()
        == model.history["valid"].keys()
    )
    common = {"home": home, "model": model.run_id[:8], "data.test": folder / "new.csv"}
    # The second file has the first's name, and must not be given its cached scores.
    for table in tables.values():
        table.drop("label")[:, ::-1].write_csv(folder / "new.csv")
        run(overrides={"pipeline": "predict", **common, "output": folder / "scores.parquet"})
        scores = pl.read_parquet(folder / "scores.parquet")
        np.testing.assert_array_equal(scores["score"], load(model).predict(table))
        assert scores["query_id"].equals(table["qid"])
    explained = run(overrides={"pipeline": "explain", **common, "output": folder / "shap.parquet"})
    sums = pl.read_parquet(folder / "shap.parquet").drop("query_id").sum_horizontal()
    np.testing.assert_allclose(sums, scores["score"], atol=1e-5)
    assert pl.read_csv(explained.folder / "importance.csv")["feature"][0] in "ab"


def test_an_experiment_takes_the_commands_words(tmp_path):
    words = [f"home={tmp_path}", "rounds=2", "metrics=[ndcg@3]"]
    result = run("ltr_ndcg", words)
    assert (result.config["tree"]["learning_rate"], list(result.metrics["test"])) == (
        0.1,
        ["ndcg@3"],
    )
    scores = tmp_path / "scores.trec"
    run(None, [*words[:1], "pipeline=predict", f"model={result.folder}", f"output={scores}"])
    assert len(scores.read_text().splitlines()) == result.summary["data"]["test"]["rows"]


@pytest.mark.parametrize(
    ("overrides", "complaint"),
    [
        ({"tree.max_dept": 3}, "Did you mean tree.max_depth"),
        ({"data.train": object()}, "rankline.Ranker"),
        ({"pipeline": "predict", "output": "x.csv"}, "model is missing"),
    ],
)
def test_mistakes_are_named(tmp_path, overrides, complaint):
    with pytest.raises(UserError, match=complaint):
        run(overrides={"home": tmp_path, **overrides})


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    np.testing.assert_allclose(names["shap"].sum(axis=1), names["scores"], atol=1e-5)
    assert names["model"].digest == names["result"].model_digest
    assert (tmp_path / "scores.csv").is_file()


def pull(margins, targets, strength):
    return strength * (margins - targets.labels), np.ones_like(margins)


def test_a_users_objective_gets_its_arguments(folder, tables):
    name, arguments = "tests.pipelines.test_api.pull", {"strength": 0.5}
    result = trained(folder, objective={"name": name, "arguments": arguments})
    estimator = Regressor(n_estimators=12, objective=name, objective_arguments=arguments)
    estimator.fit(tables["train"].drop("label", "qid"), tables["train"]["label"])
    assert estimator.model_digest == result.model_digest
