"""Times scoring one query on one thread, beside LightGBM, and the start of a scoring process.

Each library trains its own trees on the same rows, to the same depth. A call's time is the
thread's CPU time, as the median of passes over different queries, the libraries taking turns.
The JSON also has the correlation of their scores, to show that they do like work.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas
import polars

from experiments.benchmarks.cases import positive
from experiments.benchmarks.table import aligned
from rankline import Regressor, load

_FIRST_SCORES = {
    "Rankline": "import rankline; rankline.load('rankline.json', 'cpu', 1).predict(rows)",
    "LightGBM": "import lightgbm as l; l.Booster(model_file='lightgbm.txt').predict(rows)",
}
_RATE = 0.05


def _train(X: pandas.DataFrame, y: np.ndarray, trees: int, depth: int, folder: Path) -> None:
    ours = Regressor(n_estimators=trees, max_depth=depth, learning_rate=_RATE, device="cpu")
    ours.fit(X, y).save_model(folder / "rankline.json")
    shape = {"max_depth": depth, "num_leaves": 2**depth, "min_data_in_leaf": 1}
    settings = shape | {"learning_rate": _RATE, "verbose": -1}
    lightgbm.train(settings, lightgbm.Dataset(X, y), trees).save_model(folder / "lightgbm.txt")


def _microseconds(
    scorers: dict[str, Callable[[Any], Any]], queries: Sequence[Any], repeats: int
) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in scorers}
    for _ in range(1 + repeats):
        for name, score in scorers.items():
            began = time.thread_time()
            for query in queries:
                score(query)
            times[name].append(1e6 * (time.thread_time() - began) / len(queries))
    return {name: statistics.median(each[1:]) for name, each in times.items()}


def _calls(frames: list[pandas.DataFrame], folder: Path, repeats: int) -> list[dict[str, Any]]:
    ours = load(folder / "rankline.json", "cpu", threads=1)
    theirs = lightgbm.Booster(model_file=folder / "lightgbm.txt")
    scorers: dict[str, Any] = {
        "rankline_us": ours.predict,
        "lightgbm_us": partial(theirs.predict, num_threads=1),
    }
    leaves = {
        "rankline_leaves": int((ours.model.forest.nodes["feature"] < 0).sum()),
        "lightgbm_leaves": sum(tree["num_leaves"] for tree in theirs.dump_model()["tree_info"]),
    }
    inputs = {
        "NumPy": [np.ascontiguousarray(frame) for frame in frames],
        "pandas": frames,
        "Polars": [polars.from_pandas(frame) for frame in frames],
    }
    return [
        {"input": name, **leaves, **_microseconds(scorers, queries, repeats)}
        | {"correlation": np.corrcoef([score(queries[0]) for score in scorers.values()])[0, 1]}
        for name, queries in inputs.items()
    ]


def _first_score(library: str, width: int, folder: Path, **variables: str) -> dict[str, float]:
    code = f"import numpy; rows = numpy.zeros((100, {width})); {_FIRST_SCORES[library]}"
    root = str(Path(__file__).resolve().parents[2])
    path = os.pathsep.join(filter(None, [root, os.environ.get("PYTHONPATH")]))
    env = os.environ | variables | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
    used, began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    subprocess.run([sys.executable, "-c", code], cwd=folder, env=env, check=True)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
    return {"seconds": time.perf_counter() - began, "cpu_seconds": cpu}


def _starts(width: int, folder: Path) -> dict[str, dict[str, float]]:
    return {
        "LightGBM": _first_score("LightGBM", width, folder),
        "Rankline": _first_score("Rankline", width, folder),
        "Rankline, compiling": _first_score(
            "Rankline", width, folder, NUMBA_CACHE_DIR=str(folder / "empty")
        ),
    }


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", nargs="+", type=positive, default=[46, 136])
    parser.add_argument("--depths", nargs="+", type=positive, default=[6])
    parser.add_argument("--trees", type=positive, default=300)
    parser.add_argument("--rows", type=positive, default=100, help="of a query")
    parser.add_argument("--queries", type=positive, default=40)
    parser.add_argument("--training-rows", type=positive, default=10_000)
    parser.add_argument("--repeats", type=positive, default=5)
    parser.add_argument("--no-starts", action="store_true", help="do not time new processes")
    parser.add_argument("--output", type=Path, help="a JSON file")
    return parser


def main(arguments: list[str] | None = None) -> int:
    options, rng = _parser().parse_args(arguments), np.random.default_rng(0)
    calls: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for width in options.features:
            sizes = [options.training_rows, *[options.rows] * options.queries]
            X, *queries = (pandas.DataFrame(rng.normal(size=(size, width))) for size in sizes)
            X, *queries = (frame.add_prefix("x") for frame in (X, *queries))
            slopes = rng.normal(size=width) / np.arange(1, width + 1) ** 0.5
            y = X.to_numpy() @ slopes + rng.normal(size=len(X))
            for depth in options.depths:
                _train(X, y, options.trees, depth, folder)
                timed = _calls(queries, folder, options.repeats)
                calls += [{"features": width, "depth": depth, **each} for each in timed]
        starts = {} if options.no_starts else _starts(width, folder)
    setting = (
        f"LightGBM {lightgbm.__version__}; {options.trees} trees, {options.rows} rows a call, one "
        f"thread, median of {options.repeats} passes over {options.queries} queries"
    )
    if options.output:
        report = {"version": 1, "setting": setting, "calls": calls, "starts": starts}
        options.output.write_text(json.dumps(report, indent=1), encoding="utf-8")
    table = [["input", "features", "depth", "leaves", "theirs", "Rankline µs", "LightGBM µs", "x"]]
    for call in calls:
        keys = (
            "features",
            "depth",
            "rankline_leaves",
            "lightgbm_leaves",
            "rankline_us",
            "lightgbm_us",
        )
        speed_up = call["lightgbm_us"] / call["rankline_us"]
        table.append([call["input"], *(f"{call[key]:,.0f}" for key in keys), f"{speed_up:.1f}"])
    print(setting, aligned(table, 1), sep="\n")
    for library, start in starts.items():
        print(
            f"{library}: first score in {start['seconds']:.2f} s, {start['cpu_seconds']:.2f} of CPU"
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
