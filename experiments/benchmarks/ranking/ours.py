"""Rankline as a user runs it: an experiment on a fold's Parquet files, on one thread."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

import rankline
from experiments.benchmarks.ranking.sets import Fold

PRESETS = ("ltr_best", "ltr_lists")


def experiment(name: str, settings: dict[str, Any], fold: Fold) -> np.ndarray:
    """The run is not given the test rows, and the model is not given their labels."""
    with TemporaryDirectory() as home:
        paths = fold.write(Path(home))
        features = fold.train.features.columns
        given = {
            "data.train": paths["train"],
            "data.valid": paths["valid"],
            "data.categorical": [features[place] for place in fold.train.categorical],
            "seed": fold.seed,
            "device": "cpu",
            "threads": 1,
            "home": home,
            "cache.enabled": False,
        }
        model = rankline.load(rankline.run(name, given | settings), "cpu", 1)
        rows = pl.read_parquet(paths["test"])
        return model.predict(rows.select(features), qid=rows["query_id"])
