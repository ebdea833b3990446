"""What MLflow's pages say of a refusal, a promotion and a search, on SQLite and a real server."""

import html
import json
import time
from pathlib import Path

import mlflow
import polars as pl
import pytest

import rankline
from pipelines.records.terminal import results_text
from pipelines.records.tracking.database import database_uri
from pipelines.records.tracking.outcome import name_tags
from pipelines.tuning.trainer import Trainer
from tests.analysis.comparison.runs import search_log
from tests.analysis.report.test_report import Page, after

SHOP = "<b>*de*"
PROMOTING = ["compare.require=better", "promote=models:/outcomes@champion"]


class Team:
    """Runs on one log, in one store."""

    def __init__(self, home, uri):
        self.log, self.client = home / "log.parquet", mlflow.MlflowClient(uri)
        log = search_log(150).with_columns(pl.col("shop").replace({"de": SHOP}))
        log.drop("doc", "day").write_parquet(self.log)
        self.words = [f"home={home}", f"tracking.uri={uri}", "tracking.enabled=true", "device=cpu"]

    def run(self, *words):
        return rankline.run(None, [*self.words, "threads=1", *words])

    def train(self, *words):
        data = [f"data.train={self.log}", "data.test_fraction=0.4", "evaluation.segments=[shop]"]
        return self.run(*data, "rounds=5", "metrics=[ndcg@5]", *words)

    def page(self, run):
        """The name, the tags, and the description's paragraphs as they read."""
        found = self.client.get_run(run.run_id)
        description = html.unescape(found.data.tags["mlflow.note.content"])
        return found.info.run_name, found.data.tags, description.split("\n\n")

    def artifact(self, run, name, folder):
        path = self.client.download_artifacts(run.run_id, name, str(folder))
        return Path(path).read_text(encoding="utf-8")


@pytest.fixture(scope="module", params=["sqlite", "served"])
def team(request, tmp_path_factory):
    home = tmp_path_factory.mktemp("outcomes")
    if request.param == "served":
        return Team(home, request.getfixturevalue("server").uri)
    rankline.run(None, [f"home={home}", "device=cpu", "rounds=1", "tracking.enabled=true"])
    return Team(home, database_uri(home))


@pytest.fixture(scope="module")
def promoted(team):
    return team.train("data.baseline=current", *PROMOTING)


def test_a_refusal_and_its_reason_lead_the_row_and_the_page(team):
    gate = ["compare.segment_require=better", "compare.segment_margin=0.9"]
    run = team.train("data.baseline=current", *gate)
    name, tags, paragraphs = team.page(run)
    reason = run.summary["gate"]["failures"][0]
    assert SHOP in reason
    assert name.startswith(f"Refused {run.run_id[:4]}: {reason} · rounds=5")
    assert tags["verdict"].startswith(f"Refused: {reason}; ")
    link, _, lead = paragraphs[0].partition(" · ")
    assert link.startswith("[Report](#/experiments/")
    assert f"/runs/{run.run_id}/artifacts/report.html" in link
    assert lead == f"**{tags['verdict']}**"
    assert paragraphs[1] == f"Segments: {tags['segment.1']}; {tags['segment.2']}."
    assert paragraphs[2].startswith("Better than the baseline.")
    assert "<" not in tags["mlflow.note.content"]
    assert (run.folder / "report.html").as_uri() in results_text(run.summary)


def test_a_promoted_run_names_its_version_and_baseline_everywhere(team, promoted, tmp_path):
    name, tags, paragraphs = team.page(promoted)
    said = (
        "Promoted: models:/outcomes@champion has version 1. It was judged against column:current."
    )
    change = promoted.summary["comparison"]["metrics"]["ndcg@5"]["difference"]
    head = f"Promoted {promoted.run_id[:4]}: ndcg@5 {change:+.4f}; segments: 2 better"
    assert name.startswith(f"{head} · rounds=5")
    assert paragraphs[0].endswith(f" · **{said}**")
    assert said in Page(team.artifact(promoted, "report.html", tmp_path)).texts
    sent = json.loads(team.artifact(promoted, "summary.json", tmp_path))
    assert sent["promoted"] == tags["promoted"] == "models:/outcomes/1"
    [output] = team.client.get_run(promoted.run_id).outputs.model_outputs
    versions = json.loads(
        team.client.get_logged_model(output.model_id).tags["mlflow.modelVersions"]
    )
    assert [(each["name"], str(each["version"])) for each in versions] == [("outcomes", "1")]


def test_a_promotion_refused_for_training_data_says_so(team, promoted):
    sides = [f"model={promoted.run_id}", "baseline=column:current", f"data.test={team.log}"]
    run = team.run("pipeline=compare", *sides, *PROMOTING)
    name, _, paragraphs = team.page(run)
    report = (run.folder / "report.html").read_text(encoding="utf-8")
    for text in name, paragraphs[0], report:
        assert "Refused" in text
        assert "the model trained on" in text
    assert "Not promoted: models:/outcomes@champion stays as it was." in paragraphs
    assert "The gate holds" not in report + "".join(paragraphs)


def test_a_search_has_its_true_duration_and_marks_its_winner(team, monkeypatch):
    verdict = Trainer.verdict
    monkeypatch.setattr(Trainer, "verdict", lambda *given: time.sleep(0.5) or verdict(*given))
    run = team.train("pipeline=tune", "tune.trials=2", "tune.max_rounds=5", "tune.min_queries=1")
    tuning, info = run.summary["tuning"], team.client.get_run(run.run_id).info
    seconds = json.loads((run.folder / "manifest.json").read_text())["seconds"]
    assert min(seconds, (info.end_time - info.start_time) / 1000) >= 0.5 + tuning["seconds"]
    family = f"tags.mlflow.parentRunId = '{run.run_id}'"
    trials = team.client.search_runs([info.experiment_id], family, order_by=["start_time"])
    names = ["trial 0", "trial 1"]
    names[tuning["best_trial"]] += " (winner)"
    assert [trial.info.run_name for trial in trials] == names
    assert trials[0].data.params["tree.max_depth"] == "6"

    name, tags, paragraphs = team.page(run)
    assert name.startswith(f"{run.run_id[:4]}: {tuning['verdict'][:20]}")
    assert tags["verdict"] == tuning["verdict"].splitlines()[0]
    shop = run.summary["segments"]["test"]["shop"][SHOP]
    assert f"shop = {SHOP}: test ndcg@5 {shop['ndcg@5']:.4f}" in paragraphs[1]
    texts = Page((run.folder / "report.html").read_text(encoding="utf-8")).texts
    assert after(texts, f"shop = {SHOP}", 2) == [f"{shop['ndcg@5']:.4f}", str(shop["queries"])]
    assert "What changed from the start" in texts
    assert f"rankline replay {run.run_id[:8]}" in texts
    assert after(texts[texts.index("Settings") :], "rounds", 2)[1] == "(from the search)"


def test_names_differ_at_their_start_and_naming_twice_changes_nothing():
    refused = {"gate": {"holds": False, "failures": ["shop 'a · b'\n" + "x" * 300]}}
    for summary in {}, refused:
        names = [
            name_tags("seed=1 " * 50, id, summary)["mlflow.runName"] for id in ("ab12", "cd34")
        ]
        assert names[0][:17] != names[1][:17]
        assert len(names[0]) < 200
        assert name_tags(names[0], "ab12", summary)["mlflow.runName"] == names[0]
