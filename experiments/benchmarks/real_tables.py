"""Real ranking tables, whose queries are short and whose columns are skewed."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs

from experiments.benchmarks.workloads import Split
from stages.core.backend import Backend

TABLES = ("ebnerd", "hk_racing", "home_depot", "trivago")
_ROLES = ("query_id", "label", "split")
_LOGGED = ("position", "user", "time", "doc_id", "current_score")


def add_table_options(parser: argparse.ArgumentParser, default: Sequence[str]) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=os.environ.get("RANKLINE_TEST_DATA") or None,
        help="holds tables/NAME.parquet; default: RANKLINE_TEST_DATA",
    )
    parser.add_argument(
        "--tables", nargs="+", default=default, help=f"default: {' '.join(default)}"
    )


def tables_in(parser: argparse.ArgumentParser, options: argparse.Namespace) -> dict[str, Path]:
    """The file of each table that the options name."""
    if options.folder is None:
        parser.error("name the data's folder, or set RANKLINE_TEST_DATA")
    paths = {name: options.folder / "tables" / f"{name}.parquet" for name in options.tables}
    if absent := [str(path) for path in paths.values() if not path.is_file()]:
        parser.error(f"there is no {', '.join(absent)}. Check the folder and --tables.")
    return paths


def read_rows(path: Path, split: str) -> pl.DataFrame:
    rows = pl.read_parquet(path).filter(pl.col("split") == split)
    return rows.sort("query_id", maintain_order=True)


def features_of(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.drop(*_ROLES, *_LOGGED, strict=False)


def read_split(path: Path, split: str, backend: Backend) -> Split:
    """Its numeric features, which every trainer treats alike."""
    rows = read_rows(path, split)
    cells = features_of(rows).select(cs.numeric()).cast(pl.Float32)
    return Split(
        backend.to_device(cells.to_numpy(order="c")),
        rows["label"].to_numpy().astype(np.float32),
        rows["query_id"].rle().struct.field("len").to_numpy().astype(np.int64),
    )
