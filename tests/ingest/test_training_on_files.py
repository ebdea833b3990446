"""Awkward inputs whose right result shows only in a trained model or a whole run."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from stages.growth import TreeParams
from stages.ingest import from_arrays
from stages.training import Settings
from stages.training import train as fit


def test_huge_queries_train_among_tiny_ones_and_constant_columns_are_not_split(cpu):
    rng = np.random.default_rng(0)
    sizes = [2, 1024, 1, 10_001, 3, 100_000, 2]
    X = np.full((sum(sizes), 3), [5, np.nan, 0])
    X[:, 2] = rng.random(len(X))
    data = from_arrays(X, X[:, 2] > 0.9, group=sizes, backend=cpu)
    nodes = fit(
        data, Settings(rounds=2, tree=TreeParams(min_child_weight=0)), cpu
    ).model.forest.nodes
    assert set(nodes["feature"][nodes["left"] > 0]) == {2}


def test_a_run_prints_and_records_its_data_summary(write, tmp_path):
    path = write("two.txt", "1 qid:1 1:1\n0 qid:1 1:2\n")
    settings = [f"data.train={path}", f"home={tmp_path}", f"summary={tmp_path}/s.json"]
    run = subprocess.run(
        [sys.executable, "-m", "pipelines.run", *settings, "rounds=1", "tracking.enabled=false"],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[2],
        check=True,
    )
    summary = json.loads((tmp_path / "s.json").read_text())
    recorded = json.loads(Path(summary["run_dir"], "data_summary.json").read_text())
    assert "tree.min_child_weight" in recorded["warnings"][0]
    assert recorded["warnings"][0] in run.stdout + run.stderr
    assert "on the training data" in run.stdout
