"""Whole runs on real worker processes."""

import json
import logging
import os
import shutil
import signal
import socket
import threading
import time
from pathlib import Path

import psutil
import pytest

from pipelines.config import compose
from pipelines.graph.progress import Progress
from pipelines.graph.trust import check_names
from pipelines.job import run_pipeline
from pipelines.replay import replay
from stages.core.errors import UserError

distributed = pytest.importorskip("distributed")
CHOSEN_MEMBERS = "blend.members={{a:{{tree:{{max_depth:2}}}},b:{{tree:{{max_depth:1}}}}}}"


@pytest.fixture(scope="module")
def client():
    """A user's cluster."""
    with (
        distributed.LocalCluster(
            n_workers=3,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def joining(client):
    client.wait_for_workers(3, 60)
    return ["cluster=dask", f"cluster.address={client.scheduler.address}"]


@pytest.fixture
def run(files, tmp_path):
    def run(*overrides, progress=None):
        usual = [
            "+experiment=ltr_ndcg",
            f"home={tmp_path}",
            f"data.train={files / 'train'}",
            f"data.valid={files / 'valid.txt'}",
            *("tracking.enabled=false", "rounds=8", "tree.max_depth=3", "tree.min_child_weight=0"),
            *("sampling.subsample=0.7", "sampling.colsample_bynode=0.7"),
        ]
        return run_pipeline(compose([*usual, *overrides]), progress)

    return run


def results(summary):
    history = json.loads(Path(summary["run_dir"], "history.json").read_text())
    return summary["model_digest"], summary["rounds"], summary["metrics"], history


class Watcher(Progress):
    """Calls `act` once, when some rounds are done."""

    def __init__(self, act):
        self.act, self.said = act, []

    def say(self, message):
        self.said.append(message)

    def drained(self, drain):
        if self.act:
            act, self.act = self.act, None
            act()


def kill_a_worker(client, rank):
    """In the middle of the second round, while the others wait for its sums."""

    def doom():
        from stages.cluster.merging import DaskPeers

        DaskPeers.merged = lambda *arguments: os.kill(os.getpid(), signal.SIGKILL)

    return Watcher(lambda: client.run(doom, workers=[sorted(client.nthreads())[rank]]))


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("workers", [1, 2, 3])
def test_any_number_of_workers_gives_one_model(run, joining, workers):
    together = run(*joining, f"cluster.workers={workers}")
    assert together["cluster"]["workers"] == workers
    assert results(together) == results(run())
    assert together["stages"]["boost"]["status"] == "ran"


@pytest.mark.parametrize(
    "options",
    [
        ["data.train={files}/two.txt", "data.valid={files}/two.txt"],
        ["data.valid=null", "objective.name=reg:absoluteerror", "metrics=[mae]"],
        ["data.train={files}/two.txt", "cuts.max_bin=1000", "eager=true"],
        ["memory.device_limit=100KB"],
        ["relative.enabled=true", "relative.forms=[z,rank]", "memory.device_limit=100KB"],
        [
            *("relative.enabled=true", "data.valid=null", "stopping.holdout=0.2"),
            *("blend.members={{a:{{objective:{{name:'rank:xendcg'}}}}}}", "blend.max_trees=3"),
        ],
        [CHOSEN_MEMBERS, "blend.choose_weights=true"],
        [CHOSEN_MEMBERS, "blend.choose_weights=true", "data.valid=null", "stopping.holdout=0.3"],
    ],
    ids=[
        *("a worker with no rows", "no validation", "wide bins", "streamed", "lists", "a blend"),
        *("chosen weights", "weights from held-back queries"),
    ],
)
def test_other_data_and_options(run, joining, files, options):
    options = [option.format(files=files) for option in options]
    assert results(run(*joining, *options)) == results(run(*options))


def test_early_stopping_ends_on_the_same_round(run, joining):
    options = ("rounds=200", "early_stopping_rounds=3", "tree.learning_rate=0.5")
    alone, together = run(*options), run(*joining, *options)
    assert alone["rounds"] < 200
    assert (results(together), together["best_round"]) == (results(alone), alone["best_round"])


def test_training_goes_on_from_an_earlier_model(run, joining):
    drawn = ("sampling.subsample=0.7", "objective.lambdarank_unbiased=true")
    earlier = f"init_model={run(*drawn, 'rounds=3')['run_dir']}"
    continued = run(*joining, *drawn, earlier, "rounds=4")
    assert results(continued) == results(run(*drawn, earlier, "rounds=4"))
    assert continued["model_digest"] == run(*drawn, "rounds=7")["model_digest"]


def test_a_cached_run_needs_no_workers_and_a_longer_one_resumes_on_others(run, joining):
    clicks = ("objective.lambdarank_unbiased=true", "objective.ndcg_exp_gain=false")
    first = run(*joining, *clicks, "cluster.workers=2", "rounds=4")
    again = run(*joining, *clicks, "rounds=4")
    assert "cluster" not in again
    assert again["stages"]["boost"]["status"] == "cached"
    assert results(again) == results(first)
    longer = run(*joining, *clicks, "cluster.workers=3")
    assert longer["stages"]["boost"]["resumed_rounds"] == 4
    assert results(longer) == results(run(*clicks))


def test_data_in_memory_is_sent_and_a_dry_run_sees_its_rounds(run, joining):
    embedded = (*joining, "data.train=null", "data.valid=null", "rounds=1")
    assert results(run(*embedded)) == results(run(*embedded[2:]))
    assert run(*embedded, "dry_run=true")["dry_run"]["boost"] == "cached"


def test_a_replay_starts_its_own_workers_on_loopback(run, joining, client):
    recorded = run(*joining)
    theirs, listening = set(psutil.Process().children(recursive=True)), []

    def look():
        ours = set(psutil.Process().children(recursive=True)) - theirs
        assert len(ours) == 2
        for process in (psutil.Process(), *ours):
            listening.extend(c.laddr.ip for c in process.net_connections() if c.status == "LISTEN")

    verdict = replay(recorded["run_dir"], {"cluster.workers": 2}, progress=Watcher(look))
    assert (verdict.difference, verdict.rounds) == (None, 8)
    assert set(listening) == {"127.0.0.1"}
    assert set(psutil.Process().children(recursive=True)) <= theirs


def test_a_replay_refuses_foreign_code_for_the_workers():
    config = compose(["cluster=dask", "pipeline.workers.deal.train=somewhere.deal"])
    with pytest.raises(UserError, match="allow=somewhere"):
        check_names(config["pipeline"], [])


def test_mlflow_gets_the_curves(run, joining):
    import mlflow

    summary = run(*joining, "tracking.enabled=true")
    store = mlflow.MlflowClient(f"sqlite:///{Path(summary['run_dir']).parent / 'mlflow.db'}")
    curve = store.get_metric_history(summary["run_id"], "by_round.valid.ndcg_at_10")
    assert [point.value for point in curve] == results(summary)[3]["valid"]["ndcg@10"]


def test_one_workers_error_frees_the_others(run, joining, client, files, tmp_path):
    """Worker 1 has no rows in the file that goes, and is left waiting to merge."""
    valid = shutil.copytree(files / "train", tmp_path / "valid")

    class Remover(Progress):
        def node_started(self, name, node):
            if name == "boost":
                (valid / "2.txt").unlink()

    def leftovers(dask_worker):
        threads = [thread for thread in threading.enumerate() if "rankline-worker" in thread.name]
        return len(threads) + len(dask_worker.state.actors)

    with pytest.raises(UserError, match=r"Worker tcp.*2\.txt changed or went away"):
        run(*joining, f"data.valid={valid}", progress=Remover())
    wait_until(lambda: not any(client.run(leftovers).values()))


def test_a_stage_that_does_not_merge_is_caught(run, joining):
    with pytest.raises(UserError, match="gave each worker another value"):
        run(*joining, "pipeline.nodes.cuts.stage=stages.cuts.quantile_cuts")


def test_too_few_workers_and_no_scheduler(run, joining):
    with pytest.raises(UserError, match="has 3 of the 4 workers"):
        run(*joining, "cluster.workers=4", "cluster.timeout=1")
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"cluster.address=tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(UserError, match="no Dask scheduler answers"):
            run("cluster=dask", address, "cluster.timeout=0.3")


def test_a_killed_local_worker_is_replaced_and_the_run_resumes(run):
    theirs = set(psutil.Process().children(recursive=True))

    def kill():
        started = set(psutil.Process().children(recursive=True)) - theirs
        max(started, key=lambda process: process.pid).kill()

    watcher = Watcher(kill)
    summary = run(
        "cluster=dask", "cluster.workers=2", "cache.checkpoint_seconds=0", progress=watcher
    )
    assert summary["cluster"]["losses"] == 1
    assert summary["stages"]["boost"]["resumed_rounds"] == 1
    assert any("was lost during boost" in message for message in watcher.said)
    assert results(summary) == results(run())


@pytest.mark.parametrize("rank", [0, 2])
def test_without_retries_a_kill_is_an_error_that_keeps_the_checkpoint(run, joining, client, rank):
    options = (*joining, "cluster.retries=0", "cache.checkpoint_seconds=0")
    with pytest.raises(UserError, match=r"was lost during boost.*checkpoint is kept"):
        run(*options, progress=kill_a_worker(client, rank))
    resumed = run(*options, "cluster.workers=3")
    assert resumed["stages"]["boost"]["resumed_rounds"] == 1
    assert results(resumed) == results(run())
