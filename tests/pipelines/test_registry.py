"""Promotion, on SQLite and on a real server."""

import re
import shlex
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import mlflow
import pytest
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import ALREADY_EXISTS, NOT_FOUND

import rankline
from pipelines import job
from pipelines.job import run_pipeline
from pipelines.records.registry import Registry
from pipelines.records.tracking import model_lock, versions
from pipelines.records.tracking.database import database_uri
from pipelines.records.tracking.descriptions import of_run
from pipelines.records.tracking.process import TrackingError
from pipelines.records.tracking.tracker import RunStore
from stages.core.errors import UserError
from tests.analysis.comparison.runs import search_log
from tests.pipelines import toy
from tests.pipelines.commands import ROOT

ALIAS = "champion"


@pytest.fixture(scope="module")
def sqlite(tmp_path_factory):
    home = tmp_path_factory.mktemp("registry")
    run_pipeline(toy.config(home, tracking={}))
    return mlflow.MlflowClient(database_uri(home))


@pytest.fixture(scope="module")
def served(server):
    return mlflow.MlflowClient(server.uri)


@pytest.fixture(params=["sqlite", "served"])
def client(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def name(monkeypatch):
    monkeypatch.setattr(model_lock, "_SECONDS_BETWEEN_LOOKS", 0.05)
    return f"model_{uuid.uuid4().hex[:8]}"


class Changed:
    """A client with some of its methods replaced."""

    def __init__(self, client, **methods):
        self._client = client
        vars(self).update(methods)

    def __getattr__(self, method):
        return getattr(self._client, method)


def finished_run(client):
    run_id = client.create_run("0").info.run_id
    client.set_terminated(run_id)
    return run_id


def promoted(client, name, expected, run_id=None, alias=ALIAS):
    """The version, or None if the job is refused because the alias has moved."""
    try:
        done = versions.promote(client, name, alias, run_id or finished_run(client), expected, "")
    except TrackingError as error:
        if f"{alias} is now" not in str(error):
            raise
        return None
    return done["version"]


def aliases(client, name):
    return {alias: str(to) for alias, to in client.get_registered_model(name).aliases.items()}


def in_step(client, barrier):
    """Its first change of an alias waits for the other jobs, so all have seen the same champion."""
    waits = [barrier.wait]

    def set_alias(*arguments):
        if waits:
            waits.pop()(120)
        client.set_registered_model_alias(*arguments)

    return Changed(client, set_registered_model_alias=set_alias)


@pytest.mark.parametrize("start", ["no model", "a champion", "registered rivals"])
def test_of_jobs_that_promote_at_once_exactly_one_wins(start, client, name):
    champion = None if start == "no model" else promoted(client, name, None)
    runs, barrier = [finished_run(client) for _ in range(3)], Barrier(3)
    for run_id in runs * (start == "registered rivals"):
        promoted(client, name, None, run_id, alias=None)
    with ThreadPoolExecutor(3) as jobs:
        ends = jobs.map(lambda run: promoted(in_step(client, barrier), name, champion, run), runs)
        [winner] = filter(None, ends)
    assert aliases(client, name) == {ALIAS: winner}
    if start == "a champion":
        assert len(client.search_model_versions(f"name = '{name}'")) == 2


def test_a_job_that_died_with_the_lock_does_not_block_the_next(client, name, monkeypatch):
    champion = promoted(client, name, None)
    dying = Changed(client, delete_registered_model_alias=lambda *arguments: None)
    with model_lock.locked(dying, name, champion):
        pass
    assert len(aliases(client, name)) == 2
    monkeypatch.setattr(model_lock, "_SECONDS_UNTIL_ABANDONED", 0.1)
    assert promoted(client, name, champion) == "2"
    assert aliases(client, name) == {ALIAS: "2"}


def test_a_job_that_stalls_with_the_lock_does_not_undo_the_next(sqlite, name, monkeypatch):
    champion, clock = promoted(sqlite, name, None), time.time
    monkeypatch.setattr(model_lock, "_SECONDS_UNTIL_ABANDONED", 0)

    def register_late(*arguments, **named):
        assert promoted(sqlite, name, champion) == "2"
        monkeypatch.setattr(time, "time", lambda: clock() + 120)
        return sqlite.create_model_version(*arguments, **named)

    assert promoted(Changed(sqlite, create_model_version=register_late), name, champion) is None
    assert aliases(sqlite, name) == {ALIAS: "2"}


def test_a_request_made_twice_promotes_once_and_a_rollback_frees_the_alias(sqlite):
    name, run_id = "it's mine", finished_run(sqlite)
    first = promoted(sqlite, name, None)
    assert [promoted(sqlite, name, first, run_id) for _ in range(2)] == ["2", "2"]
    sqlite.set_registered_model_alias(name, ALIAS, first)
    assert promoted(sqlite, name, first) == "3"
    sqlite.delete_registered_model_alias(name, ALIAS)
    assert promoted(sqlite, name, "3") is None


def test_unity_catalog_s_filters_pages_codes_and_lower_case(sqlite, name):
    def get(name):
        try:
            return sqlite.get_registered_model(name)
        except MlflowException:
            raise MlflowException("absent", NOT_FOUND) from None

    def create_after_another_job(name):
        sqlite.create_registered_model(name)
        raise MlflowException("present", ALREADY_EXISTS)

    def search(condition, page_token=None):
        assert re.fullmatch(r"name = '[^']+'", condition)
        return sqlite.search_model_versions(condition, 1, ["version_number DESC"], page_token)

    catalog = Changed(
        sqlite,
        get_registered_model=get,
        create_registered_model=create_after_another_job,
        search_model_versions=search,
        set_registered_model_alias=lambda name, alias, version: sqlite.set_registered_model_alias(
            name, alias.lower(), version
        ),
    )
    first = finished_run(sqlite)
    assert versions.holder(catalog, name, "Champion") is None
    steps = [(None, first), ("1", None), ("1", None), ("2", first)]
    assert [promoted(catalog, name, *step, "Champion") for step in steps] == ["1", "2", None, "1"]


@pytest.fixture
def command(tmp_path, monkeypatch):
    """The words of the example in the docs, with its log."""
    monkeypatch.chdir(tmp_path)
    log = search_log(150).rename({"current": "current_score"})
    log.drop("doc", "day", "shop").write_parquet("log.parquet")
    page = (ROOT / "docs" / "registry.md").read_text(encoding="utf-8")
    _, *words = shlex.split(re.search(r"```sh\n(.*?)```", page, re.S)[1].replace("\\\n", ""))
    return [*words, "device=cpu", "threads=1", "rounds=5", "compare.draws=200"]


@pytest.mark.parametrize("has_champion", [False, True])
def test_a_job_that_beat_a_column_does_not_replace_a_champion_crowned_meanwhile(
    has_champion, command, served, name, monkeypatch
):
    target = f"models:/{name}@{ALIAS}"
    words = [*command, f"tracking.uri={served.tracking_uri}", f"promote={target}"]
    if has_champion:
        promoted(served, name, None)
    promote, winners = job.promote_if_passed, []

    def after_another_job(*arguments):
        monkeypatch.setattr(job, "promote_if_passed", promote)
        winners.append(rankline.run(None, [*words, "home=theirs"]))
        return promote(*arguments)

    monkeypatch.setattr(job, "promote_if_passed", after_another_job)
    with pytest.raises(UserError, match=f"{ALIAS} is now version {1 + has_champion}.*run is kept"):
        rankline.run(None, words)
    [refused] = Path("runs").glob("?" * 32)
    assert served.get_run(refused.name).info.run_name.startswith("Refused")
    assert f"{ALIAS} is now version" in (refused / "report.html").read_text(encoding="utf-8")
    [winner], version = winners, served.get_model_version_by_alias(name, ALIAS)
    assert winner.summary["promoted"] == f"models:/{name}/{version.version}"
    assert version.run_id == winner.run_id
    assert version.description.startswith("**Better than the baseline")
    fetched = Registry({"home": "third", "tracking": {"uri": served.tracking_uri}}).fetch(target)
    assert fetched.file.read_bytes() == (winner.folder / "model" / "model.json").read_bytes()


def test_a_baseline_of_the_same_model_must_hold_the_alias(sqlite, name, tmp_path, monkeypatch):
    promoted(sqlite, name, promoted(sqlite, name, None))
    # The registry is elsewhere, and this home has no database yet.
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", sqlite.tracking_uri)
    registry, target = Registry({"home": tmp_path / "new"}), f"models:/{name}@{ALIAS}"
    baselines = [f"models:/{name}/1", "models:/other/1", "column:score", None]
    assert [registry.incumbent(target, baseline) for baseline in baselines] == ["1", "2", "2", "2"]
    assert registry.incumbent(f"models:/{name}@unset", baselines[0]) is None


def test_a_description_says_what_the_verdict_rests_on_and_why_the_gate_is_shut(command):
    summary = rankline.run(None, [*command, "promote=null", "compare.margin=0.9"]).summary
    comparison = summary["comparison"]
    summary["gate"]["failures"] = [f"shop <{number}>" for number in range(7)]
    refusal, verdict, basis, gate, *_ = of_run(summary, {}).split("\n\n")
    assert refusal.startswith("**Refused: shop &#60;0&#62;; ")
    assert refusal.endswith("shop &#60;4&#62;; and 2 more**")
    assert verdict.startswith("Better")
    assert str(comparison["queries"]) in basis
    assert gate.startswith("The gate does not hold")


def test_a_password_that_mlflow_quotes_stays_out_of_the_error(tmp_path, monkeypatch):
    uri = "http://user:swordfish@127.0.0.1:9"

    def refuse(*arguments, **named):
        raise TrackingError(f"API request to {uri}/api failed")

    monkeypatch.setattr(RunStore, "apply", refuse)
    with pytest.raises(UserError, match="API request to") as caught:
        Registry({"home": tmp_path, "tracking": {"uri": uri}}).version("models:/shop@live")
    assert "swordfish" not in str(caught.value)
