import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from pipelines.credentials import without_credentials
from pipelines.errors import UserError
from pipelines.job import run_pipeline
from pipelines.locate import locate_run
from pipelines.runner import Progress
from pipelines.tracking import database_uri
from tests.pipelines import toy

mlflow = pytest.importorskip("mlflow")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A database that two processes raced to create."""
    home = tmp_path_factory.mktemp("tracked") / "my runs"
    script = (
        "import sys; from pipelines.job import run_pipeline; from tests.pipelines import toy;"
        "run_pipeline(toy.config(sys.argv[1], tracking={'experiment': 'race'}))"
    )
    command = [sys.executable, "-c", script, home]
    racers = [subprocess.Popen(command, cwd=Path(__file__).parents[2]) for _ in range(2)]
    assert [racer.wait() for racer in racers] == [0, 0]
    return home


@pytest.fixture
def client(home):
    return mlflow.MlflowClient(f"sqlite:///{home}/mlflow.db")


def statuses(client, experiment):
    runs = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    return [run.info.status for run in runs]


def test_processes_can_start_together_on_a_new_home(client):
    assert statuses(client, "race") == ["FINISHED", "FINISHED"]


def test_a_run_is_logged_whole(home, client):
    summary = run_pipeline(toy.config(home, tracking={}, source={"scale": 1.0}))
    run = client.get_run(summary["run_id"])
    manifest = json.loads((Path(summary["run_dir"]) / "manifest.json").read_text())
    assert run.info.status == "FINISHED"
    assert (run.data.params["source.scale"], run.data.params["pipeline"]) == ("1.0", "toy")
    assert run.data.metrics["toy.sum_at_all"] == 33
    assert run.data.metrics["seconds.loop"] == summary["stages"]["loop"]["seconds"]
    history = client.get_metric_history(summary["run_id"], "by_round.toy.sum_at_all")
    assert sorted((m.step, m.value) for m in history) == list(enumerate([3, 6, 12, 21, 33]))
    assert run.data.tags["digest.loop"] == manifest["stages"]["loop"]["digest"]
    logged = {artifact.path for artifact in client.list_artifacts(summary["run_id"])}
    assert logged == {path.name for path in Path(summary["run_dir"]).iterdir()}
    assert run.info.artifact_uri.startswith(home.as_uri())


@pytest.mark.parametrize(
    ("fate", "error", "status"),
    [("refuse", UserError, "FAILED"), ("interrupt", KeyboardInterrupt, "KILLED")],
)
def test_the_status_is_truthful(fate, error, status, home, client):
    with pytest.raises(error):
        run_pipeline(toy.config(home, tracking={"experiment": fate}, source={"fate": fate}))
    assert statuses(client, fate) == [status]


def test_a_run_whose_folder_is_gone_is_found_in_the_database(home):
    summary = run_pipeline(toy.config(home, tracking={}))
    shutil.rmtree(summary["run_dir"])
    assert json.loads((locate_run(summary["run_id"], home) / "summary.json").read_text()) == summary


def test_the_environment_chooses_the_store(home, client, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
    run_pipeline(toy.config(tmp_path, tracking={"experiment": "elsewhere"}))
    assert statuses(client, "elsewhere") == ["FINISHED"]
    assert not (tmp_path / "mlflow.db").exists()


def test_a_store_that_fails_at_the_end_costs_no_result(home, client, monkeypatch):
    def refuse(*arguments):
        raise OSError("gone away")

    monkeypatch.setattr(mlflow.MlflowClient, "log_artifacts", refuse)
    progress, said = Progress(), []
    progress.say = said.append
    summary = run_pipeline(toy.config(home, tracking={"experiment": "gone"}), progress)
    assert (Path(summary["run_dir"]) / "summary.json").exists()
    assert "gone away" in said[-1]
    assert statuses(client, "gone") == ["FAILED"]


def test_credentials_reach_no_record(home):
    run_pipeline(toy.config(home, tracking={}, source={"names": ["s3://me:hunter2@bucket/x"]}))
    # The toy stage copies its parameter into its value.
    values = ("start", "cache")
    stored = [path for path in home.rglob("*") if path.is_file() and path.parent.name not in values]
    assert any(b"s3://***@bucket/x" in path.read_bytes() for path in stored)
    assert not any(b"hunter2" in path.read_bytes() for path in stored)
    assert without_credentials("db://me:p@s/s@host/db?token=x") == "db://***@host/db?token=***"


def test_an_absent_server_is_a_short_error_without_the_password(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        uri = f"http://me:hunter2@127.0.0.1:{unlistening.getsockname()[1]}"
        with pytest.raises(UserError, match=r"tracking\.enabled=false") as raised:
            run_pipeline(toy.config(tmp_path, tracking={"uri": uri}))
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
def test_artifacts_follow_a_home_that_is_moved_or_copied(transfer, home, tmp_path):
    old, new = tmp_path / "old runs", tmp_path / "new%runs"
    # Copying the module's database saves creating one.
    shutil.copytree(home, old)
    first = run_pipeline(toy.config(old, tracking={}))["run_id"]
    transfer(old, new)
    second = run_pipeline(toy.config(new, tracking={}))["run_id"]
    assert not (old / "artifacts" / second).exists()
    shutil.rmtree(old, ignore_errors=True)
    client = mlflow.MlflowClient(database_uri(new))
    for run_id in first, second:
        assert "summary.json" in {artifact.path for artifact in client.list_artifacts(run_id)}


def test_an_interrupted_upload_is_killed_until_the_next_run_completes_it(home, client, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    config = toy.config(home, tracking={"experiment": "upload"})
    monkeypatch.setattr(mlflow.MlflowClient, "log_artifacts", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_pipeline(config)
    monkeypatch.undo()
    assert statuses(client, "upload") == ["KILLED"]
    run_pipeline(config)
    assert statuses(client, "upload") == ["FINISHED", "FINISHED"]


@pytest.mark.parametrize("password", ["my pass word", "12 34", "a,b", "a@b c", "a/b"])
def test_any_password_is_masked_in_a_message(password):
    message = f"Request to http://me:{password}@127.0.0.1:1/api failed for ndcg@10"
    assert without_credentials(message) == message.replace(f"me:{password}", "***")
