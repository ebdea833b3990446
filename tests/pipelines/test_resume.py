import json
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from pipelines.cache.entry import opened_entry
from pipelines.graph.progress import Progress
from pipelines.job import run_pipeline
from tests.pipelines import toy
from tests.pipelines.commands import (
    MAIN_JOB,
    UNTRACKED,
    environment,
    manifest,
    ran,
    start,
    wait_for,
)


def fresh(config):
    return manifest(run_pipeline(config | {"cache": {"enabled": False}}))["stages"]


def statuses(home):
    return sorted(json.loads(path.read_text())["status"] for path in home.glob("*/manifest.json"))


def test_a_killed_run_carries_on_with_its_carried_values_and_its_stages_state(tmp_path):
    flag = tmp_path / "flag"
    flag.touch()
    config = toy.pausing(tmp_path, flag)
    with start(tmp_path, config) as job:
        wait_for(flag.read_text, job)
        run_pipeline(toy.config(tmp_path))
        assert statuses(tmp_path) == ["finished", "running"]
        job.kill()
    flag.unlink()
    resumed = run_pipeline(config)
    assert 100 < resumed["stages"]["loop"]["resumed_rounds"] <= 200
    assert statuses(tmp_path) == ["finished", "finished", "killed"]
    assert manifest(resumed)["stages"] == fresh(config)


@pytest.mark.parametrize(
    ("earlier", "later", "status", "resumed"),
    [
        ({"rounds": 5}, {"rounds": 90}, "ran", 5),
        ({"rounds": 90}, {"rounds": 5}, "cached", None),
        ({"rounds": 3, "limit": 30}, {"rounds": 90, "limit": 30}, "ran", 3),
        ({"rounds": 9, "limit": 30}, {"rounds": 90, "limit": 30}, "cached", None),
        ({"rounds": 5, "limit": 30}, {"rounds": 90, "limit": 30}, "cached", None),
        ({"rounds": 9, "limit": 30}, {"rounds": 2, "limit": 30}, "cached", None),
    ],
)
def test_another_number_of_rounds_equals_a_fresh_run(earlier, later, status, resumed, tmp_path):
    run_pipeline(toy.config(tmp_path, **earlier))
    summary = run_pipeline(toy.config(tmp_path, **later))
    loop = summary["stages"]["loop"]
    assert (loop["status"], loop.get("resumed_rounds")) == (status, resumed)
    assert manifest(summary)["stages"] == fresh(toy.config(tmp_path, **later))


def checkpointed_rounds(home):
    for path in home.glob("cache/boost-*.entry"):
        with opened_entry(path) as entry:
            return entry.header["rounds"]
    return 0


SAMPLING = ("sampling.subsample=0.7", "sampling.colsample_bynode=0.7")


def test_training_survives_sigkill_with_sampling_and_early_stopping(tmp_path, tiny, monkeypatch):
    from pipelines.config import compose

    monkeypatch.chdir(tmp_path)
    words = [tiny, "data.valid=held_out.txt", UNTRACKED, *SAMPLING, "tree.max_depth=2"]
    words += ["rounds=100000", "early_stopping_rounds=1500", "cache.checkpoint_seconds=0"]
    for _ in range(2):
        before = checkpointed_rounds(tmp_path / "runs")
        with subprocess.Popen([*MAIN_JOB, *words], env=environment()) as job:
            wait_for(lambda: checkpointed_rounds(tmp_path / "runs") > before + 50, job)  # noqa: B023
            job.kill()
        assert job.returncode == -signal.SIGKILL
    config = compose([*MAIN_JOB[3:], *words])
    resumed = run_pipeline(config)
    assert 100 < resumed["stages"]["boost"]["resumed_rounds"] < resumed["rounds"] < 100000
    assert manifest(resumed)["stages"] == fresh(config)
    assert not list(tmp_path.glob("runs/cache/.*"))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("option", ["seed=1", "objective.lambdarank_unbiased=true"])
def test_raising_rounds_continues_training_to_a_fresh_run_s_model(device, option, tmp_path):
    from pipelines.config import compose

    words = ["+experiment=ltr_ndcg", f"device={device}", f"home={tmp_path}", UNTRACKED, option]
    run_pipeline(compose([*words, *SAMPLING, "rounds=3"]))
    config = compose([*words, *SAMPLING, "rounds=6"])
    longer = run_pipeline(config)
    assert longer["stages"]["boost"]["resumed_rounds"] == 3
    assert manifest(longer)["stages"] == fresh(config)


def write_where_there_is_room(shape: toy.Shape, path: Path) -> None:
    """A disk that is full under any folder named full, and under nearly_full while it caches."""
    is_full = "full" in path.parts or any(path.parents[2].glob("nearly_full/cache/start-*"))
    (Path("/dev/full") if is_full else path).write_text(str(shape.size))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(("home", "moves"), [("nearly_full", False), ("full", True)])
def test_a_full_disk_costs_no_result(home, moves, tmp_path, monkeypatch):
    (tmp_path / "spare").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "spare"))
    config = toy.config(tmp_path / home)
    writer = f"{__name__}.write_where_there_is_room"
    config["pipeline"]["report"]["files"]["shape.json"]["writer"] = writer
    summary = run_pipeline(config)
    folder = Path(summary["run_dir"])
    assert folder.is_relative_to(tmp_path / "spare") == moves
    assert (folder / "shape.json").read_text() == "3"
    assert np.load(folder / "start" / "0.npy").tolist() == [0, 1, 2]
    assert manifest(summary)["status"] == "finished"


def test_a_cache_that_cannot_be_written_warns_once(tmp_path):
    (tmp_path / "cache").touch()
    progress, said = Progress(), []
    progress.say = said.append
    summary = run_pipeline(toy.config(tmp_path), progress)
    assert (summary["rounds"], len(ran(summary))) == (5, 4)
    assert sum("cannot cache" in message for message in said) == 1


def stop_with_sigkill(folder: Path, path: Path) -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def stop_with_sigint(folder: Path, path: Path) -> None:
    raise KeyboardInterrupt


@pytest.mark.parametrize("page", ["stop_with_sigkill", "stop_with_sigint"])
def test_a_run_stopped_while_writing_its_pages_has_not_finished(page, tmp_path):
    config = toy.config(tmp_path)
    config["pipeline"]["report"]["pages"] = {"page": f"tests.pipelines.test_resume.{page}"}
    with start(tmp_path, config) as job:
        assert job.wait() != 0
    finished = run_pipeline(toy.config(tmp_path))
    assert statuses(tmp_path) == ["finished", "killed"]
    assert [path.parent.name for path in tmp_path.glob("*/summary.json")] == [finished["run_id"]]
