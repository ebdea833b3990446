"""Prints the tables of docs/quality.md.

Every result is kept under --keep, and a later command computes only what is missing. The tables
show each trainer that has results there for all the sets, wherever they were computed. Remove a
trainer's folder after changing it.
"""

import argparse
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import yaml

from experiments.benchmarks.cases import positive
from experiments.benchmarks.ranking import sets
from experiments.benchmarks.ranking.ours import PRESETS, experiment
from experiments.benchmarks.ranking.peers import PEERS, xgboost_ndcg
from experiments.benchmarks.ranking.report import Results, report
from experiments.benchmarks.ranking.results import Kept
from stages.core.errors import UserError


class Benchmark:
    def __init__(self, options: argparse.Namespace) -> None:
        self._folder, self._seeds, is_cv = options.folder, options.seeds, options.cv
        self._sets = options.sets or [*sets.LARGE, *(sets.SMALL if is_cv else ())]
        self._keep = options.keep / ("cv" if is_cv else "test")
        self._deal = sets.cross_validation if is_cv else sets.own_splits
        self._parts = sets.FOLDS if is_cv else 1
        if not is_cv and (small := [name for name in self._sets if name in sets.SMALL]):
            raise UserError(f"{', '.join(small)} can only be cross-validated. Add --cv.")

    def presets(self, chosen: Iterable[str], device: str, changes: list[str]) -> str:
        """Presets with `changes` are kept under names of their own, and shown beside the plain."""
        pairs = (change.partition("=") for change in changes)
        settings = {key: yaml.safe_load(value) for key, _, value in pairs} | {"device": device}
        labels = {name: " ".join([name, *changes]) for name in PRESETS}
        trainers = PEERS | {name: partial(experiment, name, settings) for name in PRESETS}
        for name, fold in self._folds():
            for trainer in chosen:
                self._kept(labels.get(trainer, trainer), name).compute(trainers[trainer], fold)
        ours = self._results([*PRESETS, *labels.values()])
        return report(self._sets, ours, self._results(PEERS))

    def tuners(self, trials: int) -> str:
        """On each fold, XGBoost's search gets the CPU time of the tuner's whole run."""
        ours, theirs = f"tuner_{trials}", f"xgboost_as_long_as_{trials}"
        tuner = partial(experiment, "ltr_ndcg", {"pipeline": "tune", "tune.trials": trials})
        spent: dict[str, list[float]] = {name: [] for name in self._sets}
        for name, fold in self._folds():
            spent[name].append(seconds := self._kept(ours, name).compute(tuner, fold))
            rival = partial(xgboost_ndcg, trials=None, seconds=seconds)
            self._kept(theirs, name).compute(rival, fold)
        times = ", ".join(f"{name} {np.mean(each):.0f}" for name, each in spent.items())
        tables = report(self._sets, self._results([ours]), self._results([theirs]))
        return f"{tables}\n\nSeconds each: {times}."

    def _folds(self) -> Iterator[tuple[str, sets.Fold]]:
        """Seed by seed, so that a command that is cut short leaves whole tables."""
        tables = {name: sets.read_set(name, self._folder) for name in self._sets}
        for seed in range(self._seeds):
            for name, rows in tables.items():
                yield from ((name, fold) for fold in self._deal(rows, seed))

    def _kept(self, trainer: str, name: str) -> Kept:
        return Kept(self._keep / trainer / name)

    def _results(self, trainers: Iterable[str]) -> dict[str, Results]:
        found: dict[str, Results] = {}
        for trainer in trainers:
            read = {n: self._kept(trainer, n).read(self._seeds, self._parts) for n in self._sets}
            whole = {name: ndcg for name, ndcg in read.items() if ndcg is not None}
            if len(whole) == len(read):
                found[trainer] = whole
        return found


def main(words: list[str] | None = None) -> None:
    parser, everyone = argparse.ArgumentParser(description=__doc__), [*PRESETS, *PEERS]
    add = parser.add_argument
    add("folder", type=Path, help="holds tables/, movie_search/ and a folder for each small set")
    add("--keep", type=Path, required=True, help="the folder for results")
    add("--cv", action="store_true", help="cross-validate, without the test splits")
    add("--sets", nargs="+", choices=sets.SETS, help="default: the large ones, or all with --cv")
    add("--trainers", nargs="*", choices=everyone, default=everyone, help="those to compute")
    add("--change", nargs="+", default=[], metavar="KEY=VALUE", help="settings of the presets")
    add("--seeds", type=positive, default=3, help="each also shuffles the rows and deals the folds")
    add("--trials", type=positive, help="compare the tuners instead, giving ours this many")
    add("--device", default="cpu", help="the presets'; it changes no result")
    options = parser.parse_args(words)
    try:
        benchmark = Benchmark(options)
        if options.trials is None:
            print(benchmark.presets(options.trainers, options.device, options.change))
        else:
            print(benchmark.tuners(options.trials))
    except (UserError, OSError) as error:
        parser.exit(1, f"{error}\n")
    except ModuleNotFoundError as error:
        parser.exit(1, f"{error.name} is not installed. Install it, or name other --trainers.\n")


if __name__ == "__main__":
    main()
