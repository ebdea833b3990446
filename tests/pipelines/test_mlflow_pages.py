"""What MLflow's pages are drawn from, as its client sees it."""

import getpass
import html
import json
import re
import socket
import subprocess
from contextlib import chdir
from importlib import metadata
from pathlib import Path

import mlflow
import pytest
import sklearn
from mlflow.protos.databricks_pb2 import ENDPOINT_NOT_FOUND
from mlflow.store.entities import PagedList

import rankline
from pipelines.cache.libraries import installed_version
from pipelines.config import compose
from pipelines.graph.progress import Progress
from pipelines.job import run_pipeline
from pipelines.records.naming import run_name, sweep_name
from pipelines.records.tracking import ui
from pipelines.records.tracking.database import database_uri
from pipelines.records.tracking.descriptions import of_failure
from pipelines.records.tracking.store import Store, experiment_name
from pipelines.sweeps.sweep import Sweep, SweepJob
from stages.core.errors import UserError
from tests.analysis.comparison.runs import write_table
from tests.pipelines import toy


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    git = ["git", "-C", project, "-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "First"], check=True)
    subprocess.run([*git, "remote", "add", "origin", "https://me:hunter2@git/x"], check=True)
    write_table(project / "train.csv", 0), write_table(project / "valid.csv", 1)
    return project / "runs"


@pytest.fixture(scope="module")
def words(home):
    data = [f"data.{split}={home.parent}/{split}.csv" for split in ("train", "valid")]
    return [*data, f"home={home}", "device=cpu", "threads=1", "tracking.enabled=true"]


@pytest.fixture(scope="module")
def trained(home, words):
    with chdir(home.parent):
        return rankline.run("ltr_ndcg", [*words, "tree.max_depth=8", "seed=1"])


@pytest.fixture(scope="module")
def client(home, trained):
    return mlflow.MlflowClient(database_uri(home))


def test_a_run_has_its_name_data_source_commit_and_user(home, trained, client):
    run = client.get_run(trained.run_id)
    assert run.info.run_name == f"{trained.run_id[:4]} · depth=8 seed=1"
    assert run.info.user_id == getpass.getuser()
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=home, text=True).strip()
    assert run.data.tags["mlflow.source.git.commit"] == commit
    assert run.data.tags["mlflow.source.git.repoURL"] == "https://***@git/x"
    assert run.data.tags["mlflow.source.name"]
    data = {used.tags[0].value: used.dataset for used in run.inputs.dataset_inputs}
    assert {context: dataset.name for context, dataset in data.items()} == {
        "training": "train.csv",
        "validation": "valid.csv",
    }
    assert json.loads(data["training"].source) == {"uri": f"{home.parent}/train.csv"}
    assert json.loads(data["training"].profile)["num_rows"] == 400
    assert trained.summary["tracking"]["page"].endswith("?workflowType=machine_learning")


def test_the_best_round_is_one_number(trained, client):
    best, data = trained.summary["best_round"], client.get_run(trained.run_id).data
    history = client.get_metric_history(trained.run_id, "by_round.valid.ndcg_at_10")
    assert max(history, key=lambda metric: (metric.value, -metric.step)).step == best
    assert data.tags["best_round"] == str(best)
    assert f"The best round is {best}." in data.tags["mlflow.note.content"]
    assert f"The best round is {best}," in (trained.folder / "report.html").read_text()


@pytest.mark.parametrize("is_sent_live", [True, False])
def test_a_continued_model_s_steps_follow_the_earlier_rounds(
    is_sent_live, words, trained, client, monkeypatch
):
    pause = 0 if is_sent_live else float("inf")
    monkeypatch.setattr("pipelines.records.tracking.tracker._SECONDS_BETWEEN_BATCHES", pause)
    more = [f"init_model={trained.run_id}", "rounds=3", "cache.enabled=false"]
    continued, earlier = (
        rankline.run("ltr_ndcg", [*words, *more]),
        trained.summary["best_round"] + 1,
    )
    history = client.get_metric_history(continued.run_id, "by_round.valid.ndcg_at_10")
    assert sorted(metric.step for metric in history) == [earlier, earlier + 1, earlier + 2]


def test_the_models_page_has_the_model_once_with_its_metrics(home, trained, client):
    Store(database_uri(home), None).deliver(trained.run_id, trained.folder, "finished", None, 1)
    run = client.get_run(trained.run_id)
    ours = f"source_run_id = '{trained.run_id}'"
    [model] = client.search_logged_models([run.info.experiment_id], ours)
    assert [output.model_id for output in run.outputs.model_outputs] == [model.model_id]
    assert (model.status, model.params["tree.max_depth"]) == ("READY", "8")
    metrics = {metric.key: (metric.value, metric.dataset_name) for metric in model.metrics}
    assert metrics["valid.ndcg_at_10"] == (trained.metrics["valid"]["ndcg@10"], "valid.csv")
    assert "model.json" in {f.path for f in client.list_logged_model_artifacts(model.model_id)}


def test_a_comparison_s_findings_are_metrics(words, trained, client):
    stump = rankline.run("ltr_ndcg", [*words, "rounds=1", "data.ignore=[a]"])
    sides = [f"model={trained.run_id}", f"baseline={stump.run_id}"]
    compared = rankline.run(
        None, ["pipeline=compare", *sides, "compare.other_features=true", *words[2:]]
    )
    found = compared.summary["comparison"]["metrics"]["ndcg@10"]
    metrics = client.get_run(compared.run_id).data.metrics
    logged = ("difference", "p_value", "interval_low", "interval_high")
    expected = [found["difference"], found["p_value"], *found["interval"]]
    assert [metrics[f"comparison.ndcg_at_10.{key}"] for key in logged] == expected
    assert "report.html" in {artifact.path for artifact in client.list_artifacts(compared.run_id)}
    one, other = (client.get_run(run.run_id).inputs.dataset_inputs for run in (trained, stump))
    assert {used.dataset.digest for used in one} == {used.dataset.digest for used in other}


def test_a_sweep_s_run_has_the_best_and_its_jobs_lead_with_its_metric(words, client):
    shared = ["+experiment=ltr_ndcg", *words, "rounds=130", "early_stopping_rounds=null"]
    shared.append("sweep.metric=valid.ndcg@5")
    sweep = Sweep(compose(shared), [*shared, "tree.max_depth=1,3"], Progress(), is_local=True)
    with sweep.running():
        for number, depth in enumerate((1, 3)):
            own = [*shared, f"tree.max_depth={depth}"]
            SweepJob(number, own).run(compose(own), Progress(), lambda summary: None)
    best, parent = sweep.leaderboard["jobs"][0], client.get_run(sweep.leaderboard["run_id"])
    assert (parent.info.run_name[4:], parent.info.status) == (" · sweep depth", "FINISHED")
    assert parent.data.tags["mlflow.note.content"].startswith("[Report](")
    assert parent.data.metrics["best.valid.ndcg_at_5"] == best["score"]
    assert parent.data.params["best.tree.max_depth"] == "3"
    assert f"| {best['score']:.4f}&emsp; | 3 |" in parent.data.tags["mlflow.note.content"]
    assert "report.html" in {found.path for found in client.list_artifacts(parent.info.run_id)}
    job = client.get_run(best["run_id"])
    assert job.info.run_name.endswith(" · depth=3")
    assert next(iter(job.data.metrics)) == "valid.ndcg_at_5"
    assert len(client.get_metric_history(best["run_id"], "by_round.valid.ndcg_at_5")) == 130


def test_a_failed_run_gives_its_reason_in_the_experiment_of_the_environment(
    home, client, monkeypatch
):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "chosen")
    with pytest.raises(UserError):
        run_pipeline(toy.config(home, tracking={}, source={"fate": "refuse"}))
    [run] = client.search_runs([client.get_experiment_by_name("chosen").experiment_id])
    assert "the source refuses" in run.data.tags["error"]
    assert "the source refuses" in run.data.tags["mlflow.note.content"]
    named = run_pipeline(toy.config(home, tracking={"experiment": "rankline"}))
    assert client.get_run(named["run_id"]).info.experiment_id != run.info.experiment_id


def test_a_pipeline_s_own_entries_and_a_name_that_is_no_unicode_are_logged(home, client):
    config = toy.config(home, tracking={}, data={})
    own = {"comparison": "final", "tuning": "final", "data": {"train": "start.shape.size"}}
    config["pipeline"]["report"]["summary"] |= own
    run = client.get_run(run_pipeline(config, words=["data.train=caf\udce9.csv"])["run_id"])
    assert (run.info.status, run.info.run_name[4:]) == ("FINISHED", " · caf?.csv")


def test_a_server_without_logged_models_gets_the_rest(home, trained, client, monkeypatch):
    def absent(*arguments):
        raise mlflow.MlflowException("404", ENDPOINT_NOT_FOUND)

    monkeypatch.setattr(mlflow.MlflowClient, "create_logged_model", absent)
    run_id = client.create_run("0").info.run_id
    Store(database_uri(home), None).deliver(run_id, trained.folder, "finished", {}, 1)
    assert "valid.ndcg_at_10" in client.get_run(run_id).data.metrics


def test_a_run_nests_under_the_active_one(client, tmp_path):
    theirs = client.create_experiment("theirs", (tmp_path / "theirs").as_uri())
    mlflow.set_tracking_uri(client.tracking_uri)
    try:
        with mlflow.start_run(experiment_id=theirs) as outer:
            run = client.get_run(run_pipeline(toy.config(tmp_path, tracking={}))["run_id"])
            assert client.get_run(outer.info.run_id).info.status == "RUNNING"
    finally:
        mlflow.set_tracking_uri(None)
    assert run.data.tags["mlflow.parentRunId"] == outer.info.run_id
    assert run.info.experiment_id == outer.info.experiment_id


def test_a_run_is_found_beyond_the_first_page(home, trained, monkeypatch):
    search = mlflow.MlflowClient.search_experiments

    def empty_at_first(client, page_token=None):
        return search(client) if page_token else PagedList([], "next")

    monkeypatch.setattr(mlflow.MlflowClient, "search_experiments", empty_at_first)
    assert Store(database_uri(home), None).run_ids(trained.run_id[:12]) == [trained.run_id]


def test_the_ui_opens_on_loopback_with_the_home_s_database(home, trained, monkeypatch, capsys):
    started = []
    monkeypatch.setattr("os.execve", lambda *arguments: started.extend(arguments[1:]))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        given = [f"home={home}", f"port={taken.getsockname()[1]}"]
        with pytest.raises(UserError, match="give another"):
            ui.open_ui(given)
    ui.open_ui(given)
    command, environment = started
    assert "mlflow server --host 127.0.0.1" in " ".join(command)
    assert environment["MLFLOW_BACKEND_STORE_URI"] == database_uri(home)
    assert re.search(r"/runs\?\S*workflowType=machine_learning", capsys.readouterr().out)
    with pytest.raises(UserError, match="no tracked runs"):
        ui.open_ui([f"home={home}/absent"])


def test_databricks_gets_an_absolute_name():
    assert experiment_name("rankline", "databricks://profile") == "/Shared/rankline"
    assert experiment_name("/Users/me/x", "databricks") == "/Users/me/x"
    assert experiment_name("rankline", "http://127.0.0.1") == "rankline"


def test_a_library_named_unlike_its_distribution_has_its_version():
    place = Path(sklearn.__file__).parent
    assert installed_version("sklearn", place) == metadata.version("scikit-learn")


@pytest.mark.parametrize(
    "text", ["![x](http://a/b.png)", "<img src=x>", "# *a* _b_ `c` | d", "www.a.com", "12. &lt;"]
)
def test_users_text_stays_text_in_a_description(text):
    written = of_failure("failed", text).partition("\n\n")[2]
    assert html.unescape(written) == text
    assert not any(markup in written for markup in ("<", "[", "*", " _", "`", "://", "www.", "2. "))


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("+experiment=ltr_ndcg data.train=a/b.csv home=x tracking.uri=y", "ltr_ndcg b.csv"),
        ("data.label=y objective.name=rank:map data.train=b.csv", "objective=rank:map label=y"),
        ("data.split_seed=1 cv.split_seed=2 pipeline=cv", "cv cv.split_seed=2 data.split_seed=1"),
        (f"pipeline=compare model=runs/{'ab' * 16}", "compare model=abababab"),
    ],
)
def test_a_run_is_named_by_what_sets_it_apart(command, name):
    assert run_name(command.split()) == name


def test_a_sweep_is_named_by_what_it_varies():
    words = ["metrics=[a,b]", "seed=0,1", "tree.max_depth=range(2,5)", "data.ignore=[a],[b]"]
    assert sweep_name(words) == "sweep seed depth ignore"
