"""What a round costs under each ranking objective and kind of tree, beside plain rank:ndcg."""

import argparse
import statistics
import time
from dataclasses import replace
from typing import Any

from experiments.benchmarks.cases import positive
from experiments.benchmarks.workloads import WORKLOADS, Source
from stages.core.backend import open_backend
from stages.cuts import CutParams
from stages.growth import TreeParams
from stages.ingest import from_arrays
from stages.objective import ObjectiveParams
from stages.training import Settings, prepare, train

VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    **{
        f"rank:{name}": (f"rank:{name}", {})
        for name in ("ndcg", "yetirank", "query_rmse", "xendcg")
    },
    "extra_trees": ("rank:ndcg", {"extra_trees": True}),
    "symmetric": ("rank:ndcg", {"grow_policy": "symmetric"}),
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", choices=["small", "web30k", "yahoo"], default="web30k")
    parser.add_argument("--rows", type=positive, help="training rows, instead of the workload's")
    parser.add_argument("--rounds", type=positive, default=200)
    parser.add_argument("--repeats", type=positive, default=3)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    options = parser.parse_args(arguments)
    backend, workload = open_backend(options.device), WORKLOADS[options.workload]
    split = Source(workload.with_rows(options.rows or workload.rows), 0, backend).train()
    data = from_arrays(split.features, split.labels, group=split.query_sizes, backend=backend)
    pages = prepare(data, CutParams(), backend)

    def seconds(settings: Settings) -> float:
        began = time.perf_counter()
        train(data, settings, backend, pages=pages)
        return time.perf_counter() - began

    print(f"{backend.description}; {options.rounds} rounds, median of {options.repeats}")
    costs = {}
    for name, (objective, tree) in VARIANTS.items():
        shape = TreeParams(learning_rate=0.2, max_depth=8, **tree)
        settings = Settings(options.rounds, objective=ObjectiveParams(objective), tree=shape)
        seconds(replace(settings, rounds=1))  # compiles the kernels
        median = statistics.median(seconds(settings) for _ in range(options.repeats))
        costs[name] = 1000 * median / options.rounds
        print(
            f"{name:<16}{costs[name]:9.2f} ms a round{costs[name] / costs['rank:ndcg']:7.2f} times"
        )


if __name__ == "__main__":
    main()
