import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rankline
from experiments.benchmarks.quality import ndcg
from stages.cuts import quantiles
from stages.model import aligning

BASE = {
    "data.train": "train.parquet",
    "data.valid": "valid.parquet",
    "data.categorical": ["item"],
    "device": "cpu",
    "rounds": 12,
    "evaluation.ties": "input",
    "early_stopping_rounds": None,
    "tree.max_depth": 3,
    "pipeline.report.pages.model": None,
}
ON = BASE | {"target_statistics.enabled": True}


def log(seed, queries, items):
    """Each item has an appeal of its own, which no other column shows."""
    random, rows = np.random.default_rng(seed), 10 * queries
    item, x = random.integers(items, size=rows), random.normal(size=rows)
    appeal = np.random.default_rng(99).normal(size=items)[item]
    return pl.DataFrame(
        {
            "qid": np.arange(rows) // 10 + 1000 * seed,
            "label": (appeal + 0.5 * x + 0.3 * random.normal(size=rows) > 0.5).astype(int),
            "x": x.astype(np.float32),
            "item": [None if row % 41 == 0 else f"i{code}" for row, code in enumerate(item)],
        }
    )


@pytest.fixture(autouse=True)
def valid(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log(1, 300, 300).write_parquet("train.parquet")
    (frame := log(2, 100, 320)).write_parquet("valid.parquet")
    return frame.select("x", "item")


@pytest.fixture
def run():
    return rankline.run("ltr_ndcg", ON)


pytestmark = pytest.mark.filterwarnings("ignore:.*not in the training data")


def test_the_stored_model_scores_as_the_loop_did_on_the_statistics(run, valid):
    assert run.metrics["valid"]["ndcg@10"] == run.history["valid"]["ndcg@10"][-1]
    without = rankline.run("ltr_ndcg", ON | {"data.categorical": [], "data.ignore": ["item"]})
    assert run.metrics["valid"]["ndcg@10"] > without.metrics["valid"]["ndcg@10"] + 0.1
    rankline.run(
        None, {"pipeline": "predict", "model": run, "data.test": "valid.parquet", "output": "s.csv"}
    )
    scores = rankline.load(run, "cpu").predict(valid)
    assert_array_equal(pl.read_csv("s.csv")["score"].cast(pl.Float32), scores)
    labels = pl.read_parquet("valid.parquet")["label"].to_numpy()
    assert ndcg(scores, labels, np.full(100, 10), 10) == pytest.approx(
        run.metrics["valid"]["ndcg@10"]
    )


def test_contributions_add_up_and_credit_the_id(run, valid):
    model = rankline.load(run, "cpu")
    values = model.contributions(valid)
    assert_allclose(values.sum(1), model.predict(valid), atol=1e-5)
    assert abs(values[:, 1]).mean() > abs(values[:, 0]).mean()


def test_xgboost_and_onnx_score_the_exports_alike(run, valid):
    import onnxruntime
    import xgboost

    for form in ("xgboost", "onnx"):
        export = {"pipeline": "export", "model": run, "export.format": form}
        rankline.run(None, export | {"output": f"{form}.json"})
    with open("onnx.json.check.json") as file:
        texts = json.load(file)["categories"]["item"]
    known = valid.filter(pl.col("item").is_in(texts) | pl.col("item").is_null())
    expected = rankline.load(run, "cpu").predict(known)
    by_text = known.to_pandas().astype({"item": "category"})
    assert_allclose(
        xgboost.Booster(model_file="xgboost.json").inplace_predict(by_text), expected, atol=1e-5
    )
    codes = known.with_columns(pl.col("item").cast(pl.Enum(texts)).to_physical()).cast(pl.Float32)
    session = onnxruntime.InferenceSession("onnx.json")
    assert_allclose(
        session.run(["score"], {"features": codes.to_numpy()})[0][:, 0], expected, atol=1e-5
    )


def test_an_id_that_never_recurs_is_never_split_on():
    log(1, 100, 5).with_columns(item=pl.format("u{}", "qid")).write_parquet("train.parquet")
    assert rankline.load(rankline.run("ltr_ndcg", ON), "cpu").importance("weight")["item"] == 0


def test_streaming_gives_the_same_model(run):
    streamed = rankline.run("ltr_ndcg", ON | {"memory.device_limit": "20kB"})
    assert streamed.summary["memory_plan"]["mode"] != "in_memory"
    assert (streamed.model_digest, streamed.metrics) == (run.model_digest, run.metrics)


def test_each_fold_takes_its_statistics_from_its_own_training_queries():
    """With labels of pure noise, ids could help only by leaking."""
    frame = log(1, 200, 600)
    frame.with_columns(pl.col("label").shuffle(seed=0)).write_parquet("train.parquet")
    folds = ON | {"pipeline": "cv", "cv.folds": 2}
    del folds["pipeline.report.pages.model"]
    with_ids, without = (
        rankline.run("ltr_ndcg", folds | more).metrics["held_out"]["ndcg@10"]
        for more in ({}, {"data.categorical": [], "data.ignore": ["item"]})
    )
    assert with_ids != without
    assert with_ids < without + 0.03


@pytest.mark.parametrize(("first", "second"), [(ON, ON), (BASE, ON)])
def test_training_continues_on_data_with_other_ids(first, second, valid):
    earlier = rankline.run("ltr_ndcg", first)
    log(3, 200, 310).write_parquet("later.parquet")
    more = {"init_model": earlier, "data.train": "later.parquet", "rounds": 2}
    later = rankline.run("ltr_ndcg", second | more)
    assert later.metrics["valid"]["ndcg@10"] == later.history["valid"]["ndcg@10"][-1]
    idle = rankline.run("ltr_ndcg", second | more | {"tree.learning_rate": 0})
    known = valid.filter(pl.col("item").is_in(pl.read_parquet("train.parquet")["item"].implode()))
    rows = valid if first is ON else known
    assert_array_equal(*(rankline.load(each, "cpu").predict(rows) for each in (earlier, idle)))


def test_more_categories_than_sets_take_need_statistics(monkeypatch, run):
    monkeypatch.setattr(quantiles, "MAX_CATEGORIES", 100)
    monkeypatch.setattr(aligning, "_MOST_WORDS", 3)
    uncached = {"cache.enabled": False}
    with pytest.raises(rankline.UserError, match=r"'item' has 300 .*statistics.enabled=true"):
        rankline.run("ltr_ndcg", BASE | uncached)
    assert rankline.run("ltr_ndcg", ON | uncached).model_digest == run.model_digest
    with pytest.raises(rankline.UserError, match="over 96 categories"):
        rankline.run("ltr_ndcg", ON | uncached | {"init_model": run})


def test_an_arrays_codes_keep_their_meaning():
    frame = log(1, 100, 60)
    X = frame.select("x", pl.col("item").str.slice(1).cast(pl.Float32)).to_numpy()
    data = {"X": X, "y": frame["label"].to_numpy(), "qid": frame["qid"].to_numpy()}
    ranker = rankline.Ranker(
        n_estimators=5, feature_types=["q", "c"], target_statistics=True, ties="input", device="cpu"
    ).fit(**data, eval_set=[(X, data["y"])], eval_qid=[data["qid"]], verbose=False)
    assert ranker.model_.schema.categories[1] == tuple(map(str, range(60)))
    scores, labels = ranker.predict(X), data["y"].astype(np.float32)
    [history] = ranker.evals_result()["validation_0"].values()
    assert history[-1] == pytest.approx(ndcg(scores, labels, np.full(100, 10), 10))
