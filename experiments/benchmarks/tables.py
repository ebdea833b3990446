"""How long tables take to reach the device, beside Polars' time to read them into host memory.

    python -m experiments.benchmarks.tables --rows 2270000 --device cuda

The table has MSLR's shape: a label, a query id and 136 float32 features, half of them counts. It is
saved as one Parquet file, one CSV file, and 1,000 files of each. The files have just been written,
so both readers find them in the page cache. Each time is the median of the repeats.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

from stages.core.backend import Backend, open_backend
from stages.ingest import DataParams, read_train
from stages.objective import LabelRules

FEATURES = 136
CASES = ("parquet", "csv", "parquet_files", "csv_files")
_QUERY_ROWS = 120
_DISTINCT_ROWS = 300_000


def synthetic_table(rows: int) -> pl.DataFrame:
    rng, row = np.random.default_rng(0), np.arange(rows)
    values = np.exp(2 * rng.standard_normal((FEATURES, min(rows, _DISTINCT_ROWS)), np.float32))
    values[::2] = values[::2].round()
    features = pl.DataFrame({f"f{index}": column for index, column in enumerate(values)})
    return features[row % _DISTINCT_ROWS].with_columns(label=row % 5, qid=row // _QUERY_ROWS)


def save(table: pl.DataFrame, case: str, folder: Path, files: int) -> list[Path]:
    form, _, many = case.partition("_")
    size = -(-table.height // files) if many else table.height
    paths = []
    for number, part in enumerate(table.iter_slices(size)):
        paths.append(folder / f"part-{number:04}.{form}")
        getattr(part, f"write_{form}")(paths[-1])
    return paths


def _rankline(folder: str, backend: Backend) -> int:
    data = read_train(DataParams(train=folder), backend, LabelRules())
    backend.synchronize()
    return data.targets.rows


def _polars(paths: list[Path]) -> int:
    scan = pl.scan_csv if paths[0].suffix == ".csv" else pl.scan_parquet
    return scan(paths).collect().height


def _seconds(read: Callable[[], int], rows: int) -> float:
    started = time.perf_counter()
    if (found := read()) != rows:
        raise RuntimeError(f"{read} read {found} rows of {rows}")
    return time.perf_counter() - started


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Times the reading of Parquet and CSV tables.")
    parser.add_argument("--rows", type=int, default=2_270_000)
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args(arguments)
    backend, table = open_backend(options.device), synthetic_table(options.rows)
    print(f"| Files | MB | Rankline to {backend.description}, s | Polars, s | Ratio |")
    print("|---|---:|---:|---:|---:|")
    for case in options.cases:
        with tempfile.TemporaryDirectory() as folder:
            paths = save(table, case, Path(folder), options.files)
            readers = partial(_rankline, folder, backend), partial(_polars, paths)
            times = [
                [_seconds(read, options.rows) for read in readers] for _ in range(options.repeats)
            ]
            ours, theirs = map(median, zip(*times, strict=True))
            size = sum(path.stat().st_size for path in paths) / 1e6
            print(
                f"| {len(paths):,} {paths[0].suffix[1:]} | {size:,.0f} | {ours:.2f} | {theirs:.2f} "
                f"| {ours / theirs:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
