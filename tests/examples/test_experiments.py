import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from pipelines.config import compose
from pipelines.job import run_pipeline
from stages.core.errors import UserError
from stages.core.store import load_value
from stages.core.types import Evaluation

EXTENDING = Path(__file__).parents[2] / "docs" / "extending.md"


@pytest.fixture
def run(tmp_path):
    fixed = [f"home={tmp_path / 'runs'}", "tracking.enabled=false"]
    return lambda name, *more: run_pipeline(compose([f"+experiment={name}", *fixed, *more]))


def test_regression_beats_a_constant(run):
    constant = run("regression", "tree.min_child_weight=1000")
    assert "tree.min_child_weight=1000" in constant["warnings"][0]
    assert run("regression")["metrics"]["test"]["rmse"] < 0.85 * constant["metrics"]["test"]["rmse"]


def test_the_preset_ranks_better_than_the_defaults_without_validation_data(run, public_data):
    folder = public_data / "lightgbm_rank"
    files = [f"data.train={folder / 'rank.train'}", f"data.test={folder / 'rank.test'}"]
    best, usual = (run(name, *files)["metrics"]["test"] for name in ("ltr_best", "ltr_ndcg"))
    assert best["ndcg@10"] > usual["ndcg@10"]


def test_classification_reads_digits(run):
    assert run("classification", "rounds=20")["metrics"]["test"]["merror"] < 0.1


def test_debiasing_recovers_relevance_from_clicks(run):
    biased = run("clicks", "rounds=30", "objective.lambdarank_unbiased=false")
    debiased = run("clicks", "rounds=30")
    assert debiased["metrics"]["test"]["ndcg@3"] > biased["metrics"]["test"]["ndcg@3"] + 0.03
    np.testing.assert_allclose(debiased["position_bias"], 1 / np.arange(1, 11), atol=0.12)
    assert "position_bias" not in biased
    assert "lambdarank_unbiased" in biased["warning"]
    ours, theirs = (
        load_value(Path(summary["run_dir"], "evaluation", "test"), Evaluation)
        for summary in (debiased, biased)
    )
    assert ours.data_digest == theirs.data_digest
    assert ours.by_query["ndcg@3"].mean() == pytest.approx(debiased["metrics"]["test"]["ndcg@3"])
    assert 0 < debiased["queries_without_relevant"]["train"] < 8000


def test_files_replace_an_examples_data(run, tmp_path):
    table = tmp_path / "rows.csv"
    table.write_text("x,label\n" + "".join(f"{x},{2 * x}\n" for x in range(30)))
    summary = run("regression", f"data.train={table}", "rounds=2")
    assert {split: size["rows"] for split, size in summary["data"].items()} == {"train": 30}
    with pytest.raises(UserError, match=r"data\.test has no effect.*data\.train"):
        run("regression", f"data.test={table}")


def test_the_documented_parts_run_and_an_edit_is_noticed(run, tmp_path, monkeypatch):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", EXTENDING.read_text("utf-8"), re.DOTALL))
    (tmp_path / "experiments").mkdir()
    (tmp_path / "experiments" / "mine.yaml").write_text(blocks["yaml"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def run_with(source, *more):
        (tmp_path / "my_parts.py").write_text(source)
        try:
            return run("mine", *more)
        finally:
            sys.modules.pop("my_parts", None)

    first = run_with(blocks["python"])
    assert first["metrics"]["test"]["my_parts.hit_rate@3"] > 0.8
    model = json.loads(Path(first["run_dir"], "model.json").read_text())
    assert model["task"]["objective"] == "my_parts.pseudo_huber"
    digests = {
        first["model_digest"],
        run_with(blocks["python"], "pipeline.nodes.boosted.params.factor=1")["model_digest"],
        run_with(blocks["python"].replace("1 / scale**3", "1 / scale"))["model_digest"],
    }
    assert len(digests) == 3


@pytest.fixture
def tables(tmp_path, monkeypatch):
    """b.csv, and the same rows without query ids, with base margins, and as 1-based LibSVM."""
    monkeypatch.chdir(tmp_path)
    rows = [(n % 6, n * 7 % 5 // 3, n * 7 % 5, n % 11, n % 4, n / 8) for n in range(120)]
    for name, header, line in [
        ("b.csv", "qid,label,a,b,c\n", "{0},{1},{2},{3},{4}\n"),
        ("noqid.csv", "label,a,b,c\n", "{1},{2},{3},{4}\n"),
        ("m.csv", "qid,label,a,b,c,base_margin\n", "{0},{1},{2},{3},{4},{5}\n"),
        ("zero.csv", "a,b,c,base_margin\n", "{2},{3},{4},0\n"),
        ("b.txt", "", "{1} qid:{0} 1:{2} 2:{3} 3:{4}\n"),
    ]:
        Path(name).write_text(header + "".join(line.format(*row) for row in rows))
    return rows


def test_a_ranking_metric_needs_query_ids_in_every_split(run, tables):
    regression = ["ltr_ndcg", "rounds=4", "objective.name=reg:squarederror", "data.train=b.csv"]
    for split in "train", "valid", "test":
        with pytest.raises(UserError, match=r"noqid\.csv has no query ids.*data\.query.*`metrics`"):
            run(*regression, f"data.{split}=noqid.csv")
    whole = run(*regression, "data.test=noqid.csv", "data.single_query=true")
    assert whole["data"]["test"]["queries"] == 1
    sides = [f"{side}={run(*regression)['run_dir']}" for side in ("model", "baseline")]
    with pytest.raises(UserError, match="has no query ids"):
        run("ltr_ndcg", "pipeline=compare", *sides, "data.test=noqid.csv")
    binary = ["ltr_ndcg", "rounds=4", "objective.name=binary:logistic", "data.train=noqid.csv"]
    assert run(*binary, "metrics=[auc]")["metrics"]["train"]["auc"] == 1
    assert run(*binary, "metrics=[logloss]")["stages"]["train"]["status"] == "cached"


def test_constraints_by_name_equal_those_by_place_and_are_reported(run, tables):
    def trained(*constraints):
        summary = run("ltr_ndcg", "rounds=4", "data.train=b.txt", *constraints)
        return summary["model_digest"], summary.get("constraints")

    monotone, groups = "tree.monotone_constraints=", "tree.interaction_constraints="
    named = trained(monotone + "{f1: -1}", groups + "[[f2,f3]]")
    assert named == trained(monotone + "(-1,0,0)", groups + "[[1,2]]")
    assert named[1] == "falling: 'f1'; may interact: 'f2', 'f3'"
    assert named[0] != trained()[0]
    with pytest.raises(UserError, match="no feature 'f0'"):
        trained(monotone + "{f0: 1}")
    assert named == trained(monotone + "(0,-1)", groups + "[[2,3]]", "tree.constraint_base=1")
    with pytest.raises(UserError, match="place 1 is 'f1' as XGBoost counts"):
        trained(monotone + "(0,-1)")


def test_base_margins_count_in_training_and_at_prediction(run, tables):
    common = ["ltr_ndcg", "rounds=4", "objective.name=reg:squarederror", "metrics=[rmse]"]
    trained = run(*common, "data.train=m.csv")
    streamed = run(*common, "data.train=m.csv", "memory.device_limit=1kB")
    assert trained["model_digest"] == streamed["model_digest"]
    assert trained["model_digest"] != run(*common, "data.train=b.csv")["model_digest"]

    def scores(name):
        model = f"model={trained['run_dir']}"
        run("ltr_ndcg", "pipeline=predict", model, f"data.test={name}", "output=out.csv")
        return np.genfromtxt("out.csv", delimiter=",", names=True)["score"]

    _, labels, *_, margins = np.array(tables).T
    np.testing.assert_allclose(scores("m.csv") - scores("zero.csv"), margins, atol=1e-5)
    rmse = np.sqrt(np.mean((scores("m.csv") - labels) ** 2))
    assert trained["metrics"]["train"]["rmse"] == pytest.approx(rmse, rel=1e-5)
    with pytest.raises(UserError, match="has no base margins"):
        scores("b.csv")


@pytest.mark.parametrize("name", ["regression", "classification", "clicks"])
def test_an_example_reads_files_under_the_memory_limit(run, tables, name):
    summary = run(name, "rounds=2", "data.train=b.csv", "memory.device_limit=1kB")
    assert "train read in batches" in summary["memory"]
