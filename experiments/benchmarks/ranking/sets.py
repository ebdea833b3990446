"""The public ranking sets without their test splits, and the folds that every trainer gets."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from experiments.benchmarks import quality
from stages.core.backend import open_backend
from stages.core.types import SparseRows
from stages.ingest import DataParams, read_train
from stages.objective import LabelRules

FOLDS = 5
SHUFFLES = {
    "mq2008": 2,
    "mslr_sample": 2,
    "lightgbm_rank": 2,
    "trec_news": 4,
    "movie_search": 1,
    "movie_search_ids": 1,
}
"""By set, how many times its queries are dealt into folds. Small sets need more."""

_FILES = {
    "mq2008": "train.txt.gz",
    "mslr_sample": "train.txt.gz",
    "lightgbm_rank": "rank.train",
    "trec_news": "train.txt",
}


@dataclass(frozen=True)
class Table:
    features: np.ndarray
    """float32 (rows, features). A categorical column holds codes."""
    labels: np.ndarray
    query_sizes: np.ndarray
    categorical: tuple[int, ...] = ()

    @property
    def query_of_row(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.query_sizes)), self.query_sizes)

    def queries(self, chosen: np.ndarray) -> "Table":
        rows = chosen[self.query_of_row]
        sizes = self.query_sizes[chosen]
        return Table(self.features[rows], self.labels[rows], sizes, self.categorical)

    def ndcg(self, scores: np.ndarray) -> np.ndarray:
        """Each query's NDCG@10."""
        return quality.ndcg_by_query(scores.astype(np.float64), self.labels, self.query_sizes, 10)


@dataclass(frozen=True)
class Fold:
    train: Table
    valid: Table
    held_out: Table
    shuffle: int
    chosen: np.ndarray
    """Which of the set's queries are held out."""


def read_set(name: str, folder: Path) -> Table:
    if name.startswith("movie_search"):
        return _movies(folder / "movie_search/movie_search.parquet", name.endswith("_ids"))
    params = DataParams(str(folder / name / _FILES[name]))
    data = read_train(params, open_backend("cpu", 1), LabelRules("rank:ndcg"))
    cells: Any = data.features
    if isinstance(cells, SparseRows):
        cells = csr_array((cells.values, cells.features, cells.starts), cells.shape).toarray()
    assert data.targets.queries is not None
    return Table(cells, np.asarray(data.targets.labels), np.diff(data.targets.queries.starts))


def folds_of(table: Table, shuffles: int) -> Iterator[Fold]:
    """As LETOR does it: three parts train, the next validates and the last is held out.

    Rows are shuffled within their queries, so that ties gain nothing from the file's order.
    """
    for shuffle in range(shuffles):
        random = np.random.default_rng(shuffle)
        parts = random.permutation(len(table.query_sizes)) % FOLDS
        rows = np.lexsort((random.random(len(table.labels)), table.query_of_row))
        mixed = replace(table, features=table.features[rows], labels=table.labels[rows])
        for part in range(FOLDS):
            held_out, valid = parts == part, parts == (part + 1) % FOLDS
            train, stop, test = map(mixed.queries, (~(held_out | valid), valid, held_out))
            yield Fold(train, stop, test, shuffle=shuffle, chosen=held_out)


def _movies(path: Path, with_ids: bool) -> Table:
    rows = pl.read_parquet(path).filter(pl.col("split") != "test")
    rows = rows.sort("query_id", maintain_order=True)
    ids = () if with_ids else ("director", "doc_id")
    cells = rows.drop("query_id", "label", "split", "current_score", *ids)
    categorical = tuple(f for f, kind in enumerate(cells.dtypes) if kind == pl.String)
    coded = cells.with_columns(pl.col(pl.String).rank("dense") - 1).cast(pl.Float32)
    sizes = rows["query_id"].rle().struct.field("len").to_numpy().astype(np.int64)
    labels = rows["label"].to_numpy().astype(np.float32)
    return Table(coded.to_numpy(order="c"), labels, sizes, categorical)
