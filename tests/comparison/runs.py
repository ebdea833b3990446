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
    return run_pipeline(compose([*usual, *overrides]))
