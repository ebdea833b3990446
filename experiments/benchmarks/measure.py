"""Measures one trainer on a list of cases, in a process that `training` starts and watches.

It reads its job as JSON from standard input, and writes a line of JSON for each case.
"""

import json
import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from experiments.benchmarks.cases import NDCG_CUTOFF, QUANTILE, Case
from experiments.benchmarks.memory import PeakMemory
from experiments.benchmarks.quality import auc, ndcg
from experiments.benchmarks.trainers import open_trainer
from experiments.benchmarks.trainers.base import Setup
from experiments.benchmarks.workloads import Source, Split, Workload
from stages.core.backend import Backend, open_backend

_WARM_UP_ROUNDS = 5


@dataclass(frozen=True)
class Method:
    device: str
    threads: int | None
    rows: int | None
    rounds: int
    repeats: int
    scoring: bool
    building: bool = True


def measure(name: str, case: Case, method: Method, backend: Backend) -> dict[str, Any]:
    """Every time is in milliseconds, and is the median of the repeats."""
    workload, scenario = case.shape(method.rows), case.settings
    source, train, test = _data(workload, case.seed, backend)
    valid = source.valid() if scenario.validates else None
    setup = Setup.of(workload, scenario, backend, method.threads)
    # A round of many classes is long, so there are fewer.
    rounds = math.ceil(method.rounds / math.sqrt(workload.outputs))
    trainer = open_trainer(name, setup)

    def timed(work: Callable[[], Any]) -> tuple[Any, list[float]]:
        times = []
        for _ in range(method.repeats):
            value = None  # frees the last one outside the timing
            backend.synchronize()
            began = time.perf_counter()
            value = work()
            backend.synchronize()
            times.append(1000 * (time.perf_counter() - began))
        return value, times

    # The untimed first run also compiles and loads the kernels.
    with PeakMemory(backend) as peak:
        built = trainer.build(train, valid)
        trainer.train(built, _WARM_UP_ROUNDS if workload.outputs == 1 else 1)
    model, times = timed(lambda: trainer.train(built, rounds))
    rows = trainer.scoring_input(test)
    scores = backend.to_host(trainer.score(model, rows)).reshape(workload.outputs, len(test.labels))
    leaves = trainer.leaves(model)
    if len(leaves) != rounds * workload.outputs or not np.isfinite(scores).all():
        raise SystemExit(f"{name} gave {len(leaves)} trees, or scores that are not finite.")
    result = {
        "version": trainer.version,
        "hardware": backend.description,
        "rows": workload.rows,
        "round_ms": statistics.median(times) / rounds,
        "each_training_ms": times,
        "peak_mb": peak.megabytes,
        "leaves": statistics.mean(leaves),
        "quality": _quality(scores, test, workload),
    }
    if method.scoring and case.scenario == "plain":
        result["scoring_ms"] = statistics.median(timed(lambda: trainer.score(model, rows))[1])
    if method.building and case.scenario in ("plain", "rows10x"):
        result["build_ms"] = statistics.median(timed(lambda: trainer.build(train, None))[1])
    return result


def _quality(scores: np.ndarray, test: Split, workload: Workload) -> float:
    """NDCG, AUC, the accuracy over many classes, or the pinball loss."""
    if test.query_sizes is not None:
        return ndcg(scores[0], test.labels, test.query_sizes, NDCG_CUTOFF)
    if workload.classes > 2:
        return float(np.mean(scores.argmax(axis=0) == test.labels))
    errors = test.labels - scores[0]
    pinball = np.maximum(QUANTILE * errors, (QUANTILE - 1) * errors)
    return auc(scores[0], test.labels) if workload.classes else float(pinball.mean())


@lru_cache(maxsize=1)
def _data(workload: Workload, seed: int, backend: Backend) -> tuple[Source, Split, Split]:
    source = Source(workload, seed, backend)
    return source, source.train(), source.test()


def main() -> None:
    job = json.load(sys.stdin)
    # Libraries print too, so only results keep the real standard output.
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as results:
        os.dup2(2, 1)
        method = Method(**job["method"])
        backend = open_backend(method.device, method.threads)
        for case in job["cases"]:
            result = measure(job["trainer"], Case(**case), method, backend)
            print(json.dumps(result), file=results, flush=True)


if __name__ == "__main__":
    main()
