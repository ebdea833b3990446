"""What the workflow around training costs.

rerun     a fully cached command, beside a bare script that opens and closes an MLflow run
overhead  the boosting loop with and without checkpoints and logging
sweep     32 jobs through the command, from files and an empty cache
xgboost   the same 32 jobs as a plain loop over one QuantileDMatrix; needs neither Hydra nor MLflow
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from experiments.benchmarks.cases import MAX_BIN, Case, Scenario, positive
from experiments.benchmarks.trainers import Setup
from experiments.benchmarks.workloads import WORKLOADS, Source
from pipelines.store import read_json
from stages.backend import open_backend

GRID: dict[str, tuple[float, ...]] = {
    "tree.max_depth": (5, 6, 7, 8),
    "tree.learning_rate": (0.05, 0.1, 0.2, 0.4),
    "tree.min_child_weight": (1, 10),
}
_COMMAND = (sys.executable, "-m", "pipelines.run")
_BARE_MLFLOW = """
import sys, mlflow
mlflow.set_tracking_uri(sys.argv[1])
with mlflow.start_run():
    pass
"""
_LOOP_VARIANTS = {
    "neither": ["cache.enabled=false", "tracking.enabled=false"],
    "checkpoints": ["tracking.enabled=false"],
    "checkpoints and MLflow": [],
}


@dataclass
class Bench:
    options: argparse.Namespace
    folder: Path

    @cached_property
    def setup(self) -> Setup:
        ranks = WORKLOADS[self.options.workload].ranks
        return Setup(open_backend(self.options.device), None, ranks, Scenario())

    @cached_property
    def files(self) -> dict[str, Path]:
        backend, files = self.setup.backend, {}
        source = Source(Case(self.options.workload, "plain").shape(self.options.rows), 0, backend)
        for name, split in {"train": source.train(), "valid": source.valid()}.items():
            arrays: dict[str, Any] = {"X": backend.to_host(split.features), "y": split.labels}
            if split.query_sizes is not None:
                arrays["group"] = split.query_sizes
            files[name] = self.folder / f"{name}.npz"
            np.savez(files[name], **arrays)
        return files

    def overrides(self, home: str, rounds: int) -> list[str]:
        setup = self.setup
        sections = {"data": self.files, "objective": setup.pairs, "tree": setup.tree}
        return [
            *(f"{s}.{key}={value}" for s, keys in sections.items() for key, value in keys.items()),
            f"objective.name={setup.objective}",
            f"metrics=[{setup.metric}]",
            f"cuts.max_bin={MAX_BIN}",
            f"rounds={rounds}",
            f"device={setup.backend.name}",
            f"home={self.folder / home}",
        ]


def rerun(bench: Bench) -> Iterator[str]:
    home = bench.folder / "rerun"
    main_job = [*_COMMAND, "+experiment=ltr_ndcg", f"device={bench.options.device}", f"home={home}"]
    commands = {
        "cached, with MLflow": main_job,
        "bare MLflow script": [sys.executable, "-c", _BARE_MLFLOW, f"sqlite:///{home}/mlflow.db"],
        "cached, tracking off": [*main_job, "tracking.enabled=false"],
    }
    _seconds(main_job)
    times = [list(map(_seconds, commands.values())) for _ in range(bench.options.repeats)]
    for name, seconds in zip(commands, zip(*times, strict=True), strict=True):
        yield f"{name}: {median(seconds):.2f} s"


def overhead(bench: Bench) -> Iterator[str]:
    from pipelines.cache.folder import Cache
    from pipelines.config import compose
    from pipelines.job import run_pipeline

    def measure(variant: list[str], rounds: int) -> tuple[float, float]:
        config = compose([*bench.overrides("overhead", rounds), *variant])
        for path, _ in Cache(Path(config["home"])).entries("boost"):
            path.unlink()
        began = time.perf_counter()
        loop = run_pipeline(config)["stages"]["boost"]["seconds"]
        rest = time.perf_counter() - began - loop
        print(f"{rounds} rounds {variant}: {loop:.3f} s, and {rest:.1f} s more", file=sys.stderr)
        return loop, rest

    measure([], 2)
    rounds, variants = bench.options.rounds, _LOOP_VARIANTS.values()
    times = [
        [measure(variant, rounds) for variant in variants] for _ in range(bench.options.repeats)
    ]
    medians = np.median(times, axis=0)
    for name, (loop, rest) in zip(_LOOP_VARIANTS, medians, strict=True):
        slower = loop / medians[0, 0] - 1
        yield f"{rounds} rounds with {name}: {loop:.3f} s ({slower:+.1%}); other steps {rest:.2f} s"


def sweep(bench: Bench) -> Iterator[str]:
    rounds = bench.options.sweep_rounds
    # Compiles the kernels and creates MLflow's database, which only a first use pays for.
    _seconds([*_COMMAND, *bench.overrides("sweep", 1)])
    _seconds([sys.executable, "-m", "pipelines.cache", "prune", f"--home={bench.folder}/sweep"])
    earlier = os.listdir(bench.folder / "sweep")
    fixed = [word for word in bench.overrides("sweep", rounds) if word.split("=")[0] not in GRID]
    swept = [f"{key}={','.join(map(str, values))}" for key, values in GRID.items()]
    seconds = _seconds([*_COMMAND, "-m", *fixed, *swept])
    yield f"{len(_jobs())} jobs of {rounds} rounds, each logged to MLflow: {seconds:.1f} s"
    summaries = map(read_json, bench.folder.glob("sweep/*/summary.json"))
    stages = [summary["stages"] for summary in summaries if summary["run_id"] not in earlier]
    for name, nodes in {"reading the files": ("train", "valid"), "boosting": ("boost",)}.items():
        spent = sum(job[node]["seconds"] for job in stages for node in nodes)
        yield f"of which {name}: {spent:.1f} s"


def xgboost(bench: Bench) -> Iterator[str]:
    from experiments.benchmarks.trainers.xgboost import XgboostTrainer
    from experiments.benchmarks.workloads import Split

    def read(path: Path) -> Split:
        with np.load(path) as arrays:
            features = bench.setup.backend.to_device(arrays["X"])
            return Split(features, arrays["y"], arrays.get("group"))

    files, rounds, trainer = bench.files, bench.options.sweep_rounds, XgboostTrainer(bench.setup)
    began = time.perf_counter()
    built = trainer.build(read(files["train"]), read(files["valid"]))
    for job in _jobs():
        XgboostTrainer(_JobSetup(**vars(bench.setup), changes=job)).train(built, rounds)
    seconds = time.perf_counter() - began
    yield f"{len(_jobs())} jobs of {rounds} rounds, XGBoost {trainer.version}: {seconds:.1f} s"


@dataclass(frozen=True)
class _JobSetup(Setup):
    changes: dict[str, float]

    @property
    def tree(self) -> dict[str, Any]:
        return super().tree | self.changes


def _jobs() -> list[dict[str, float]]:
    names = [key.removeprefix("tree.") for key in GRID]
    return [dict(zip(names, values, strict=True)) for values in product(*GRID.values())]


def _seconds(command: list[str]) -> float:
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - began


PARTS: dict[str, Callable[[Bench], Iterator[str]]] = {
    part.__name__: part for part in (rerun, overhead, sweep, xgboost)
}


def main(arguments: Sequence[str] | None = None) -> None:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--workload", choices=WORKLOADS, default="web30k")
    parser.add_argument("--rows", type=positive, help="training rows, instead of the workload's")
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--rounds", type=positive, default=1000, help="of overhead")
    parser.add_argument("--sweep-rounds", type=positive, default=100, help="of each job")
    parser.add_argument("--repeats", type=positive, default=3, help="of rerun and overhead")
    options = parser.parse_args(arguments)
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options, Path(folder))
        print(bench.setup.backend.description)
        for part in options.parts:
            for line in PARTS[part](bench):
                print(f"{part}: {line}", flush=True)


if __name__ == "__main__":
    main()
