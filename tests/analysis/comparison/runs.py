"""Real runs on small files."""

import numpy as np
import polars as pl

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


def search_log(queries, seed=0, days=1):
    """Eight results a query, in no order. `current` is a weak live ranker's score."""
    rng = np.random.default_rng(seed)
    qid = np.arange(queries).repeat(8)
    match, age, noise, luck = rng.normal(size=(4, len(qid)))
    places = (match - age / 3 + noise / 4).reshape(-1, 8).argsort().argsort().ravel()
    columns = {
        "qid": qid,
        "doc": [f"d{row % 50}" for row in range(len(qid))],
        "label": np.digitize(places, [5, 7]),
        "match": match,
        "age": age,
        "shop": rng.choice(["de", "fr"], queries)[qid],
        "current": match + 2 * luck,
        "day": qid % days,
    }
    return pl.DataFrame(columns)[rng.permutation(len(qid))]


def run(home, *overrides):
    """The summary of the command with these overrides. It is not tracked unless they say so."""
    from pipelines.config import compose

    usual = [f"home={home}", "device=cpu", "threads=1", "tracking.enabled=false"]
    return run_pipeline(compose([*usual, *overrides]))
