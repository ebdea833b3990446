"""The command, as a user runs it."""

import json
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest

from tests.pipelines.commands import COMMAND, MAIN_JOB, ROOT, UNTRACKED, environment, run, summaries


def test_the_main_job_learns_and_reports(tmp_path):
    from stages.model import load_model, model_digest

    done = run(tmp_path)
    assert done.returncode == 0, done.stderr
    [summary] = summaries(tmp_path)
    assert list(summary["metrics"]["test"]) == ["ndcg@10", "ndcg@1", "ndcg@5"]
    assert summary["metrics"]["test"]["ndcg@10"] > 0.82
    assert summary["model_digest"] == model_digest(
        load_model(Path(summary["run_dir"], "model.json"))
    )
    assert f"{summary['metrics']['test']['ndcg@10']:.4f}" in done.stdout
    assert f"rankline ui home={tmp_path}/runs" in done.stdout
    assert "metrics are on the training data" not in done.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]


def test_mslr_reads_the_three_files_of_a_fold(tmp_path, tiny):
    rows = (tmp_path / "tiny.txt").read_text().splitlines(keepends=True)
    for name, part in {"train": rows[:100], "vali": rows[100:160], "test": rows[160:]}.items():
        (tmp_path / f"{name}.txt").write_text("".join(part))
    done = run(tmp_path, "+experiment=mslr", "data.dir=.", UNTRACKED, "rounds=2", command=COMMAND)
    assert done.returncode == 0, done.stderr
    sizes = {split: size["rows"] for split, size in summaries(tmp_path)[0]["data"].items()}
    assert sizes == {"train": 100, "valid": 60, "test": 40}


def test_a_sweep_gives_each_job_a_folder_and_says_what_it_was_scored_on(tmp_path, tiny):
    done = run(tmp_path, tiny, UNTRACKED, "-m", "rounds=2,3")
    assert done.returncode == 0, done.stderr
    assert sorted(summary["rounds"] for summary in summaries(tmp_path)) == [2, 3]
    assert done.stdout.count("These metrics are on the training data") == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["held_out.txt", "runs", "tiny.txt"]


def test_a_stage_from_the_working_directory_can_replace_ours(tmp_path, tiny):
    (tmp_path / "my_stages.py").write_text(
        "from stages.core.types import Model\n"
        "def name(model: Model) -> str:\n"
        "    return f'{len(model.forest)} trees'\n"
    )
    swap = "pipeline.nodes.model_digest.stage=my_stages.name"
    done = run(tmp_path, tiny, UNTRACKED, "rounds=2", swap)
    assert done.returncode == 0, done.stderr
    assert summaries(tmp_path)[0]["model_digest"] == "2 trees"


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("tree.max_depht=3", "Did you mean tree.max_depth?"),
        ("rounds=1,2", "--multirun"),
        ("rounds", "rounds"),
        ("pipeline=trian", "train"),
        ("data.train=absent.txt", "absent.txt"),
    ],
)
def test_a_mistake_ends_in_a_short_message(word, message, tmp_path):
    done = run(tmp_path, UNTRACKED, word)
    assert done.returncode == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert len(done.stderr.splitlines()) < 15


def test_sigterm_is_recorded(tmp_path, tiny):
    command = [*MAIN_JOB, tiny, UNTRACKED, "rounds=10000000"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment(), stderr=subprocess.PIPE) as job:
        while job.poll() is None and not list(tmp_path.glob("runs/*/cuts")):
            time.sleep(0.05)
        job.send_signal(signal.SIGTERM)
        _, errors = job.communicate()
    assert job.returncode == 130, errors
    [manifest] = tmp_path.glob("runs/*/manifest.json")
    assert json.loads(manifest.read_text())["status"] == "killed"


def test_a_signal_that_lands_in_a_finalizer_still_stops_the_command():
    program = """
import signal, time
from pipelines.records.terminal import as_command

class Finalized:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

with as_command():
    Finalized()
    time.sleep(20)
"""
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "Interrupted.\n")


def test_a_wheel_carries_the_kernels_and_applies_its_experiments(tmp_path):
    pytest.importorskip("hatchling")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        kernels = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("stages/**/*.cu*")}
        pages = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("stages/**/templates/*")}
        assert kernels | pages | {"rankline/py.typed"} <= set(wheel.namelist())
        assert not [name for name in wheel.namelist() if "benchmarks" in name]
    bundled = tmp_path / "site" / "pipelines" / "experiments" / "ltr_ndcg.yaml"
    bundled.write_text(bundled.read_text() + "seed: 1234\n")
    shown = run(tmp_path, "--cfg", "job", package=tmp_path / "site").stdout
    assert "seed: 1234\n" in shown
    assert "learning_rate: 0.1\n" in shown
