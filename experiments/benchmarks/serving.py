"""Times scoring a query of a real table, beside XGBoost and lignum, and a scoring process's start.

A forest with `ltr_best`'s settings is exported, so that all score the same trees. The peers get
their quickest input, a float64 array. A time is the thread's CPU time for a call, in the best of
several passes over different test rows, the libraries taking turns. lignum is `pylignum` on PyPI,
and is left out if it is not installed.
"""

import argparse
import importlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs
import xgboost

from experiments.benchmarks.cases import positive
from experiments.benchmarks.real_tables import add_table_options, features_of, read_rows, tables_in
from experiments.benchmarks.table import aligned
from rankline import Ranker, load

_SETTINGS: dict[str, Any] = {
    "objective": "rank:yetirank",
    "extra_trees": True,
    "learning_rate": 0.1,
    "reg_lambda": 300,
    "colsample_bynode": 0.3,
}
_FIRST_SCORES = {
    "Rankline": "import rankline; rankline.load('rankline.json', 'cpu', 1).predict(rows)",
    "XGBoost": "import xgboost; booster = xgboost.Booster(model_file='xgboost.json'); "
    "booster.inplace_predict(rows, validate_features=False)",
}
_OURS = ("NumPy", "pandas", "Polars")
_ROWS_A_PASS, _MOST_QUERIES = 3000, 100
_Scorers = dict[str, tuple[Callable[[Any], Any], Sequence[Any]]]


def _train(X: pl.DataFrame, rows: pl.DataFrame, options: argparse.Namespace, folder: Path) -> None:
    ranker = Ranker(n_estimators=options.trees, max_depth=options.depth, device="cpu", **_SETTINGS)
    ranker.fit(X, rows["label"], qid=rows["query_id"]).save_model(folder / "rankline.json")
    load(folder / "rankline.json", "cpu").export(folder / "xgboost.json")


def _scorers(X: pl.DataFrame, sizes: list[int], folder: Path) -> dict[int, _Scorers]:
    """For each size of query, each way to score and its queries."""
    ours = load(folder / "rankline.json", "cpu", threads=1)
    booster = xgboost.Booster({"nthread": 1}, model_file=folder / "xgboost.json")
    peers = {"XGBoost": partial(booster.inplace_predict, validate_features=False)}
    if find_spec("lignum"):
        lignum = importlib.import_module("lignum").load(str(folder / "xgboost.json"))
        peers["lignum"] = partial(lignum.predict, n_jobs=1)
    codes = X.with_columns(
        pl.nth(feature).replace_strict(texts, range(len(texts)), default=None)
        for feature, texts in ours.model.schema.categories.items()
    )
    by_size = {}
    for size in sizes:
        count = max(1, min(_MOST_QUERIES, _ROWS_A_PASS // size))
        places = np.arange(count * size).reshape(count, size) % len(X)
        arrays = [codes[own].cast(pl.Float64).to_numpy(order="c") for own in places]
        frames = [X[own] for own in places]
        inputs: list[list[Any]] = [arrays, [frame.to_pandas() for frame in frames], frames]
        scorers: _Scorers = {n: (ours.predict, i) for n, i in zip(_OURS, inputs, strict=True)}
        by_size[size] = scorers | {name: (score, arrays) for name, score in peers.items()}
    return by_size


def _score_all(score: Callable[[Any], Any], queries: Sequence[Any]) -> list[Any]:
    return [score(query) for query in queries]


def _measure(scorers: _Scorers, options: argparse.Namespace) -> dict[str, Any]:
    scores = np.array([np.concatenate(_score_all(*each)) for each in scorers.values()], np.float32)
    times = dict.fromkeys(scorers, float("inf"))
    for name, (score, queries) in [*scorers.items()] * options.repeats:
        began = time.thread_time()
        _score_all(score, queries)
        times[name] = min(times[name], 1e6 * (time.thread_time() - began) / len(queries))
    alone, together = (_rate(*scorers["NumPy"], n, options.repeats) for n in (1, options.callers))
    gap = float(np.ptp(scores, axis=0).max())
    return {"microseconds": times, "callers_gain": together / alone, "largest_difference": gap}


def _rate(score: Callable[[Any], Any], queries: Sequence[Any], callers: int, repeats: int) -> float:
    """Calls a second, by the clock, of threads that share the model."""
    with ThreadPoolExecutor(callers) as pool:
        began = time.perf_counter()
        list(pool.map(partial(_score_all, score), [[*queries] * repeats] * callers))
        return callers * repeats * len(queries) / (time.perf_counter() - began)


def _first_score(library: str, width: int, folder: Path, **variables: str) -> float:
    """Seconds of CPU."""
    code = f"import numpy; rows = numpy.zeros((100, {width})); {_FIRST_SCORES[library]}"
    root = str(Path(__file__).resolve().parents[2])
    path = os.pathsep.join(filter(None, [root, os.environ.get("PYTHONPATH")]))
    env = os.environ | variables | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-c", code], cwd=folder, env=env, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def _starts(width: int, folder: Path) -> dict[str, float]:
    starts = {library: _first_score(library, width, folder) for library in _FIRST_SCORES}
    cold = _first_score("Rankline", width, folder, NUMBA_CACHE_DIR=str(folder / "empty"))
    return starts | {"Rankline, compiling": cold}


def _table(calls: list[dict[str, Any]], callers: int) -> str:
    names = list(calls[0]["microseconds"])
    lines = [["table", "features", "rows", *names, "x the faster peer", f"{callers} callers"]]
    lines[0].append("largest difference")
    for call in calls:
        times = call["microseconds"]
        peer = min(spent for name, spent in times.items() if name not in _OURS)
        lines.append(
            [
                *(call["table"], call["features"], f"{call['rows']:,}"),
                *(f"{spent:,.1f}" for spent in times.values()),
                *(f"{peer / times['NumPy']:.2f}", f"{call['callers_gain']:.1f}"),
                f"{call['largest_difference']:.1g}",
            ]
        )
    return aligned(lines, text_columns=2)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add_table_options(parser, default=["hk_racing"])
    parser.add_argument("--trees", type=positive, default=1000)
    parser.add_argument("--depth", type=positive, default=6)
    parser.add_argument("--rows", nargs="+", type=positive, default=[1, 10, 100, 1000])
    parser.add_argument("--callers", type=positive, default=2, help="threads that share a model")
    parser.add_argument("--repeats", type=positive, default=5)
    parser.add_argument("--no-starts", action="store_true", help="do not time new processes")
    parser.add_argument("--output", type=Path, help="a JSON file")
    return parser


def main(arguments: list[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    calls: list[dict[str, Any]] = []
    starts: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
        folder = Path(name)
        for table, path in tables_in(parser, options).items():
            train, test = read_rows(path, "train"), read_rows(path, "test")
            numeric = features_of(train).select(cs.numeric()).columns
            every = features_of(train).select(cs.numeric() | cs.string()).columns
            for columns in [numeric] if every == numeric else [numeric, every]:
                _train(train[columns], train, options, folder)
                case = {"table": table, "features": "numbers" if columns is numeric else "all"}
                for size, scorers in _scorers(test[columns], options.rows, folder).items():
                    calls.append(case | {"rows": size} | _measure(scorers, options))
                if not (options.no_starts or starts):
                    starts = _starts(len(columns), folder)
    setting = (
        f"Microseconds to score with {options.trees:,} trees of depth {options.depth} on one "
        f"thread: the best of {options.repeats} passes; XGBoost {xgboost.__version__}"
    )
    if options.output:
        report = {"version": 2, "setting": setting, "calls": calls, "starts": starts}
        options.output.write_text(json.dumps(report, indent=1), encoding="utf-8")
    print(setting, _table(calls, options.callers), sep="\n")
    for library, seconds in starts.items():
        print(f"{library}: first score after {seconds:.2f} s of CPU")
    return 0


if __name__ == "__main__":
    sys.exit(main())
