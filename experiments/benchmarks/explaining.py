"""Times TreeSHAP beside XGBoost's `pred_contribs`, on the same trees and rows.

Rankline trains the trees and exports them. Each time is a whole call, from the model and rows on
the device to contributions on the host, and is the median of the repeats.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xgboost

from experiments.benchmarks.cases import positive
from experiments.benchmarks.table import aligned
from experiments.benchmarks.workloads import WORKLOADS, Source
from stages.core.backend import Backend, open_backend
from stages.core.types import Model
from stages.growth import TreeParams
from stages.ingest import from_arrays
from stages.model.explain import contributions
from stages.model.predict import predict
from stages.model.xgboost import to_xgboost
from stages.training import Settings, train

_WARM_UP_ROWS = 64
_COLUMNS = {
    "depth": ("depth", "d"),
    "leaves": ("leaves", ",d"),
    "rankline_ms": ("Rankline ms", ".1f"),
    "xgboost_ms": ("XGBoost ms", ".1f"),
    "speed_up": ("x", ".1f"),
    "difference": ("most apart", ".1e"),
    "rankline_sum_error": ("Rankline sum error", ".1e"),
    "xgboost_sum_error": ("XGBoost sum error", ".1e"),
}


def compare(model: Model, rows: Any, backend: Backend, repeats: int) -> dict[str, float]:
    """A sum error is the furthest that a row's contributions add up to from its margin."""
    booster = xgboost.Booster(model_file=bytearray(json.dumps(to_xgboost(model)).encode()))
    booster.set_param({"device": backend.name, "nthread": getattr(backend, "threads", 0)})

    def ours(rows: Any) -> Callable[[], np.ndarray]:
        data = from_arrays(rows, backend=backend)
        return lambda: backend.to_host(contributions(model, data, backend))[:, 0]

    def theirs(rows: Any) -> Callable[[], np.ndarray]:
        matrix = xgboost.DMatrix(rows, feature_names=booster.feature_names)
        return lambda: booster.predict(matrix, pred_contribs=True)

    scores = predict(model, from_arrays(rows, backend=backend), backend)
    margins, result, values = backend.to_host(scores.margins)[0], {}, {}
    for name, prepare in ("rankline", ours), ("xgboost", theirs):
        prepare(rows[:_WARM_UP_ROWS])()
        explain, times = prepare(rows), []
        for _ in range(repeats):
            backend.synchronize()
            began = time.perf_counter()
            values[name] = explain()
            times.append(1000 * (time.perf_counter() - began))
        result[f"{name}_ms"] = statistics.median(times)
        result[f"{name}_sum_error"] = float(abs(values[name].sum(1, float) - margins).max())
    result["speed_up"] = result["xgboost_ms"] / result["rankline_ms"]
    result["difference"] = float(abs(values["rankline"] - values["xgboost"]).max())
    return result


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument("--threads", type=positive)
    parser.add_argument("--depths", nargs="+", type=positive, default=[6, 8, 10])
    parser.add_argument("--rounds", type=positive, default=200)
    parser.add_argument("--rows", type=positive, help="to explain; GPU 50,000, CPU 1,000")
    parser.add_argument("--training-rows", type=positive, default=300_000)
    parser.add_argument("--repeats", type=positive, default=3)
    parser.add_argument("--output", type=Path, help="a JSON file")
    return parser


def main(arguments: list[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    backend = open_backend(options.device, options.threads)
    if backend.name == "cuda" and not xgboost.build_info()["USE_CUDA"]:
        parser.error("This XGBoost has no CUDA support. Install xgboost, not xgboost-cpu.")
    rows = options.rows or (50_000 if backend.name == "cuda" else 1_000)
    workload = replace(WORKLOADS["web30k"], rows=options.training_rows, held_out_rows=rows)
    source = Source(workload, 0, backend)
    split, held_out = source.train(), source.test().features
    data = from_arrays(split.features, split.labels, backend=backend, group=split.query_sizes)
    results = []
    for depth in options.depths:
        settings = Settings(options.rounds, tree=TreeParams(max_depth=depth, learning_rate=0.1))
        model = train(data, settings, backend).model
        shape = {"depth": depth, "leaves": int((model.forest.nodes["feature"] < 0).sum())}
        results.append(shape | compare(model, held_out, backend, options.repeats))
    setting = (
        f"{backend.description}; XGBoost {xgboost.__version__}; {options.rounds} trees, "
        f"{rows:,} rows of {workload.features} features, median of {options.repeats}"
    )
    if options.output:
        report = {"version": 1, "setting": setting, "results": results}
        options.output.write_text(json.dumps(report, indent=1), encoding="utf-8")
    table = [[format(r[key], style) for key, (_, style) in _COLUMNS.items()] for r in results]
    print(setting, aligned([[title for title, _ in _COLUMNS.values()], *table], 0), sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
