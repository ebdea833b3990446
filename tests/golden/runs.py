"""Whole runs whose model digests a GPU wrote down, for what only the graph can do."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import rankline
from stages.core.backend import open_backend
from tests.golden.cases import Case, dataset

RUNS = {
    "a blend": ("ltr_best", {"data.valid_fraction": 0.3}),
    "a blend that holds queries back": ("ltr_lists", {}),
    "a student": ("ltr_lists", {"blend.max_trees": 5}),
}


def run_digest(name, device):
    experiment, settings = RUNS[name]
    data = dataset(Case(features=8), open_backend("cpu", 1))
    sizes = np.diff(data.targets.queries.starts)
    ids = {"label": data.targets.labels, "qid": np.arange(len(sizes)).repeat(sizes)}
    with TemporaryDirectory() as home:
        pl.DataFrame(data.features).with_columns(**ids).write_parquet(Path(home, "log.parquet"))
        usual = {"data.train": Path(home, "log.parquet"), "home": home, "device": device}
        usual |= {"rounds": 12, "early_stopping_rounds": 3, "stopping.min_rounds": 2}
        return rankline.run(experiment, usual | settings).model_digest
