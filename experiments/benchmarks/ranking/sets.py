"""The public ranking sets, and the folds that every trainer gets."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from experiments.benchmarks import quality
from experiments.benchmarks.real_tables import TABLES, features_of
from stages.core.backend import open_backend
from stages.core.types import SparseRows
from stages.ingest import DataParams, read_train
from stages.objective import LabelRules

FOLDS = 5
MOVIES = {
    "movie_search": ("director",),
    "movie_search_ids": ("doc_id", "director"),
    "movie_search_no_ids": (),
}
"""The same queries, with these ids among the features."""
SMALL = {
    "mq2008": "train.txt.gz",
    "mslr_sample": "train.txt.gz",
    "lightgbm_rank": "rank.train",
    "trec_news": "train.txt",
}
"""Their test splits are too small to tell trainers apart, so they are only cross-validated."""
LARGE = (*TABLES, "movie_search")
SETS = (*TABLES, *MOVIES, *SMALL)


@dataclass(frozen=True)
class Table:
    rows: pl.DataFrame
    """`query_id`, which rises, `label` and the features. Categories are enums."""

    @property
    def features(self) -> pl.DataFrame:
        return self.rows.drop("query_id", "label")

    @property
    def cells(self) -> np.ndarray:
        """float32 (rows, features), with categories as codes."""
        return self.features.select(pl.all().to_physical().cast(pl.Float32)).to_numpy(order="c")

    @property
    def categorical(self) -> list[int]:
        return [place for place, kind in enumerate(self.features.dtypes) if kind == pl.Enum]

    @property
    def labels(self) -> np.ndarray:
        return self.rows["label"].to_numpy().astype(np.float32)

    @property
    def query_ids(self) -> np.ndarray:
        return self.rows["query_id"].unique(maintain_order=True).to_numpy()

    @property
    def query_sizes(self) -> np.ndarray:
        return self.rows["query_id"].unique_counts().to_numpy().astype(np.int64)

    def ndcg(self, scores: np.ndarray) -> np.ndarray:
        """Each query's NDCG@10."""
        return quality.ndcg_by_query(scores.astype(np.float64), self.labels, self.query_sizes, 10)


@dataclass(frozen=True)
class Fold:
    train: Table
    valid: Table
    test: Table
    seed: int
    part: int = 0

    def write(self, folder: Path) -> dict[str, Path]:
        """A Parquet file for each split, whose categories are plain text."""
        paths = {split: folder / f"{split}.parquet" for split in ("train", "valid", "test")}
        for split, path in paths.items():
            getattr(self, split).rows.cast({pl.Enum: pl.String}).write_parquet(path)
        return paths


def read_set(name: str, folder: Path) -> pl.DataFrame:
    """A `Table`'s rows with their `split`, and their `time` if the queries are in its order."""
    if name in SMALL:
        return _read_text(folder / name / SMALL[name])
    file = "movie_search/movie_search" if name in MOVIES else f"tables/{name}"
    rows = pl.read_parquet(folder / f"{file}.parquet")
    time = ["time"] if "time" in rows.columns else []
    began = [pl.col(column).min().over("query_id") for column in time]
    rows = rows.sort([*began, "query_id"], maintain_order=True)
    wanted = {*features_of(rows).columns} - {"director"} | {*MOVIES.get(name, ())}
    features = [
        column.cast(pl.Enum(column.drop_nulls().unique().sort()))
        if column.dtype == pl.String
        else column
        for column in rows
        if column.name in wanted
    ]
    return rows.select(pl.col("query_id").rle_id(), "label", "split", *time, *features)


def own_splits(rows: pl.DataFrame, seed: int) -> Iterator[Fold]:
    rows = _shuffled(rows, np.random.default_rng(seed))
    train, valid, test = (_table(rows, rows["split"] == s) for s in ("train", "valid", "test"))
    yield Fold(train, valid, test, seed)


def cross_validation(rows: pl.DataFrame, seed: int) -> Iterator[Fold]:
    """Without the test split. Three parts train, the next validates and the last is scored."""
    rows, random = rows.filter(pl.col("split") != "test"), np.random.default_rng(seed)
    query = rows["query_id"].rle_id().to_numpy().astype(np.int64)
    count = query[-1] + 1
    # Queries that are close in time share their items, so a random deal would leak.
    is_timed = "time" in rows.columns
    parts = query * FOLDS // count if is_timed else random.permutation(count)[query] % FOLDS
    rows = _shuffled(rows, random)
    for part in range(FOLDS):
        test, valid = parts == part, parts == (part + 1) % FOLDS
        train = _table(rows, ~(test | valid))
        yield Fold(train, _table(rows, valid), _table(rows, test), seed, part)


def _shuffled(rows: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """Within queries, so that ties gain nothing from the file's order."""
    return rows[np.lexsort((random.random(len(rows)), rows["query_id"].to_numpy()))]


def _table(rows: pl.DataFrame, chosen: np.ndarray | pl.Series) -> Table:
    return Table(rows.filter(chosen).drop("split", "time", strict=False))


def _read_text(path: Path) -> pl.DataFrame:
    data = read_train(DataParams(str(path)), open_backend("cpu", 1), LabelRules("rank:ndcg"))
    cells: Any = data.features
    if isinstance(cells, SparseRows):
        cells = csr_array((cells.values, cells.features, cells.starts), cells.shape).toarray()
    assert data.targets.queries is not None
    sizes = np.diff(data.targets.queries.starts)
    names = [f"f{feature}" for feature in range(cells.shape[1])]
    return pl.DataFrame(cells, names, orient="row").with_columns(
        query_id=np.arange(len(sizes)).repeat(sizes),
        label=np.asarray(data.targets.labels),
        split=pl.lit("train"),
    )
