"""Whole runs under `memory.device_limit`."""

import json

import numpy as np
import pytest

from pipelines.api import run
from pipelines.replay import replay
from stages.core.errors import UserError
from stages.growth.memory import planning


def write(folder, name, form, seed, files=1):
    """A query's rows are scattered over batches and files."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(900, 5)).round(2) * (random.random((900, 5)) < 0.7)
    labels = np.digitize(x[:, 0] + x[:, 1] * x[:, 2] + random.normal(size=900), [0, 1])
    queries = random.integers(40, size=900) + 100 * seed
    (folder / name).mkdir()
    for part, rows in enumerate(np.array_split(np.arange(900), files)):
        if form == "csv":
            lines = ["label,qid,a,b,c,d,e,shop"]
            lines += [
                ",".join(map(str, [labels[r], queries[r], *x[r], "xyz"[r % 3]])) for r in rows
            ]
        else:
            cells = [" ".join(f"{f + 1}:{v}" for f, v in enumerate(row) if v) for row in x]
            lines = [f"{labels[r]} qid:{queries[r]} {cells[r]}" for r in rows]
        (folder / name / f"{part}.{form}").write_text("\n".join(lines) + "\n")
    return f"data.{name}={folder / name}"


@pytest.mark.parametrize("form", ["csv", "svm"])
def test_a_limit_changes_neither_model_nor_metrics(tmp_path, form):
    words = [write(tmp_path, n, form, s, 2) for s, n in enumerate(("train", "valid", "test"))]
    words += [f"home={tmp_path / 'runs'}", "rounds=4", "tree.max_depth=3", "data.batch_rows=400"]
    words += ["sampling.subsample=0.8", "sampling.colsample_bytree=0.8"]
    held = run("ltr_ndcg", words)
    streamed = run("ltr_ndcg", [*words, "memory.device_limit=20kB"])
    assert held.summary["memory_plan"]["mode"] == "in_memory"
    assert "8 of 8 pages" in streamed.summary["memory"]
    assert "train, valid, test read in batches" in streamed.summary["memory"]
    assert streamed.summary["stages"]["boost"]["status"] == "ran"
    for fact in "model_digest", "metrics", "history":
        assert getattr(streamed, fact) == getattr(held, fact)
    assert streamed.summary["data_summary"] == held.summary["data_summary"]

    again = run("ltr_ndcg", [*words, "memory.device_limit=20kB"]).summary["stages"]
    statuses = [again[name]["status"] for name in ("train", "cuts", "pages", "boost")]
    assert statuses == ["ran", "cached", "ran", "cached"]


def test_a_run_stored_before_limits_were_enforced_still_replays(tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "_TOLERATED_BYTES", 0)
    words = [write(tmp_path, "train", "csv", 0), f"home={tmp_path / 'runs'}", "rounds=2"]
    words += ["memory.device_limit=20kB", "tracking.enabled=false"]
    with pytest.raises(UserError, match="The least that would do"):
        run("ltr_ndcg", words)
    folder = run("ltr_ndcg", [*words, "memory.over_limit=warn"]).folder
    config = json.loads((folder / "config.json").read_text())
    del config["memory"]["over_limit"]
    (folder / "config.json").write_text(json.dumps(config))
    manifest = json.loads((folder / "manifest.json").read_text())
    del manifest["files"]["config.json"], manifest["release"]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    assert replay(str(folder)).difference is None
