"""Runs the commands as a user does, in a folder of the test's own."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
COMMAND = (sys.executable, "-m", "pipelines.run", "device=cpu")
MAIN_JOB = (*COMMAND, "+experiment=ltr_ndcg")
REPLAY = (sys.executable, "-m", "pipelines.replay")
UNTRACKED = "tracking.enabled=false"
_RUN_CONFIG = (
    "import json, sys; from pipelines.job import run_pipeline;"
    "print(json.dumps(run_pipeline(json.loads(sys.argv[1]))))"
)


def environment(package=ROOT):
    # The dependencies may be on PYTHONPATH too.
    path = os.pathsep.join(filter(None, [str(package), os.environ.get("PYTHONPATH")]))
    ours = {"PYTHONPATH": path, "MLFLOW_TRACKING_URI": "", "PYTHONDONTWRITEBYTECODE": "1"}
    return os.environ | ours


def run(folder, *words, package=ROOT, command=MAIN_JOB):
    return subprocess.run(
        [*command, *words], cwd=folder, env=environment(package), capture_output=True, text=True
    )


def start(folder, config):
    """A resolved config, in a process of its own that prints the summary."""
    command = [sys.executable, "-c", _RUN_CONFIG, json.dumps(config)]
    return subprocess.Popen(command, cwd=folder, env=environment(), stdout=subprocess.PIPE)


def summary_of(process):
    printed, _ = process.communicate()
    assert process.returncode == 0
    return json.loads(printed)


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.02)


def summaries(folder):
    return [json.loads(path.read_text()) for path in folder.glob("runs/*/summary.json")]


def manifest(summary):
    return json.loads(Path(summary["run_dir"], "manifest.json").read_text())


def ran(summary):
    return {name for name, stage in summary["stages"].items() if stage["status"] == "ran"}
