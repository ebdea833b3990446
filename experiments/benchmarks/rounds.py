"""Times a boosting round on real tables, beside the installed peers.

A round's time is a whole training call, from binned rows, divided by its rounds. The trainers take
turns, so that a busy spell falls on all of them, and the quickest call of each is shown.
"""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path

from experiments.benchmarks.cases import NDCG_CUTOFF, Scenario, positive
from experiments.benchmarks.profile import profile_round
from experiments.benchmarks.quality import ndcg
from experiments.benchmarks.real_tables import TABLES, add_table_options, read_split, tables_in
from experiments.benchmarks.stopwatch import Stopwatch
from experiments.benchmarks.table import aligned
from experiments.benchmarks.trainers import TRAINERS, installed_trainers, open_trainer
from experiments.benchmarks.trainers.base import Setup
from experiments.benchmarks.workloads import Split
from stages.core.backend import open_backend
from stages.core.errors import UserError

_SCENARIO = Scenario(max_depth=6)
_WARM_UP_ROUNDS = 3
# Idle threads spin for a while, which must not cost the next trainer its cores.
_REST_SECONDS = 0.05


@dataclass(frozen=True)
class Result:
    round_ms: float
    ndcg: float


def measure(
    names: list[str], setup: Setup, train: Split, test: Split, options: argparse.Namespace
) -> dict[str, Result]:
    backend, clock = setup.backend, time.process_time if options.cpu_time else time.perf_counter
    trainers = {name: open_trainer(name, setup) for name in names}
    built = {name: trainer.build(train, None) for name, trainer in trainers.items()}
    models = {name: trainers[name].train(built[name], _WARM_UP_ROUNDS) for name in names}
    seconds = dict.fromkeys(names, float("inf"))
    for name in names * options.repeats:
        del models[name]
        time.sleep(_REST_SECONDS)
        began = clock()
        models[name] = trainers[name].train(built[name], options.rounds)
        backend.synchronize()
        seconds[name] = min(seconds[name], clock() - began)
    assert test.query_sizes is not None
    results = {}
    for name, trainer in trainers.items():
        scores = backend.to_host(trainer.score(models[name], trainer.scoring_input(test)))
        quality = ndcg(scores.ravel(), test.labels, test.query_sizes, NDCG_CUTOFF)
        results[name] = Result(1000 * seconds[name] / options.rounds, quality)
    return results


def report(setup: Setup, paths: dict[str, Path], options: argparse.Namespace) -> str:
    backend = setup.backend
    names = [name for name in installed_trainers(backend.name) if name in options.trainers]
    lines = [["table", "rows x features", *names, "x the faster peer", "test NDCG@10 of each"]]
    profiles = []
    for table, path in paths.items():
        train, test = (read_split(path, split, backend) for split in ("train", "test"))
        results = measure(names, setup, train, test, options)
        peers = [result.round_ms for name, result in results.items() if name != "rankline"]
        ours = results.get("rankline")
        lines.append(
            [
                table,
                "{:,} x {}".format(*train.features.shape),
                *(f"{result.round_ms:.3f}" for result in results.values()),
                f"{min(peers) / ours.round_ms:.2f}" if peers and ours else "-",
                " / ".join(f"{result.ndcg:.4f}" for result in results.values()),
            ]
        )
        if options.profile:
            profile = profile_round(setup, train, None, Stopwatch(backend), lists_each=True)
            profiles.append(f"{table} on {backend.description}\n{profile}")
    versions = ", ".join(f"{name} {open_trainer(name, setup).version}" for name in names)
    unit = "Milliseconds of CPU" if options.cpu_time else "Milliseconds"
    heading = (
        f"{backend.description}; {versions}\n{unit} a round at depth {_SCENARIO.max_depth}: "
        f"the best of {options.repeats} calls of {options.rounds} rounds"
    )
    return "\n\n".join([f"{heading}\n{aligned(lines, text_columns=1)}", *profiles])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_table_options(parser, default=TABLES)
    parser.add_argument("--devices", nargs="+", choices=["cpu", "cuda"], default=["cpu"])
    parser.add_argument("--threads", nargs="+", type=positive, help="default: every core")
    parser.add_argument("--trainers", nargs="+", choices=TRAINERS, default=TRAINERS)
    parser.add_argument("--rounds", type=positive, default=100)
    parser.add_argument("--repeats", type=positive, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="for one thread of a busy machine")
    parser.add_argument("--profile", action="store_true", help="also time Rankline's kernels")
    options = parser.parse_args(arguments)
    paths = tables_in(parser, options)
    try:
        setups = [
            Setup(open_backend(device, threads), threads, True, _SCENARIO)
            for device in options.devices
            for threads in (options.threads if device == "cpu" and options.threads else [None])
        ]
    except UserError as error:
        parser.error(str(error))
    for setup in setups:
        print(report(setup, paths, options), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
