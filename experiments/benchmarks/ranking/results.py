"""Keeps each trainer's result on each query, so that it is computed once."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from experiments.benchmarks.ranking.sets import Fold
from stages.core.store import staged

Trainer = Callable[[Fold], np.ndarray]
"""Trains on a fold, and gives the scores of its test rows."""


@dataclass(frozen=True)
class Kept:
    """One trainer's results on one set, with a file for each seed and part."""

    folder: Path

    def compute(self, trainer: Trainer, fold: Fold) -> float:
        """Trains unless the result is there. Gives the seconds of CPU time that it took."""
        path = self.folder / f"{fold.seed}.{fold.part}.npz"
        if not path.exists():
            began = time.process_time()
            scores = trainer(fold)
            seconds = time.process_time() - began
            self.folder.mkdir(parents=True, exist_ok=True)
            with staged(path) as draft, draft.open("wb") as file:
                ndcg = fold.test.ndcg(scores)
                np.savez_compressed(file, ndcg=ndcg, queries=fold.test.query_ids, seconds=seconds)
        with np.load(path) as saved:
            return float(saved["seconds"])

    def read(self, seeds: int, parts: int) -> np.ndarray | None:
        """(seeds, queries): NDCG@10 under those of the first seeds that have all their parts."""
        found = []
        for seed in range(seeds):
            saved = [dict(np.load(path)) for path in self.folder.glob(f"{seed}.*.npz")]
            if len(saved) == parts:
                ndcg, ids = (np.concatenate([s[key] for s in saved]) for key in ("ndcg", "queries"))
                found.append(ndcg[ids.argsort()])
        return np.array(found) if found else None


@dataclass(frozen=True)
class Difference:
    mean: float
    margin: float
    """Half of the 95% interval."""

    def __str__(self) -> str:
        return f"{self.mean:+.4f} ± {self.margin:.4f}"


def difference(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> Difference:
    """The mean over sets of the paired difference, with its interval over queries.

    Each array is a set's, (seeds, queries). A query counts once, with its mean over the seeds.
    """
    gaps = [mine.mean(0) - other.mean(0) for mine, other in zip(ours, theirs, strict=True)]
    error = np.sqrt(sum(each.var(ddof=1) / len(each) for each in gaps)) / len(gaps)
    return Difference(float(np.mean([each.mean() for each in gaps])), 1.96 * error)
