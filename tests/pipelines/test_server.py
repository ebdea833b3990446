"""Runs that log to a real MLflow server."""

import shutil
import signal
import threading
import time
from pathlib import Path

import mlflow
import pytest

from pipelines.graph.progress import Progress
from pipelines.job import run_pipeline
from pipelines.records.tracking.process import tracking_process
from pipelines.replay import replay
from stages.core.errors import UserError
from tests.pipelines import toy
from tests.pipelines.commands import manifest, start, wait_for

CURVE = "by_round.toy.sum_at_all"


@pytest.fixture
def client(server):
    return mlflow.MlflowClient(server.uri)


@pytest.fixture
def tracking(server, request):
    return {"uri": server.uri, "experiment": request.node.name}


def runs(client, tracking):
    experiment = client.get_experiment_by_name(tracking["experiment"])
    return client.search_runs([experiment.experiment_id], order_by=["start_time"])


def steps(client, run_id):
    return sorted(metric.step for metric in client.get_metric_history(run_id, CURVE))


def test_a_run_replays_from_the_server_alone(tmp_path, tracking):
    summary = run_pipeline(toy.config(tmp_path / "theirs", tracking=tracking))
    shutil.rmtree(tmp_path / "theirs")
    where = {"home": tmp_path / "mine", "tracking.uri": tracking["uri"]}
    verdict = replay(summary["run_id"][:10], where, ["tests"])
    assert (verdict.difference, verdict.stages) == (None, 4)


def test_rounds_are_logged_live_and_the_next_command_marks_a_sigkill(tmp_path, client, tracking):
    flag = tmp_path / "flag"
    flag.touch()
    config = toy.pausing(tmp_path, flag, tracking=tracking)
    with start(tmp_path, config) as job:
        wait_for(flag.read_text, job)
        wait_for(lambda: client.get_experiment_by_name(tracking["experiment"]), job)
        wait_for(lambda: runs(client, tracking), job)
        [killed] = runs(client, tracking)
        wait_for(lambda: steps(client, killed.info.run_id), job)
        job.send_signal(signal.SIGKILL)
    flag.unlink()
    run_pipeline(toy.config(tmp_path))
    assert list(tmp_path.glob("unsettled/*.json"))
    resumed = run_pipeline(config)
    assert [run.info.status for run in runs(client, tracking)] == ["KILLED", "FINISHED"]
    assert steps(client, resumed["run_id"]) == list(range(300))
    assert not list(tmp_path.glob("unsettled/*.json"))


def test_a_server_that_goes_away_costs_nothing_and_gets_the_run_later(
    tmp_path, server, client, tracking, monkeypatch
):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    flag = tmp_path / "flag"
    flag.touch()

    def kill_server_in_the_pause():
        while not (flag.read_text() and tracking_process().is_idle):
            time.sleep(0.01)
        server.kill()
        flag.unlink()

    threading.Thread(target=kill_server_in_the_pause, daemon=True).start()
    progress, said = Progress(), []
    progress.say = said.append
    try:
        summary = run_pipeline(toy.pausing(tmp_path, flag, tracking=tracking), progress)
        with pytest.raises(UserError, match="Cannot log to MLflow"):
            run_pipeline(toy.config(tmp_path, tracking=tracking))
    finally:
        server.start()
    assert "Cannot log to MLflow" in said[-1]
    assert (manifest(summary)["status"], summary["rounds"]) == ("finished", 300)

    run_pipeline(toy.config(tmp_path, tracking=tracking))
    assert client.get_run(summary["run_id"]).info.status == "FINISHED"
    assert set(steps(client, summary["run_id"])) == set(range(300))
    logged = {artifact.path for artifact in client.list_artifacts(summary["run_id"])}
    assert logged == {path.name for path in Path(summary["run_dir"]).iterdir()}
