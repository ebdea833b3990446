"""With `data.qrels`, every figure is trec_eval's."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import pytrec_eval

import rankline
from pipelines.replay import replay
from stages.core.errors import UserError
from stages.core.types import Scores, Task
from stages.evaluation import EvaluationParams, evaluate
from stages.ingest import DataParams, read_train

NAMES = {
    "ndcg@10": "ndcg_cut_10",
    "ndcg": "ndcg",
    "map": "map",
    "map@5": "map_cut_5",
    "pre@20": "P_20",
    "recall@5": "recall_5",
    "mrr": "recip_rank",
}
RNG = np.random.default_rng(0)
POOL = pl.DataFrame({"qid": np.arange(1200) // 30, "docno": [f"d{n % 30}" for n in range(1200)]})
POOL = POOL.with_columns(label=RNG.choice([-1, 0, 1, 2, 3], 1200), luck=RNG.random(1200))
POOL = POOL.with_columns(
    **{side: POOL["label"] + 2 * RNG.normal(size=1200) for side in ("ours", "live")}
)
# Query 0 has no judgment, and query 1 none that is relevant.
QRELS = POOL.filter(pl.col("luck") < 0.6, pl.col("qid") > 0)["qid", "docno", "label"]
QRELS = QRELS.filter((pl.col("qid") > 1) | (pl.col("label") < 1))
DATA = POOL.filter(pl.col("ours") > 1)["qid", "docno", "ours"]
RUN = POOL.filter(pl.col("live") > 0.5)["qid", "docno", "live"]


def nested(rows):
    found = {}
    for query, doc, value in rows.rows():
        found.setdefault(str(query), {})[str(doc)] = value
    return found


def trec_eval(run, qrels=QRELS, without=()):
    evaluator = pytrec_eval.RelevanceEvaluator(nested(qrels), set(NAMES.values()))
    found = [each for q, each in evaluator.evaluate(nested(run)).items() if q not in without]
    means = {ours: np.mean([each[theirs] for each in found]) for ours, theirs in NAMES.items()}
    return pytest.approx(means, abs=1e-6)


def as_trec(rows, path, **middle):
    rows.select("qid", **middle).write_csv(path, include_header=False, separator=" ")


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.write_parquet("data.parquet")
    as_trec(QRELS, "qrels.txt", iteration=0, docno="docno", label="label")
    as_trec(RUN, "live.run", q0=pl.lit("Q0"), docno="docno", rank=0, score="live", tag=pl.lit("x"))


def run(settings):
    usual = {"device": "cpu", "threads": 1, "data.qrels": "qrels.txt", "metrics": [*NAMES]}
    return rankline.run(None, usual | settings)


def sides_of(summary):
    metrics = summary["comparison"]["metrics"]
    return [{name: metrics[name][side] for name in NAMES} for side in ("model", "baseline")]


def test_the_metrics_are_trec_eval_s_on_every_device(backend):
    data = read_train(DataParams("data.parquet", qrels="qrels.txt"), backend)
    scores = Scores(backend.to_device(backend.to_host(data.features).T.copy()))
    task, params = Task("rank:ndcg", np.zeros(1, np.float32)), EvaluationParams((*NAMES, "judged"))
    means = evaluate(scores, data.targets, task, params, backend).means
    judged = DATA.filter(pl.col("qid") > 0).join(QRELS, ["qid", "docno"], "left")
    shares = judged.group_by("qid").agg(pl.col("label").is_not_null().mean())
    assert means.pop("judged") == pytest.approx(shares["label"].mean())
    assert means == trec_eval(DATA)
    assert "no judgment for 1 queries" in data.warnings[0]


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("qrels.txt", lambda path: None),
        (
            "beir.tsv",
            lambda p: QRELS.rename(
                {"qid": "query-id", "docno": "corpus-id", "label": "score"}
            ).write_csv(p, separator="\t"),
        ),
        (
            "own.parquet",
            QRELS.rename({"qid": "search", "docno": "sku", "label": "stars"}).write_parquet,
        ),
        ("ranx.json", lambda path: open(path, "w").write(json.dumps(nested(QRELS)))),  # noqa: SIM115
    ],
)
def test_each_side_keeps_its_own_results(name, write):
    write(name)
    sides = {"pipeline": "compare", "model": "column:ours", "baseline": "live.run"}
    summary = run(sides | {"data.test": "data.parquet", "data.qrels": name}).summary
    assert sides_of(summary) == [trec_eval(each, without=["1"]) for each in (DATA, RUN)]
    assert "judged@10" in summary["comparison"]["metrics"]


def test_ties_can_be_broken_as_trec_eval_breaks_them():
    coarse = DATA.with_columns(pl.col("ours").round()).sample(fraction=1, shuffle=True, seed=0)
    coarse.write_parquet("coarse.parquet")
    sides = {"pipeline": "compare", "model": "column:ours", "baseline": "live.run"}
    summary = run(sides | {"data.test": "coarse.parquet", "evaluation.ties": "doc_id"}).summary
    assert sides_of(summary)[0] == trec_eval(coarse, without=["1"])


def test_a_model_trains_on_judgments_and_an_edit_to_them_is_seen():
    settings = {"data.train": "data.parquet", "data.test_fraction": 0.5, "rounds": 2}
    first = run(settings | {"baseline": "live.run"})
    assert replay(str(first.folder), {"device": "cpu"}).difference is None
    as_trec(QRELS, "qrels.txt", iteration=0, docno="docno", label=3 - pl.col("label"))
    assert run(settings).model_digest != first.model_digest


def test_folds_are_measured_against_all_judgments():
    one_feature = {"tree.monotone_constraints": [1], "rounds": 20, "pipeline": "cv", "cv.folds": 2}
    found = run({"data.train": "data.parquet", "metrics": ["recall@100"]} | one_feature)
    relevant = QRELS.filter(pl.col("label") > 0).join(DATA, ["qid", "docno"], "left")
    recalls = relevant.group_by("qid").agg(pl.col("ours").is_not_null().mean())["ours"]
    assert found.metrics["held_out"]["recall@100"] == pytest.approx(recalls.sum() / 39)


@pytest.mark.parametrize(
    ("qrels", "reason"),
    [
        (
            QRELS.with_columns(pl.col("docno").str.to_uppercase()),
            "judges no row.*Write the ids alike",
        ),
        (
            pl.concat([QRELS, QRELS[-1:].with_columns(label=pl.lit(9, pl.Int64))]),
            "different labels",
        ),
        (QRELS.with_columns(label=pl.lit("high")), "line 2: the label 'high' is not a number"),
        (QRELS.drop("docno"), "Give it query_id, doc_id and label"),
    ],
)
def test_judgments_that_cannot_be_used_are_refused(qrels, reason):
    qrels.write_csv("wrong.csv")
    with pytest.raises(UserError, match=reason):
        run({"data.train": "data.parquet", "data.qrels": "wrong.csv"})


def test_cranfield(public_data):
    folder = public_data / "cranfield"
    qrels, bm25 = (
        pl.from_pandas(pd.read_csv(folder / name, sep=r"\s+", header=None, usecols=[0, 2, last]))
        for name, last in (("qrels.txt", 3), ("bm25.run", 4))
    )
    dense = pl.read_parquet(folder / "candidates.parquet")["qid", "docno", "dense"].drop_nulls()
    sides = {"pipeline": "compare", "model": "column:dense", "baseline": folder / "bm25.run"}
    files = {"data.test": folder / "candidates.parquet", "data.qrels": folder / "qrels.txt"}
    expected = [trec_eval(each, qrels) for each in (dense, bm25)]
    assert sides_of(run(sides | files | {"evaluation.ties": "doc_id"}).summary) == expected
    # The run's three ties lie below rank 10.
    usual = sides_of(run(sides | files).summary)[1]
    assert usual["ndcg@10"] == pytest.approx(expected[1].expected["ndcg@10"], abs=1e-9)
