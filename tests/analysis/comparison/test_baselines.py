"""Each kind of baseline, in a comparison and in a training run."""

import json
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
import pytest
from sklearn.metrics import ndcg_score

import rankline
from pipelines.config import compose
from pipelines.replay import replay
from stages.analysis.comparison import metrics_of
from stages.core.errors import UserError
from stages.core.names import flattened
from tests.analysis.comparison.runs import search_log

USUAL = {"device": "cpu", "threads": 1, "compare.draws": 200}
TRAINING = {"data.train": "log.parquet", "data.split": "split", "data.baseline": "current"}
TRAINING |= {"rounds": 6, "tree.max_depth": 3, "metrics": ["ndcg@10"]}
GATED = {"compare.require": "better"}
LOG = search_log(120).drop("day")
LOG = LOG.with_columns(split=pl.Series(["train", "train", "valid", "test"]).gather(LOG["qid"] % 4))
TEST = LOG.filter(split="test").drop("split")


@pytest.fixture(scope="module", autouse=True)
def _files(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("baselines"))
        LOG.write_parquet("log.parquet")
        TEST.write_csv("test.csv")
        yield


def train(more=None):
    return rankline.run("ltr_ndcg", USUAL | TRAINING | (more or {}))


def compare(model, baseline, more=None):
    sides = {"pipeline": "compare", "model": model, "baseline": baseline, "data.test": "test.csv"}
    return rankline.run(None, USUAL | sides | (more or {})).summary["comparison"]


def ndcg(rows, scores):
    """By scikit-learn, which averages ties too."""
    queries = rows.with_columns(score=pl.Series(scores), gain=2 ** pl.col("label") - 1)
    each = [ndcg_score([q["gain"]], [q["score"]], k=10) for _, q in queries.group_by("qid")]
    return pytest.approx(np.mean(each), abs=1e-6)


@pytest.fixture(scope="module")
def trained(_files):
    return train({"evaluation.segments": ["shop"]})


def test_a_training_run_is_judged_against_the_log_s_scores(trained):
    summary, german = trained.summary, TEST.filter(shop="de")
    assert summary["baseline"]["test"] == {"ndcg@10": ndcg(TEST, TEST["current"])}
    assert summary["result"].startswith("Better than the baseline.")
    assert summary["comparison"]["notes"] == []
    model = rankline.load(trained, "cpu")
    assert "current" not in model.feature_names
    expected = {"queries": german["qid"].n_unique(), "ndcg@10": ndcg(german, model.predict(german))}
    assert summary["segments"]["test"]["shop"]["de"] == expected
    assert replay(str(trained.folder), {"device": "cpu"}).difference is None


def test_a_comparison_with_the_column_finds_what_training_did(trained):
    found = compare(trained, "column:current", {"evaluation.segments": ["shop"]})
    for part in ("metrics", "segments", "top_losses"):
        assert found[part] == trained.summary["comparison"][part]


def test_recorded_runs_are_compared_by_the_segments_that_either_has(trained):
    plain, recorded = train({"rounds": 1}), {"data.test": None}
    assert [s["value"] for s in compare(plain, trained, recorded)["segments"]] == ["de", "fr"]
    with pytest.raises(UserError, match=r"evaluation\.segments=\[shop\].*set data\.test"):
        compare(plain, plain, recorded | {"evaluation.segments": ["shop"]})


def test_two_columns_need_no_model_and_one_may_be_a_feature(trained):
    found = compare("column:match", "column:current")["metrics"]["ndcg@10"]
    assert found["model"] == ndcg(TEST, TEST["match"])
    assert found["baseline"] == ndcg(TEST, TEST["current"])
    assert compare(trained, "column:match")["metrics"]["ndcg@10"]["baseline"] == found["model"]
    with pytest.raises(UserError, match="Did you mean 'current'"):
        compare(trained, "column:curent")
    with pytest.raises(UserError, match=r"needs the rows.*Set data\.test"):
        compare(trained, "column:current", {"data.test": None})


def test_a_column_whose_ties_keep_the_file_s_order_gets_a_warning(trained):
    TEST.with_columns(pl.col("current").sign()).write_csv("coarse.csv")
    coarse = {"data.test": "coarse.csv"}
    assert compare(trained, "column:current", coarse)["notes"] == []
    notes = compare(trained, "column:current", coarse | {"evaluation.ties": "input"})["notes"]
    assert notes[0].startswith("Warning: the rule for ties gives the model")
    assert notes[1].startswith("Tied scores move the baseline's ndcg@10")


def trec(rows, path, rank=1):
    lines = rows.select("qid", pl.lit("Q0"), "doc", rank=rank, score="score", tag=pl.lit("live"))
    lines.write_csv(path, include_header=False, separator="\t")


SCORES = TEST.select("qid", "doc", score="current")
SHUFFLED = SCORES.sample(fraction=1, shuffle=True, seed=0)
RANKED = SHUFFLED.with_columns(rank=pl.col("score").rank("ordinal", descending=True).over("qid"))


def ranx_json(path):
    run = {str(qid): dict(rows["doc", "score"].rows()) for (qid,), rows in SHUFFLED.group_by("qid")}
    Path(path).write_text(json.dumps(run, indent=2))


def pyterrier(path):
    rows = RANKED.select("qid", docid=pl.int_range(pl.len()), docno="doc", rank="rank")
    rows.with_columns(score=RANKED["score"], query=pl.lit("some text")).to_pandas().to_csv(path)


def renamed(query, doc):
    return SHUFFLED.rename({"qid": query, "doc": doc})


def ms_marco(path, rank="rank"):
    RANKED.select("qid", "doc", rank).write_csv(path, include_header=False, separator="\t")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("plain.csv", SCORES.select("score").write_csv),
        ("bare.txt", lambda path: np.savetxt(path, SCORES["score"])),
        ("by_query.csv", SCORES.drop("doc").sort("qid", maintain_order=True).write_csv),
        ("shuffled.parquet", SHUFFLED.write_parquet),
        ("shuffled.trec", lambda path: trec(SHUFFLED, path)),
        ("ranx.json", ranx_json),
        ("ranx.parquet", renamed("q_id", "doc_id").write_parquet),
        ("pyterrier.csv", pyterrier),
        ("ms_marco.tsv", ms_marco),
        ("beir.tsv", lambda path: renamed("query-id", "corpus-id").write_csv(path, separator="\t")),
        ("own_names.csv", renamed("search", "sku")["score", "sku", "search"].write_csv),
        ("headerless.csv", lambda path: SHUFFLED.write_csv(path, include_header=False)),
        ("one_score.trec", lambda path: trec(RANKED.with_columns(score=0), path, "rank")),
        (
            "indexed.csv",
            lambda path: SHUFFLED.to_pandas().set_index("doc").rename_axis(None).to_csv(path),
        ),
        ("gaps.tsv", lambda path: ms_marco(path, pl.col("rank") + pl.col("rank") // 5)),
        ("ranks.jsonl", RANKED.drop("score").write_ndjson),
    ],
)
def test_a_file_of_scores_lines_up_with_the_rows(name, write, trained):
    write(name)
    assert compare(trained, name)["metrics"] == trained.summary["comparison"]["metrics"]


@pytest.mark.parametrize(
    ("scores", "reason"),
    [
        (SCORES.select("score")[1:], "has 239 scores, and test.csv has 240 rows"),
        (SCORES[1:], "no score for 1 of the rows .* first for query '"),
        (pl.concat([SCORES, SCORES[:1]]), "1 more scores than"),
        (SCORES.with_columns(pl.col("qid") + 4), "no score for"),
        (SHUFFLED.drop("qid"), "Row 1 is document"),
        (SCORES.with_columns(pl.col("score").shift()), "line 2: the score is missing"),
        (SHUFFLED.select("score", item=pl.col("doc") + "x"), "'item' may hold ids"),
        (RANKED.drop("doc"), "may hold ids|needs query_id and doc_id"),
        (SCORES.rename({"score": "value"}), "has no column 'score'"),
    ],
)
def test_scores_that_do_not_line_up_are_refused(scores, reason, trained):
    scores.write_csv("wrong.csv")
    with pytest.raises(UserError, match=reason):
        compare(trained, "wrong.csv")


def test_sorted_scores_without_documents_get_a_warning(trained):
    SCORES.drop("doc").sort("score", descending=True).write_csv("sorted.csv")
    (reason,) = compare(trained, "sorted.csv", GATED)["gate"]["failures"]
    assert "is sorted by score within each query" in reason


@pytest.mark.parametrize(("metric", "holds"), [("ndcg@3", True), ("ndcg@10", False)])
@pytest.mark.parametrize("way", ["shallower", "deeper"])
def test_a_run_of_another_depth_opens_the_gate_only_if_its_top_is_whole(
    way, metric, holds, trained
):
    beyond = SCORES.group_by("qid").agg(doc=pl.lit("elsewhere"), score=pl.min("score") - 1)
    rows = RANKED.filter(pl.col("rank") <= 4) if way == "shallower" else pl.concat([SCORES, beyond])
    trec(rows, "other.run")
    found, whole = (
        compare(trained, b, GATED | {"metrics": [metric]}) for b in ("other.run", "column:current")
    )
    assert (found["gate"]["holds"], whole["gate"]["holds"]) == (holds, True)
    assert not holds or found["metrics"] == whole["metrics"]


def test_ranks_are_refused_as_scores_and_taken_as_ranks(trained, monkeypatch):
    shown = pl.col("match").rank("ordinal", descending=True).over("qid")
    LOG.with_columns(current=shown).write_parquet("ranked.parquet")
    found = train({"data.train": "ranked.parquet", "baseline": "rank:current"}).summary
    assert found["baseline"]["test"] == {"ndcg@10": ndcg(TEST, TEST["match"])}
    monkeypatch.setattr("pipelines.runner.runner.BoundRepeat", None)
    with pytest.raises(UserError, match=r"worse than a random order.*baseline=rank:current"):
        train({"data.train": "ranked.parquet", "seed": 8})


def test_scores_of_the_whole_log_serve_its_test_part_and_an_edit_is_seen():
    for column in ("current", "match"):
        LOG.select("qid", "doc", score=column).write_csv("whole.csv")
        found = train({"baseline": "whole.csv"}).summary["baseline"]
        assert found == {"test": {"ndcg@10": ndcg(TEST, TEST[column])}}


def test_a_lightgbm_model_is_a_baseline_with_features_that_the_run_dropped(trained):
    X = LOG.sort("qid").to_pandas()[["age", "shop", "match"]].astype({"shop": "category"})
    data = lightgbm.Dataset(X, LOG.sort("qid")["label"].to_numpy(), group=[8] * 120)
    booster = lightgbm.train({"objective": "lambdarank", "verbose": -1, "num_threads": 1}, data, 40)
    booster.save_model("live.txt")
    scores = booster.predict(TEST.to_pandas()[X.columns].astype({"shop": "category"}))
    TEST.select(score=scores).write_csv("live.csv")
    expected = compare(trained, "live.csv")["metrics"]["ndcg@10"]["baseline"]
    assert compare(trained, "live.txt")["metrics"]["ndcg@10"]["baseline"] == expected
    dropped = train({"baseline": "live.txt", "data.ignore": ["match"]}).summary
    assert dropped["baseline"]["test"]["ndcg@10"] == expected
    assert dropped["comparison"]["verdict"]["outcome"] == "worse"


def test_queries_that_a_model_has_seen_get_a_warning(trained):
    (note,) = compare("column:current", trained, {"data.test": "log.parquet"})["notes"]
    assert "the baseline trained on 60 of these 120 queries" in note
    (note,) = train({"compare.split": "valid"}).summary["comparison"]["notes"]
    assert "the model chose its number of rounds on 30 of these 30 queries" in note
    search_log(120, seed=1).write_csv("same_ids.csv")
    assert compare(trained, "column:current", {"data.test": "same_ids.csv"})["notes"] == []


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"data.baseline": None, "compare.require": "better"}, "needs a baseline"),
        ({"compare.split": "train", "compare.require": "better"}, "does not train on"),
        ({"compare.segment_require": "no_worse"}, r"needs evaluation\.segments"),
        ({"compare.margin": 0.1}, "no effect without"),
    ],
)
def test_a_gate_that_cannot_be_decided_is_refused_before_training(settings, reason, monkeypatch):
    monkeypatch.setattr("pipelines.runner.runner.BoundRepeat", None)
    with pytest.raises(UserError, match=reason):
        train(settings | {"seed": 7})


@pytest.mark.parametrize(
    "words",
    [
        ["data.split=split", "metrics=[ndcg@3,ndcg@]"],
        ["data.test=test.csv", "data.ignore=[split]"],
        ["data.ignore=[split]", "pipeline=cv", "cv.folds=2", "objective.name=reg:squarederror"],
    ],
)
def test_a_run_s_metrics_are_known_from_its_config(words):
    words = ["data.train=log.parquet", "rounds=1", "device=cpu", *words]
    assert metrics_of(compose(words)) == [*flattened(rankline.run(None, words).metrics)]


def test_a_continued_model_never_ends_worse_on_validation_than_it_began(trained):
    upside_down = pl.when(split="train").then(2 - pl.col("label")).otherwise("label")
    LOG.with_columns(label=upside_down).write_parquet("misleading.parquet")
    settings = {"data.train": "misleading.parquet", "init_model": trained, "tree.learning_rate": 2}
    continued = train(settings)
    assert continued.model_digest == trained.model_digest
    assert "scores as init_model does" in continued.summary["init_model_warning"]
    unstopped = train(settings | {"early_stopping_rounds": None})
    assert unstopped.metrics["valid"]["ndcg@10"] < trained.metrics["valid"]["ndcg@10"]
    assert "init_model_warning" not in unstopped.summary


def test_the_live_ranker_of_the_movie_search_log(public_data):
    log = public_data / "movie_search" / "movie_search.parquet"
    settings = {"data.train": log, "data.baseline": "current_score", "rounds": 1}
    found = train(settings | {"evaluation.segments": ["query_length"]}).summary
    assert round(found["baseline"]["test"]["ndcg@10"], 4) == 0.8775
    assert found["segments"]["test"]["query_length"]["short"]["queries"] == 567
