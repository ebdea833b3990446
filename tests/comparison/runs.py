"""Real runs on small files."""

import numpy as np
import pytest

from pipelines.job import run_pipeline


def write_table(path, seed, queries=40, names=("a", "b", "c"), weights=False):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(queries * 10, 3)).round(2)
    labels = np.digitize(rows[:, 0] * rows[:, 1] + rng.normal(size=len(rows)) / 4, [0, 0.6])
    lines = [",".join(["qid", "label", *names, *["w"] * weights])]
    for index, (label, row) in enumerate(zip(labels, rows, strict=True)):
        weight = [1 + index // 10 % 5] * weights
        lines.append(",".join(map(str, [f"q{index // 10}", label, *row, *weight])))
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def run(home, *overrides):
    """The summary of the command with these overrides. It is not tracked unless they say so."""
    pytest.importorskip("hydra")
    pytest.importorskip("polars")
    from pipelines.config import compose

    usual = [f"home={home}", "device=cpu", "threads=1", "tracking.enabled=false"]
    later = [o for o in overrides if o.startswith("init_model=")]
    config = compose([*usual, *(o for o in overrides if o not in later)])
    if config["pipeline"]["name"] == "train":
        _overlay(config, later)
    return run_pipeline(config)


def _overlay(config, later):
    config["init_model"] = later[0].partition("=")[2] if later else None
    nodes, report = config["pipeline"]["nodes"], config["pipeline"]["report"]
    if "initial" not in nodes:
        nodes["initial"] = {
            "stage": "stages.export.read_initial",
            "inputs": {"schema": "train.schema"},
            "params": ["init_model"],
        }
        for name in ("valid", "test", "model"):
            nodes[name]["inputs"]["schema"] = "initial.schema"
        for name, data in ("start", "train"), ("valid_start", "valid"):
            inputs = {"data": data, "task": "task", "initial": "initial.model"}
            nodes[name] = {"stage": "stages.export.initial_scores", "inputs": inputs}
        nodes["added"] = nodes["model"]
        inputs = {"initial": "initial.model", "added": "added"}
        nodes["model"] = {"stage": "stages.export.join_models", "inputs": inputs}
    report["pages"] = {
        "report.html": "stages.report.write_report",
        "model": "stages.serving.write_mlflow_model",
    }
