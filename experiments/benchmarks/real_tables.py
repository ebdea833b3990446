"""Real ranking tables, whose queries are short and whose columns are skewed."""

from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs

from experiments.benchmarks.workloads import Split
from stages.core.backend import Backend

TABLES = ("ebnerd", "hk_racing", "home_depot", "trivago")
_NOT_FEATURES = ("query_id", "label", "position", "user", "doc_id", "current_score")


def table_path(folder: Path, name: str) -> Path:
    return folder / "tables" / f"{name}.parquet"


def read_split(path: Path, split: str, backend: Backend) -> Split:
    """Its numeric features, which every trainer treats alike."""
    rows = pl.read_parquet(path).filter(pl.col("split") == split)
    rows = rows.sort("query_id", maintain_order=True)
    cells = rows.drop(_NOT_FEATURES, strict=False).select(cs.numeric()).cast(pl.Float32)
    return Split(
        backend.to_device(cells.to_numpy(order="c")),
        rows["label"].to_numpy().astype(np.float32),
        rows["query_id"].rle().struct.field("len").to_numpy().astype(np.int64),
    )
