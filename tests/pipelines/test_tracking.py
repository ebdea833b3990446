import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import mlflow
import pytest

from pipelines.graph.progress import Progress
from pipelines.job import run_pipeline
from pipelines.records.credentials import without_credentials
from pipelines.records.locate import locate_run
from pipelines.records.tracking import process
from pipelines.records.tracking.database import database_uri, empty_databases
from pipelines.records.tracking.process import tracking_process
from pipelines.records.tracking.tracker import MlflowTracker
from pipelines.sweeps.sweep import Sweep, SweepJob
from stages.core.errors import UserError
from tests.pipelines import toy
from tests.pipelines.commands import environment, manifest, start, wait_for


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
    assert run.info.status == "FINISHED"
    assert (run.data.params["source.scale"], run.data.params["pipeline"]) == ("1.0", "toy")
    assert run.data.metrics["toy.sum_at_all"] == 33
    assert run.data.metrics.keys() == {"toy.sum_at_all", "by_round.toy.sum_at_all", "seconds"}
    assert json.loads(run.data.tags["seconds"])["loop"] == summary["stages"]["loop"]["seconds"]
    history = client.get_metric_history(summary["run_id"], "by_round.toy.sum_at_all")
    assert sorted((m.step, m.value) for m in history) == list(enumerate([3, 6, 12, 21, 33]))
    assert run.data.tags["digest.loop"] == manifest(summary)["stages"]["loop"]["digest"]
    logged = {artifact.path for artifact in client.list_artifacts(summary["run_id"])}
    assert logged == {path.name for path in Path(summary["run_dir"]).iterdir()}
    assert run.info.artifact_uri.startswith(home.as_uri())


@pytest.mark.parametrize(
    ("fate", "error", "status"),
    [("refuse", UserError, "FAILED"), ("interrupt", KeyboardInterrupt, "KILLED")],
)
def test_the_status_is_truthful(fate, error, status, home, client, interruptible):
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


def test_a_store_that_fails_at_the_end_costs_no_result(home, client, tmp_path):
    (tmp_path / "file").touch()
    client.create_experiment("gone", (tmp_path / "file" / "artifacts").as_uri())
    progress, said = Progress(), []
    progress.say = said.append
    summary = run_pipeline(toy.config(home, tracking={"experiment": "gone"}), progress)
    assert (Path(summary["run_dir"]) / "summary.json").exists()
    assert "Not a directory" in said[-1]
    assert statuses(client, "gone") == ["FAILED"]

    run_pipeline(toy.config(home, tracking={}))
    assert statuses(client, "gone") == ["FAILED"]
    (tmp_path / "file").unlink()
    run_pipeline(toy.config(home, tracking={}))
    assert statuses(client, "gone") == ["FINISHED"]


@pytest.mark.parametrize("since", ["the run was deleted", "home has moved"])
def test_an_upload_that_is_owed_is_settled_whatever_happened(since, home, tmp_path, monkeypatch):
    place = shutil.copytree(home, tmp_path / "old")
    with monkeypatch.context() as patch:
        patch.setattr(MlflowTracker, "deliver", lambda *arguments: False)
        owed = run_pipeline(toy.config(place, tracking={}))["run_id"]
    tracking_process().start().kill()
    if since == "home has moved":
        place = place.rename(tmp_path / "new")
    client = mlflow.MlflowClient(database_uri(place))
    if since == "the run was deleted":
        client.delete_run(owed)
    run_pipeline(toy.config(place, tracking={}))
    assert not list(place.glob("unsettled/*.json"))
    assert (client.get_run(owed).info.status == "FINISHED") == (since == "home has moved")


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
    elsewhere = (tmp_path / "theirs" / "artifacts").as_uri()
    theirs = mlflow.MlflowClient(database_uri(old)).create_experiment("theirs", elsewhere)
    transfer(old, new)
    second = run_pipeline(toy.config(new, tracking={}))["run_id"]
    assert not (old / "artifacts" / second).exists()
    shutil.rmtree(old, ignore_errors=True)
    client = mlflow.MlflowClient(database_uri(new))
    assert client.get_experiment(theirs).artifact_location == elsewhere
    assert client.get_experiment("0").artifact_location == str(new / "mlruns" / "0")
    for run_id in first, second:
        assert "summary.json" in {artifact.path for artifact in client.list_artifacts(run_id)}


def test_an_interrupted_upload_is_completed_by_the_next_run(home, client, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    config = toy.config(home, tracking={"experiment": "upload"})
    monkeypatch.setattr(MlflowTracker, "deliver", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_pipeline(config)
    monkeypatch.undo()
    assert "FINISHED" not in statuses(client, "upload")
    run_pipeline(config)
    assert statuses(client, "upload") == ["FINISHED", "FINISHED"]


def test_the_job_neither_imports_mlflow_nor_waits_for_it_to_work(home, client):
    script = (
        "import os, signal, sys; from tests.pipelines import toy;"
        "from pipelines.job import compute_pipeline, tracking_process;"
        "child = tracking_process().start(); child.send_signal(signal.SIGSTOP);"
        "computed = compute_pipeline(toy.config(sys.argv[1], tracking={'experiment': 'late'}));"
        "child.send_signal(signal.SIGCONT); computed.finish(); sys.exit('mlflow' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, home], env=environment(), check=True, timeout=300)
    assert statuses(client, "late") == ["FINISHED"]


def test_a_killed_tracking_process_is_replaced(home, client, tmp_path):
    flag = tmp_path / "flag"
    flag.touch()

    def kill_in_the_pause():
        while not (flag.read_text() and tracking_process().is_idle):
            time.sleep(0.01)
        tracking_process().start().kill()
        flag.unlink()

    threading.Thread(target=kill_in_the_pause, daemon=True).start()
    summary = run_pipeline(toy.pausing(home, flag, tracking={"experiment": "replaced"}))
    assert statuses(client, "replaced") == ["FINISHED"]
    history = client.get_metric_history(summary["run_id"], "by_round.toy.sum_at_all")
    assert sorted(metric.step for metric in history) == list(range(300))


@pytest.mark.parametrize("kills_both", [False, True])
def test_a_killed_job_is_marked_and_its_folder_gets_its_id(kills_both, home, client, tmp_path):
    flag, name = tmp_path / "flag", f"killed {kills_both}"
    flag.touch()
    client.create_experiment(name, (home / "artifacts").as_uri())
    with start(tmp_path, toy.pausing(home, flag, tracking={"experiment": name})) as job:
        wait_for(lambda: flag.read_text() and statuses(client, name), job)
        [child] = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
        if kills_both:
            job.send_signal(signal.SIGSTOP)
            os.kill(int(child), signal.SIGKILL)
        job.kill()
    while not kills_both and statuses(client, name) != ["KILLED"]:
        assert Path(f"/proc/{child}").exists() or statuses(client, name) == ["KILLED"]
        time.sleep(0.05)
    run_pipeline(toy.config(home, tracking={}))
    [run] = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    recorded = manifest({"run_dir": home / run.info.run_id})
    assert (run.info.status, recorded["status"]) == ("KILLED", "killed")
    assert recorded["run_id"] == run.info.run_id


def test_several_tracking_processes_share_a_sweep_s_jobs(home, client, monkeypatch):
    monkeypatch.setattr(process, "_by_owner", {})
    monkeypatch.setattr(process, "_cores", lambda: 4)
    process.start_for_sweep()
    config = toy.config(home, tracking={"experiment": "shared"})
    sweep = Sweep(config, [], Progress(), is_local=True)
    with sweep.running():
        for seed in range(6):
            SweepJob(seed, [f"seed={seed}"]).run(config | {"seed": seed}, Progress(), len)
    first, second = (own.start() for own in process._processes())
    for child in first, second:
        child.communicate()
    assert statuses(client, "shared") == ["FINISHED"] * 7
    runs = [client.get_run(job["run_id"]) for job in sweep.leaderboard["jobs"]]
    assert {run.data.tags["mlflow.parentRunId"] for run in runs} == {sweep.leaderboard["run_id"]}


def test_a_store_that_refuses_stops_a_long_job(tmp_path):
    config = toy.config(tmp_path, rounds=10**8, tracking={"uri": "nonsense://here"})
    with pytest.raises(UserError, match=r"Cannot log to MLflow at nonsense://here"):
        run_pipeline(config)
    assert not list(tmp_path.glob("unsettled/*.json"))


def test_a_new_home_copies_the_empty_database_and_points_nowhere_else(home, tmp_path):
    assert list(empty_databases().glob("*.db"))
    run_pipeline(toy.config(tmp_path, tracking={}))
    experiments = mlflow.MlflowClient(database_uri(tmp_path)).search_experiments()
    places = {experiment.name: experiment.artifact_location for experiment in experiments}
    own = {"Default": str(tmp_path / "mlruns" / "0"), "rankline": (tmp_path / "artifacts").as_uri()}
    assert places == own


@pytest.mark.parametrize("password", ["my pass word", "12 34", "a,b", "a@b c", "a/b"])
def test_any_password_is_masked_in_a_message(password):
    message = f"Request to http://me:{password}@127.0.0.1:1/api failed for ndcg@10"
    assert without_credentials(message) == message.replace(f"me:{password}", "***")


def test_the_tracking_process_finds_mlflow_s_plugins(tmp_path):
    (info := tmp_path / "plugged-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plugged\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[mlflow.tracking_store]\nplugged = plugged:store\n")
    (tmp_path / "plugged.py").write_text("def store(**_):\n    raise OSError('the plugin ran')\n")
    script = (
        f"import sys; sys.path.append({str(tmp_path)!r});"
        "from pipelines.records.tracking.tracker import RunStore;"
        "RunStore('plugged:runs').run_ids('a')"
    )
    done = subprocess.run([sys.executable, "-c", script], env=environment(), capture_output=True)
    assert b"the plugin ran" in done.stderr
