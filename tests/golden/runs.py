"""Whole runs whose model digests a GPU wrote down, for what only the graph can do."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import rankline
from stages.core.backend import open_backend
from tests.golden.cases import Case, dataset

SHALLOW = {"grow_policy": "symmetric", "max_depth": 4, "extra_trees": False}
GIVEN_WEIGHTS = {
    "data.valid_fraction": 0.3,
    "objective.name": "rank:yetirank",
    "tree.extra_trees": True,
    "tree.reg_lambda": 300,
    "sampling.colsample_bynode": 0.3,
    "blend.members": {
        "a": {
            "objective": {"name": "rank:ndcg"},
            "tree": SHALLOW | {"reg_lambda": 10},
            "sampling": {"colsample_bynode": 0.5},
        },
        "b": {
            "objective": {"yetirank_draws": 3},
            "tree": SHALLOW | {"reg_lambda": 30},
            "sampling": {"colsample_bynode": 0.5},
        },
        "c": {
            "objective": {"name": "rank:ndcg"},
            "tree": {"extra_trees": False, "reg_lambda": 1},
            "sampling": {"colsample_bynode": 1.0},
            "weight": 0.5,
        },
    },
}
RUNS = {
    "a blend": ("ltr_ndcg", GIVEN_WEIGHTS),
    "a blend that chooses its weights": ("ltr_best", {"data.valid_fraction": 0.3}),
    "weights from held-back queries": ("ltr_best", {}),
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
