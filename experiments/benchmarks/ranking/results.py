"""Cross-validates a trainer on a set, and keeps each query's result so that it is done once."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from experiments.benchmarks.ranking.sets import Fold, Table, folds_of

Trainer = Callable[[Fold], np.ndarray]
"""Trains on a fold, and gives the scores of its held-out rows: (rows,), or (models, rows)."""


@dataclass(frozen=True)
class Result:
    ndcg: np.ndarray
    """(models, shuffles, queries): each query's NDCG@10 when it was held out."""
    seconds: float
    """Of CPU time, for all the folds."""


def cross_validated(
    trainer: Trainer, table: Table, shuffles: int, kept: Path, models: int = 1
) -> Result:
    """Resumes from the file `kept`."""
    found, seconds = np.full((models, shuffles, len(table.query_sizes)), np.nan), 0.0
    if kept.exists():
        with np.load(kept) as saved:
            found[:, : saved["ndcg"].shape[1]], seconds = saved["ndcg"], float(saved["seconds"])
    for fold in folds_of(table, shuffles):
        if np.isnan(found[:, fold.shuffle, fold.chosen]).any():
            began = time.process_time()
            scores = np.atleast_2d(trainer(fold))
            seconds += time.process_time() - began
            found[:, fold.shuffle, fold.chosen] = [fold.held_out.ndcg(each) for each in scores]
            kept.parent.mkdir(parents=True, exist_ok=True)
            np.savez(kept, ndcg=found, seconds=seconds)
    return Result(found, seconds)


def difference(ours: list[np.ndarray], theirs: list[np.ndarray]) -> str:
    """The mean over sets of the paired difference, and its 95% interval over queries.

    Each array is a set's, (shuffles, queries). A query counts once, with its mean over shuffles.
    """
    gaps = [(mine - other).mean(axis=0) for mine, other in zip(ours, theirs, strict=True)]
    mean = np.mean([each.mean() for each in gaps])
    error = np.sqrt(sum(each.var(ddof=1) / len(each) for each in gaps)) / len(gaps)
    return f"{mean:+.4f} ± {1.96 * error:.4f}"
