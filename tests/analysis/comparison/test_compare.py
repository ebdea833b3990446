import importlib
import json
import sys
from pathlib import Path

import numpy as np
import pytest

from stages.core.errors import UserError
from stages.core.store import load_value
from stages.core.types import Evaluation
from tests.analysis.comparison.runs import run, write_table


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("compare")
    for seed, name in enumerate(("train", "test", "other")):
        write_table(home / f"{name}.csv", seed, weights=True)
    return home


def trained(home, *overrides, test="test"):
    data = [f"data.train={home}/train.csv", f"data.test={home}/{test}.csv", "data.query_weight=w"]
    return run(home, *data, "rounds=8", "metrics=[ndcg@5,ndcg@1]", *overrides)


def compared(home, model, baseline, *overrides):
    sides = [f"model={model['run_dir']}", f"baseline={baseline['run_dir']}"]
    return run(home, "pipeline=compare", *sides, "compare.draws=2000", *overrides)


@pytest.fixture(scope="module")
def deep(home):
    return trained(home)


@pytest.fixture(scope="module")
def shallow(home):
    return trained(home, "tree.max_depth=1")


def test_a_better_model_shows_as_better(home, deep, shallow):
    summary = compared(home, deep, shallow)
    found = summary["comparison"]
    assert found["config"] == {"tree.max_depth": {"model": 6, "baseline": 1}}
    assert (found["split"], found["queries"]) == ("test", 40)
    for name, metric in found["metrics"].items():
        difference = deep["metrics"]["test"][name] - shallow["metrics"]["test"][name]
        assert 0 < metric["interval"][0] < difference < metric["interval"][1]
        assert metric["difference"] == difference
        assert metric["p_value"] < 0.05
        assert metric["gains"] + metric["losses"] + metric["ties"] == 40
    ours, theirs = (
        load_value(Path(side["run_dir"], "evaluation", "test"), Evaluation)
        for side in (deep, shallow)
    )
    change = ours.by_query["ndcg@5"] - theirs.by_query["ndcg@5"]
    assert found["top_gains"][0]["query"] == ours.query_ids[change.argmax()]
    assert [q["difference"] for q in found["top_losses"]] == sorted(change[change < 0])[:5]
    assert "The model's ndcg@5 is higher" in summary["result"]
    assert json.loads(Path(summary["run_dir"], "comparison.json").read_text()) == {
        "version": 1,
        **found,
    }
    assert "The model's ndcg@5 is lower" in compared(home, shallow, deep)["result"]


def test_a_run_equals_itself(home, deep):
    summary = compared(home, deep, deep)
    metric = summary["comparison"]["metrics"]["ndcg@5"]
    assert (metric["interval"], metric["p_value"], metric["ties"]) == ([0, 0], 1, 40)
    assert "same settings" in summary["result"]


def test_other_data_is_refused_until_both_are_scored_on_one_file(home, deep, shallow):
    elsewhere = trained(home, "tree.max_depth=1", test="other")
    with pytest.raises(UserError, match=r"different test data.*set data\.test"):
        compared(home, deep, elsewhere)
    rescored = compared(home, deep, elsewhere, f"data.test={home}/test.csv")["comparison"]
    assert rescored["metrics"] == compared(home, deep, shallow)["comparison"]["metrics"]


def test_other_features_need_consent(home, deep):
    ablated = trained(home, "data.ignore=[b]")
    with pytest.raises(UserError, match=r"compare\.other_features=true"):
        compared(home, deep, ablated)
    allowed = compared(home, deep, ablated, "compare.other_features=true")["comparison"]
    assert allowed["metrics"]["ndcg@5"]["p_value"] < 0.05


@pytest.mark.parametrize(
    ("override", "reason"),
    [
        ("objective.ndcg_exp_gain=false", "not the same measure"),
        ("metrics=[ndcg@3]", "share no metric"),
        ("data.test=null", "share no held-out data"),
    ],
)
def test_unlike_measures_are_refused(override, reason, home, deep):
    with pytest.raises(UserError, match=reason):
        compared(home, deep, trained(home, override))


def test_a_metric_of_rows_gets_no_interval(home):
    first, second = (trained(home, "metrics=[rmse]", f"rounds={n}") for n in (2, 3))
    summary = compared(home, first, second)
    assert summary["comparison"]["metrics"]["rmse"]["p_value"] is None
    assert "need a ranking metric" in summary["result"]


def test_an_xgboost_model_is_a_baseline(home, deep):
    xgboost = pytest.importorskip("xgboost")
    train, test = (
        np.loadtxt(home / f"{name}.csv", delimiter=",", skiprows=1, usecols=range(1, 6))
        for name in ("train", "test")
    )
    train_matrix, test_matrix = (
        xgboost.DMatrix(t[:, 1:4], t[:, 0], group=[10] * 40, weight=t[::10, 4])
        for t in (train, test)
    )
    booster = xgboost.train({"objective": "rank:ndcg", "eval_metric": "ndcg@5"}, train_matrix, 5)
    booster.save_model(home / "xgboost.json")
    imported = run(home, "pipeline=import", f"model={home}/xgboost.json")
    with pytest.raises(UserError, match=r"no recorded metrics.*set data\.test"):
        compared(home, deep, imported)
    words = f"data.test={home}/test.csv", "evaluation.ties=input"
    found = compared(home, deep, imported, *words)["comparison"]
    theirs = float(booster.eval(test_matrix).rpartition(":")[2])
    assert found["metrics"]["ndcg@5"]["baseline"] == pytest.approx(theirs, abs=1e-6)
    assert found["config"] is None


@pytest.mark.parametrize("asked", ["metrics=[ndcg@3]", "evaluation.ties=worst"])
def test_a_measure_that_was_not_recorded_needs_a_file(asked, home, deep, shallow):
    with pytest.raises(UserError, match=r"not measured with (ndcg@3|evaluation\.ties=worst)\. To"):
        compared(home, deep, shallow, asked)
    assert "ndcg@1" in compared(home, deep, shallow, "metrics=[ndcg@1]")["comparison"]["metrics"]


def test_rescoring_keeps_the_runs_rules(home):
    rules = ["metrics=[map@5]", "evaluation.ties=worst", "evaluation.relevance_threshold=2"]
    first, second = (trained(home, *rules, f"tree.max_depth={depth}") for depth in (1, 2))
    recorded, file = compared(home, first, second), f"data.test={home}/test.csv"
    assert (
        compared(home, first, second, file)["comparison"]["metrics"]
        == (recorded["comparison"]["metrics"])
    )
    kinder = compared(home, first, second, file, "evaluation.ties=input")["comparison"]
    assert kinder["metrics"]["map@5"]["model"] > recorded["comparison"]["metrics"]["map@5"]["model"]
    with pytest.raises(UserError, match=r"compare\.split=valid has no effect"):
        compared(home, first, second, file, "compare.split=valid")


def test_a_file_read_in_batches_is_the_same_data(home, deep):
    streamed = trained(home, "memory.device_limit=4KB")
    assert streamed["memory_plan"]["mode"] != deep["memory_plan"]["mode"]
    for split in ("train", "test"):
        found = compared(home, streamed, deep, f"compare.split={split}")["comparison"]
        assert found["metrics"]["ndcg@5"]["difference"] == 0
    ablated = trained(home, "memory.device_limit=4KB", "data.ignore=[b]")
    with pytest.raises(UserError, match=r"compare\.other_features=true"):
        compared(home, streamed, ablated)


def test_a_metric_edited_between_the_runs_gets_a_warning(home, monkeypatch):
    source = (
        "from stages.evaluation import query_metric\n"
        "top = query_metric(higher_is_better=True)(lambda labels, k: labels[0] + {})\n"
    )
    monkeypatch.syspath_prepend(home)
    runs = []
    for bonus in (0, 10):
        (home / "edited_metric.py").write_text(source.format(bonus))
        importlib.invalidate_caches()
        runs.append(trained(home, "metrics=[edited_metric.top]"))
        del sys.modules["edited_metric"]
    assert "'edited_metric.py' changed between the runs" in compared(home, *runs)["result"]
    assert "changed between" not in compared(home, runs[0], runs[0])["result"]


def test_a_rule_that_carries_over_from_the_runs_is_named(home, deep):
    worst, file = trained(home, "evaluation.ties=worst", "rounds=1"), f"data.test={home}/test.csv"
    for words in [], [file]:
        result = compared(home, worst, worst, "evaluation.ties=average", *words)["result"]
        assert "Measured with evaluation.ties=worst" in result
    afresh = compared(home, worst, worst, file, "metrics=[ndcg@5]")
    assert "Measured with" not in afresh["result"] + compared(home, deep, deep)["result"]
    averaged = trained(home, "rounds=1")["metrics"]["test"]["ndcg@5"]
    assert afresh["comparison"]["metrics"]["ndcg@5"]["model"] == averaged
    in_order = trained(home, "evaluation.ties=input", "rounds=1")
    again = compared(home, in_order, in_order, file)["comparison"]
    assert again["metrics"]["ndcg@5"]["model"] == averaged


def test_a_fold_s_test_file_is_scored_and_other_splits_get_a_warning(home, deep, shallow):
    (home / "fold").mkdir()
    for name, queries in ("train", 9), ("test", 7):
        write_table(home / "fold" / f"{name}.txt", 5, queries, weights=True)
    fold = compared(home, deep, shallow, f"data.dir={home}/fold")
    assert (fold["comparison"]["queries"], "warning" in fold) == (7, False)
    unused = compared(home, deep, shallow, f"data.valid={home}/other.csv")
    assert "data.valid gave no file to score" in unused["warning"]


def test_one_test_file_is_the_same_data_whatever_categories_training_had(tmp_path):
    def trained_on(brands, test_brands="bc"):
        for name, own in (f"train_{brands}", brands), ("test", test_brands):
            rows = (f"{row // 6},{row % 2},{own[row % len(own)]}\n" for row in range(60))
            (tmp_path / f"{name}.csv").write_text("qid,label,brand\n" + "".join(rows))
        files = f"data.train={tmp_path}/train_{brands}.csv", f"data.test={tmp_path}/test.csv"
        return run(tmp_path, *files, "rounds=2")

    older, newer = trained_on("bc"), trained_on("abc")
    assert compared(tmp_path, newer, older)["comparison"]["queries"] == 10
    with pytest.raises(UserError, match="the features are not"):
        compared(tmp_path, trained_on("abc", test_brands="cb"), older)
