"""Measures one trainer on a list of cases, in a process that `training` starts and watches.

It reads its job as JSON from standard input, and writes a line of JSON for each case.
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from experiments.benchmarks.cases import NDCG_CUTOFF, SCENARIOS, Case
from experiments.benchmarks.memory import PeakMemory
from experiments.benchmarks.quality import auc, ndcg
from experiments.benchmarks.trainers import open_trainer
from experiments.benchmarks.trainers.base import Setup
from experiments.benchmarks.workloads import Source, Split, Workload
from stages.backend import Backend, open_backend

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
    workload, scenario = case.shape(method.rows), SCENARIOS[case.scenario]
    source, train, test = _data(workload, case.seed, backend)
    valid = source.valid() if scenario.validates else None
    setup = Setup(backend, method.threads, workload.ranks, scenario)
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
        trainer.train(built, _WARM_UP_ROUNDS)
    model, times = timed(lambda: trainer.train(built, method.rounds))
    rows = trainer.scoring_input(test)
    scores = backend.to_host(trainer.score(model, rows)).reshape(len(test.labels))
    leaves = trainer.leaves(model)
    if len(leaves) != method.rounds or not np.isfinite(scores).all():
        raise SystemExit(f"{name} gave {len(leaves)} trees, or scores that are not finite.")
    result = {
        "version": trainer.version,
        "hardware": backend.description,
        "rows": workload.rows,
        "round_ms": statistics.median(times) / method.rounds,
        "each_training_ms": times,
        "peak_mb": peak.megabytes,
        "leaves": statistics.mean(leaves),
        "quality": auc(scores, test.labels)
        if test.query_sizes is None
        else ndcg(scores, test.labels, test.query_sizes, NDCG_CUTOFF),
    }
    if method.scoring and case.scenario == "plain":
        result["scoring_ms"] = statistics.median(timed(lambda: trainer.score(model, rows))[1])
    if method.building and case.scenario in ("plain", "rows10x"):
        result["build_ms"] = statistics.median(timed(lambda: trainer.build(train, None))[1])
    return result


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
