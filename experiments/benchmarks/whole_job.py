"""The whole job, from Parquet files to a tracked model, as whole processes beside XGBoost's.

job      new data with and without MLflow, one setting changed, and the cache's size
first    the first run on a machine, with every compiler's cache empty
lists    the job with features relative to the query, beside the plain job
sweep    32 jobs, beside a plain XGBoost loop over one matrix
formats  reading CSV and 1,000 small files, beside Polars alone
ranker   the command, beside a script that reads with Polars and calls Ranker.fit
tune     pipeline=tune with --trials trials, tracked
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import polars as pl

from experiments.benchmarks.cases import Case, positive
from experiments.benchmarks.workloads import WORKLOADS, Source
from stages.core.backend import open_backend
from stages.core.store import read_json

TREE = {"max_depth": 8, "learning_rate": 0.2}
GRID: dict[str, tuple[float, ...]] = {
    "max_depth": (5, 6, 7, 8),
    "learning_rate": (0.05, 0.1, 0.2, 0.4),
    "min_child_weight": (1, 10),
}
RELATIVE = {
    "With relative features": (),
    "  of every feature": ("relative.max_features=null",),
    "  and in two forms": ("relative.max_features=null", "relative.forms=[z,rank]"),
}
SPLITS = ("train", "valid", "test")
SMALL_FILES = 1000
_SCRIPTS = Path(__file__).with_name("scripts")
_UNTRACKED = "tracking.enabled=false"

Row = tuple[str, str, str]
"""A measure, its value, and how that stands to what it is measured against."""


class Bench:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder, self.home = options, folder, folder / "home"
        backend = open_backend(options.device)
        self.device, self.description = backend.name, backend.description
        source = Source(Case(options.workload, "plain").shape(options.rows), 0, backend)
        for split in SPLITS:
            if not (file := folder / f"{split}.parquet").exists():
                rows = getattr(source, split)()
                ids = np.repeat(np.arange(len(rows.query_sizes)), rows.query_sizes)
                columns = backend.to_host(backend.xp.ascontiguousarray(rows.features.T))
                features = {f"f{place}": column for place, column in enumerate(columns)}
                pl.DataFrame({"label": rows.labels, "qid": ids, **features}).write_parquet(file)
        backend.release_unused()

    def command(self, *words: str, keep_cache: bool = False, **environment: str) -> float:
        """Seconds for the command. `words` replace the usual ones of the same key."""
        usual = [
            *(f"data.{split}={self.folder / split}.parquet" for split in SPLITS),
            *(f"tree.{key}={value}" for key, value in TREE.items()),
            *("metrics=[ndcg@10]", "early_stopping_rounds=null", f"rounds={self.options.rounds}"),
            *(f"device={self.device}", f"home={self.home}", f"summary={self.folder}/summary.json"),
        ]
        given = {word.partition("=")[0]: word for word in (*usual, *words)}
        if not keep_cache:
            shutil.rmtree(self.home / "cache", ignore_errors=True)
        return _seconds(
            ["-m", "pipelines.run", "+experiment=ltr_ndcg", *given.values()], environment
        )

    def script(self, name: str, rounds: int, jobs: Sequence[Mapping[str, float]]) -> float:
        arguments = str(self.folder), self.device, str(rounds), json.dumps(jobs)
        return _seconds(["-P", str(_SCRIPTS / f"{name}_job.py"), *arguments])

    def median(self, measure: Callable[[], float]) -> float:
        return median(measure() for _ in range(self.options.repeats))

    def spent(self, *nodes: str) -> float:
        stages = read_json(self.folder / "summary.json")["stages"]
        return sum(stages[node]["seconds"] for node in nodes if node in stages)


def job(bench: Bench) -> Iterator[Row]:
    baseline = None
    if bench.options.xgboost:
        bench.script("xgboost", 1, [TREE])
        baseline = bench.script("xgboost", bench.options.rounds, [TREE])
        yield "XGBoost script", f"{baseline:.2f} s", ""
    for name, words in {"New data": (), "New data, untracked": (_UNTRACKED,)}.items():
        seconds = bench.median(lambda words=words: bench.command(*words))  # type: ignore[misc]
        yield name, f"{seconds:.2f} s", _faster(seconds, baseline)
        yield "  of which reading", f"{bench.spent(*SPLITS):.2f} s", ""
        yield "  of which boosting", f"{bench.spent('boost'):.2f} s", ""
    size = sum(file.stat().st_size for file in bench.home.glob("cache/*.entry"))
    weights = iter(range(2, 2 + bench.options.repeats))
    seconds = bench.median(
        lambda: bench.command(f"tree.min_child_weight={next(weights)}", keep_cache=True)
    )
    yield "One tree setting changed", f"{seconds:.2f} s", _faster(seconds, baseline)
    yield "Cache after the job", f"{size / 1e6:,.0f} MB", ""


def first(bench: Bench) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as empty:
        names = "XDG_CACHE_HOME", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH", "NUMBA_CACHE_DIR"
        caches = {name: f"{empty}/{name}" for name in names}
        cold, warm = (
            bench.command(f"home={empty}/home", "cache.enabled=false", keep_cache=True, **caches)
            for _ in range(2)
        )
    yield "First run on a machine", f"{cold:.2f} s", f"{cold - warm:.1f} s more than the second"


def lists(bench: Bench) -> Iterator[Row]:
    """The jobs take turns, since a host's speed drifts by more than they differ."""
    jobs = [(), *(("relative.enabled=true", *words) for words in RELATIVE.values())]
    turns = [[bench.command(*words) for words in jobs] for _ in range(bench.options.repeats)]
    plain, *others = np.median(turns, axis=0)
    yield "Without relative features", f"{plain:.2f} s", ""
    for name, seconds in zip(RELATIVE, others, strict=True):
        yield name, f"{seconds:.2f} s", f"{seconds - plain:+.2f} s"


def sweep(bench: Bench) -> Iterator[Row]:
    rounds, baseline = bench.options.sweep_rounds, None
    jobs = [dict(zip(GRID, values, strict=True)) for values in product(*GRID.values())]
    name = f"{len(jobs)} jobs of {rounds} rounds"
    if bench.options.xgboost:
        baseline = bench.script("xgboost", rounds, jobs)
        yield f"XGBoost loop, {name}", f"{baseline:.1f} s", ""

    def timed(grid: Mapping[str, Sequence[float]]) -> tuple[float, float]:
        earlier = set(bench.home.glob("*/summary.json"))
        words = (f"tree.{key}={','.join(map(str, values))}" for key, values in grid.items())
        seconds = bench.command(*words, f"rounds={rounds}", "summary=null", "-m")
        summaries = map(read_json, set(bench.home.glob("*/summary.json")) - earlier)
        return seconds, sum(summary["stages"]["boost"]["seconds"] for summary in summaries)

    seconds, boosting = timed(GRID)
    alone, its_boosting = timed({key: values[:1] for key, values in GRID.items()})
    further = (seconds - boosting - (alone - its_boosting)) / (len(jobs) - 1)
    yield f"Sweep, {name}", f"{seconds:.1f} s", _faster(seconds, baseline)
    yield "  of which boosting", f"{boosting:.1f} s", ""
    yield "  a further job, besides its boosting", f"{1000 * further:.0f} ms", ""


def formats(bench: Bench) -> Iterator[Row]:
    table, parts = pl.read_parquet(bench.folder / "train.parquet"), bench.folder / "parts"
    table.write_csv(bench.folder / "train.csv")
    parts.mkdir(exist_ok=True)
    for number, part in enumerate(table.iter_slices(-(-len(table) // SMALL_FILES))):
        part.write_parquet(parts / f"{number:04}.parquet")
    del table
    for name, path, read in (
        ("CSV", bench.folder / "train.csv", "read_csv({!r}, infer_schema_length=10_000)"),
        (f"{SMALL_FILES:,} small files", parts, "read_parquet({!r})"),
    ):
        # Both times include importing Polars, which the reading stage does when it first runs.
        call = f"polars.{read.format(str(path))}"
        timing = f"import time; t = time.time(); import polars; {call}; print(time.time() - t)"
        alone = float(subprocess.check_output([sys.executable, "-c", timing]))
        words = f"data.train={path}", "data.valid=null", "data.test=null", "rounds=1", _UNTRACKED
        bench.command(*words)
        ours = bench.spent("train")
        yield f"Reading {name}", f"{ours:.2f} s", f"{ours / alone:.1f} times Polars' {alone:.2f} s"


def ranker(bench: Bench) -> Iterator[Row]:
    bench.script("ranker", 1, [TREE])
    script = bench.median(lambda: bench.script("ranker", bench.options.rounds, [TREE]))
    seconds = bench.median(bench.command)
    yield "Polars and Ranker.fit", f"{script:.2f} s", ""
    yield "The command", f"{seconds:.2f} s", f"{seconds / script:.2f} times the script"


def tune(bench: Bench) -> Iterator[Row]:
    shutil.rmtree(bench.home / "searches", ignore_errors=True)
    seconds = bench.command("pipeline=tune", f"tune.trials={bench.options.trials}", "rounds=100")
    summary = read_json(bench.folder / "summary.json")
    tuning, trials = summary["tuning"], read_json(Path(summary["run_dir"], "trials.json"))["trials"]
    rounds = sum(len(trial["curve"]) for trial in trials)
    gain = tuning["against_start"]["difference"]
    yield f"A search of {len(trials)} trials", f"{seconds:.1f} s", f"NDCG@10 {gain:+.4f}"
    yield "  of which trials", f"{tuning['seconds']:.1f} s", f"{rounds:,} rounds"


def _faster(seconds: float, baseline: float | None) -> str:
    return f"{baseline / seconds:.1f} times as fast" if baseline else ""


def _seconds(arguments: list[str], environment: Mapping[str, str] = {}) -> float:
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *arguments],
        capture_output=True,
        text=True,
        env={**os.environ, **environment},
    )
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - began


PARTS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    part.__name__: part for part in (job, first, lists, sweep, formats, ranker, tune)
}


def main(arguments: Sequence[str] | None = None) -> None:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    ranking = [name for name, workload in WORKLOADS.items() if workload.ranks]
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=[*PARTS])
    parser.add_argument("--workload", choices=ranking, default="web30k")
    parser.add_argument("--rows", type=positive, help="training rows, instead of the workload's")
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--rounds", type=positive, default=500)
    parser.add_argument("--sweep-rounds", type=positive, default=100, help="of each job")
    parser.add_argument("--trials", type=positive, default=200, help="of the search")
    parser.add_argument("--repeats", type=positive, default=3, help="of which the median counts")
    parser.add_argument("--no-xgboost", dest="xgboost", action="store_false")
    parser.add_argument("--folder", type=Path, help="keeps the files for another call")
    options: Any = parser.parse_args(arguments)
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    with tempfile.TemporaryDirectory() as folder:
        (options.folder or Path(folder)).mkdir(exist_ok=True)
        bench = Bench(options, options.folder or Path(folder))
        # Compiles the kernels and creates MLflow's database, which only a first use pays for.
        bench.command("rounds=1")
        print(f"{bench.description}\n\n| Measure | Result | |\n|---|---|---|")
        for part in options.parts:
            for row in PARTS[part](bench):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
