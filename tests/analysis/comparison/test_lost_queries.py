"""Where a listed query's rows moved, and why."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rankline
from stages.analysis.comparison import describe, load_comparison
from stages.core.errors import UserError
from tests.analysis.comparison.runs import run, search_log
from tests.analysis.report.test_report import Page, report_of

SHOW = "compare.show=[search,title]"
FEATURES = ["match", "age", "shop", "brand"]


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """The live ranker is nearly right, so the model loses some queries."""
    table = search_log(120).drop("day").with_row_index("n")
    table = table.with_columns(
        doc=pl.format("d{}", "n"),
        current=pl.col("label") + pl.col("current") / 10,
        search=pl.format("words {}", "qid"),
        title=pl.format("<i>title</i> {}", "n"),
        brand=pl.format("b{}", (pl.col("label") + pl.col("n") % 3) % 4),
    ).drop("n")
    path = tmp_path_factory.mktemp("lost") / "log.parquet"
    table.write_parquet(path)
    return path


def trained(log, *words):
    data = [f"data.train={log}", "data.test_fraction=0.4", "data.ignore=[search,title]"]
    judged = ["data.baseline=current", "evaluation.segments=[shop]", "compare.depth=2"]
    # Target statistics give the model other codes for the categories than the data has.
    model = ["rounds=4", "target_statistics.enabled=true", "target_statistics.min_categories=3"]
    return run(log.parent, *data, *judged, *model, "metrics=[ndcg@10]", *words)


@pytest.fixture(scope="module")
def summary(log):
    return trained(log, SHOW)


def rows_of(query):
    return [*query["model_top"], *query["model_lower"]]


def check_rows(losses, table, model):
    assert losses
    for loss in losses:
        own = table.filter(pl.col("qid") == int(loss["query"]))
        own = own.with_columns(score=model.predict(own.select(FEATURES))).with_columns(
            rank=pl.col("score").rank("ordinal", descending=True),
            was=pl.col("current").rank("ordinal", descending=True),
        )
        assert loss["about"]["search"] == own["search"][0]
        wanted = {row["doc"]: row for row in own.iter_rows(named=True)}
        assert {row["doc"] for row in rows_of(loss)} >= {*own.filter(pl.col("label") > 0)["doc"]}
        for row in rows_of(loss):
            true = wanted[row["doc"]]
            assert (row["rank"], row["other_rank"]) == (true["rank"], true["was"])
            assert (row["score"], row["other_score"]) == pytest.approx(
                (true["score"], true["current"])
            )
            assert row["texts"] == {"title": true["title"]}


def test_every_relevant_row_has_both_ranks_and_scores_and_its_texts(log, summary):
    losses, table = summary["comparison"]["top_losses"], pl.read_parquet(log)
    check_rows(losses, table, rankline.load(summary["run_dir"], "cpu"))
    shop = table.filter(pl.col("qid") == int(losses[0]["query"]))["shop"][0]
    assert losses[0]["about"]["shop"] == shop


def test_the_reasons_are_the_largest_differences_in_contribution(log, summary):
    model, table = rankline.load(summary["run_dir"], "cpu"), pl.read_parquet(log)
    beaten = [r for q in summary["comparison"]["top_losses"] for r in rows_of(q) if r["rival"]]
    named = set()
    for row in (row for row in beaten if not row["rival"]["is_tied"]):
        rival = row["rival"]
        pair = pl.concat(table.filter(pl.col("doc") == each["doc"]) for each in (row, rival))
        assert pair["label"][0] > pair["label"][1]
        assert rival["rank"] < row["rank"]
        low, high = model.contributions(pair.select(FEATURES))
        leads = {f: high[n] - low[n] for n, f in enumerate(FEATURES) if pair[f].n_unique() == 2}
        expected = sorted((f for f in leads if leads[f] > 0), key=leads.get, reverse=True)
        assert [reason["feature"] for reason in rival["reasons"]] == expected
        for reason in rival["reasons"]:
            values = pair[reason["feature"]]
            spelt = (
                values if values.dtype == pl.String else [f"{np.float32(v):.6g}" for v in values]
            )
            assert [reason["value"], reason["rival_value"]] == [*spelt]
            assert reason["lead"] == pytest.approx(leads[reason["feature"]], abs=1e-6)
        named.update(expected)
    assert {"match", "brand"} <= named


def test_the_report_and_the_terminal_show_them_as_text(summary):
    loss, page = summary["comparison"]["top_losses"][0], Page(report_of(summary))
    assert {row["texts"]["title"] for row in rows_of(loss)} <= set(page.texts)
    assert not page.all("i")
    row = next(row for row in rows_of(loss) if row["rival"] and row["rival"]["reasons"])
    rival, feature = row["rival"], row["rival"]["reasons"][0]["feature"]
    at = page.texts.index(f"{rival['doc']}, at rank {rival['rank']}, is above it by")
    assert page.texts[at + 1] == feature
    text = describe(load_comparison(Path(summary["run_dir"], "comparison.json")))
    assert f"{rival['doc']} is above {row['doc']} by {feature} +" in text
    assert f"search = {loss['about']['search']}" in text


def test_another_column_trains_nothing_again_and_a_wrong_one_is_named(log, summary):
    again = trained(log, "compare.show=[label,match,qid]")
    assert again["stages"]["boost"]["status"] == "cached"
    assert again["comparison"]["top_losses"][0]["model_top"][0]["texts"].keys() == {
        "label",
        "match",
    }
    with pytest.raises(UserError, match=r"compare\.show: .* no column 'titel'.*'title'"):
        trained(log, "compare.show=[titel]")


def test_a_file_with_unjudged_queries_and_a_frame_get_the_same(log, summary):
    table, model = pl.read_parquet(log), rankline.load(summary["run_dir"], "cpu")
    judged = table.filter(pl.col("qid") % 3 > 0)
    qrels = log.with_name("qrels.txt")
    qrels.write_text(
        "".join(f"{q} 0 {d} {y}\n" for q, d, y in judged["qid", "doc", "label"].rows())
    )
    sides = [f"model={summary['run_id']}", "baseline=column:current", f"data.test={log}"]
    compared = run(log.parent, "pipeline=compare", *sides, SHOW, f"data.qrels={qrels}")
    check_rows(compared["comparison"]["top_losses"], table, model)
    found = rankline.compare(
        model, "column:current", judged, judged["label"], show=["search", "title"], device="cpu"
    )
    assert found.top_losses[0].model_top[0].texts["title"].startswith("<i>")
    assert any(row.rival and row.rival.reasons for row in found.top_losses[0].model_top)


def test_a_repeated_document_and_a_tie_are_told_apart():
    rows = {"y": [1, 0, 0], "qid": [0, 0, 0], "doc": ["a", "a", "b"]}
    (loss,) = rankline.compare([1, 2, 1], [3, 1, 2], device="cpu", **rows).top_losses
    assert [(row.rank, row.other_rank) for row in loss.model_top] == [(1, 3), (2, 1), (3, 2)]
    assert (loss.model_top[1].rival.rank, loss.model_top[1].rival.is_tied) == (1, False)
    (loss,) = rankline.compare([1, 0, 1], [3, 1, 2], device="cpu", **rows).top_losses
    assert (loss.model_top[0].rival.doc, loss.model_top[0].rival.is_tied) == ("b", True)
