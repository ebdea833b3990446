import json
import re
import sys
from pathlib import Path

import pytest

from pipelines.errors import UserError
from pipelines.store import load_value
from stages.types import Evaluation

pytest.importorskip("hydra")
pytest.importorskip("sklearn")

from pipelines.config import compose
from pipelines.job import run_pipeline

EXTENDING = Path(__file__).parents[2] / "docs" / "extending.md"


@pytest.fixture
def run(tmp_path):
    fixed = [f"home={tmp_path / 'runs'}", "tracking.enabled=false"]
    return lambda name, *more: run_pipeline(compose([f"+experiment={name}", *fixed, *more]))


def test_regression_beats_a_constant(run):
    constant = run("regression", "tree.min_child_weight=1000")
    assert "tree.min_child_weight=1000" in constant["warnings"][0]
    assert run("regression")["metrics"]["test"]["rmse"] < 0.85 * constant["metrics"]["test"]["rmse"]


def test_classification_reads_digits(run):
    assert run("classification", "rounds=20")["metrics"]["test"]["merror"] < 0.1


def test_debiasing_recovers_relevance_from_clicks(run):
    biased = run("clicks", "rounds=30", "objective.lambdarank_unbiased=false")
    debiased = run("clicks", "rounds=30")
    assert debiased["metrics"]["test"]["ndcg@3"] > biased["metrics"]["test"]["ndcg@3"] + 0.03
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
