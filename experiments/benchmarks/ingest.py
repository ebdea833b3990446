"""How fast LETOR text is read, beside XGBoost's loader, and in how much memory.

    python -m experiments.benchmarks.ingest --megabytes 250 500 2000 --threads 2

The file has MSLR's shape: 136 features, a mix of counts and six-digit decimals. Each reading runs
in a fresh process, after one of a small file has loaded its libraries and compiled code. The file
has just been written, so both readers find it in the page cache.
"""

import argparse
import multiprocessing
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np

FEATURES = 136
_QUERY_ROWS = 120
_DISTINCT_ROWS = 12_000


@dataclass(frozen=True)
class Reading:
    rows: int
    seconds: float
    peak_bytes: int
    """Above what the process held before."""


def write_letor(path: Path, size: int) -> int:
    """Writes whole queries until the file has `size` bytes, and returns the number of rows."""
    rng = np.random.default_rng(0)
    values = rng.lognormal(0, 2, (_DISTINCT_ROWS, FEATURES)) * (rng.random(FEATURES) > 0.1)
    template = " ".join(f"{f + 1}:%{'.6f' if f % 2 else 'd'}" for f in range(FEATURES))
    bodies = [template % tuple(row) for row in values.tolist()]
    rows = written = 0
    with path.open("w", encoding="ascii") as file:
        while written < size:
            query = rows // _QUERY_ROWS
            for row in range(rows, rows + _QUERY_ROWS):
                written += file.write(f"{row % 5} qid:{query} {bodies[row % _DISTINCT_ROWS]}\n")
            rows += _QUERY_ROWS
    return rows


def _rankline(path: Path, threads: int) -> int:
    from stages.core.backend import open_backend
    from stages.ingest import DataParams, read_train
    from stages.objective import LabelRules

    params = DataParams(train=str(path))
    return read_train(params, open_backend("cpu", threads), LabelRules()).targets.rows


def _xgboost(path: Path, threads: int) -> int:
    import xgboost

    with warnings.catch_warnings(action="ignore"):
        return xgboost.DMatrix(f"{path}?format=libsvm", nthread=threads).num_row()


READERS: dict[str, Callable[[Path, int], int]] = {"rankline": _rankline, "xgboost": _xgboost}


def _resident_bytes(key: str) -> int:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[key].split()[0]) * 1024


def _read(reader: str, warm_up: Path, path: Path, threads: int) -> Reading:
    READERS[reader](warm_up, threads)
    before, started = _resident_bytes("VmRSS"), time.perf_counter()
    rows = READERS[reader](path, threads)
    return Reading(rows, time.perf_counter() - started, _resident_bytes("VmHWM") - before)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Times the reading of LETOR text. Needs Linux.")
    parser.add_argument("--megabytes", type=float, nargs="+", default=[250, 500])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--readers", nargs="+", choices=READERS, default=list(READERS))
    options = parser.parse_args(arguments)
    spawn = multiprocessing.get_context("spawn")
    print("| File, MB | Reader | Median MB/s | Range | Peak memory / float32 matrix |")
    print("|---:|---|---:|---:|---:|")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as processes,
    ):
        warm_up, path = Path(folder, "small.txt"), Path(folder, "large.txt")
        write_letor(warm_up, 1)
        for megabytes in options.megabytes:
            rows = write_letor(path, int(megabytes * 1e6))
            size = path.stat().st_size / 1e6
            readings: dict[str, list[Reading]] = {reader: [] for reader in options.readers}
            for reader in options.readers * options.repeats:
                reading = processes.submit(_read, reader, warm_up, path, options.threads).result()
                if reading.rows != rows:
                    raise RuntimeError(f"{reader} read {reading.rows} rows of {rows}")
                readings[reader].append(reading)
            for reader, taken in readings.items():
                speeds = [size / reading.seconds for reading in taken]
                peak = max(reading.peak_bytes for reading in taken) / (4 * rows * FEATURES)
                print(
                    f"| {size:,.0f} | {reader} | {median(speeds):.0f} "
                    f"| {min(speeds):.0f}–{max(speeds):.0f} | {peak:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
