"""Rankline as a user runs it: a command on a fold's Parquet files, on one thread."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

import rankline
from experiments.benchmarks.ranking.sets import Fold, Table


def preset(device: str, fold: Fold) -> np.ndarray:
    return _scores("ltr_best", fold, {"device": device})


def tuned(fold: Fold, trials: int) -> np.ndarray:
    return _scores("ltr_ndcg", fold, {"pipeline": "tune", "tune.trials": trials})


def _scores(experiment: str, fold: Fold, settings: Mapping[str, Any]) -> np.ndarray:
    with TemporaryDirectory() as home:
        given: dict[str, Any] = {
            "data.categorical": [f"f{feature}" for feature in fold.train.categorical],
            "seed": fold.shuffle,
            "device": "cpu",
            "threads": 1,
            "home": home,
            "cache.enabled": False,
        }
        for split, table in [("train", fold.train), ("valid", fold.valid)]:
            given[f"data.{split}"] = path = Path(home, f"{split}.parquet")
            facts = {"label": table.labels, "qid": table.query_of_row}
            _frame(table).with_columns(**facts).write_parquet(path)
        run = rankline.run(experiment, given | dict(settings))
        return rankline.load(run, "cpu", 1).predict(_frame(fold.held_out))


def _frame(table: Table) -> pl.DataFrame:
    names = [f"f{feature}" for feature in range(table.features.shape[1])]
    cells = pl.DataFrame(table.features, names, orient="row").fill_nan(None)
    return cells.with_columns(pl.col(names[f]).cast(pl.Int64) for f in table.categorical)
