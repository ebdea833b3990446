"""Prints the tables of docs/quality.md.

    python -m experiments.benchmarks.ranking FOLDER --keep results [--trials 12]

Every result is kept under --keep, and a later command computes only what is missing. Remove a
trainer's files there after changing it. Commands for different --sets may run side by side.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from experiments.benchmarks.ranking import peers
from experiments.benchmarks.ranking.ours import preset
from experiments.benchmarks.ranking.results import Trainer, cross_validated, difference
from experiments.benchmarks.ranking.sets import FOLDS, SHUFFLES, Table, read_set
from stages.core.errors import UserError

PEERS: dict[str, Trainer] = {
    "xgboost": peers.xgboost_ndcg,
    "lightgbm": peers.lightgbm_lambdarank,
    "catboost_yetirank": partial(peers.catboost_ranker, "YetiRank"),
    "catboost_query_rmse": partial(peers.catboost_ranker, "QueryRMSE"),
}
_WITH_IDS, _WITHOUT_IDS = "movie_search_ids", "movie_search"


def preset_tables(
    tables: dict[str, Table], trainers: list[str], keep: Path, device: str
) -> list[str]:
    chosen = {"ltr_best": partial(preset, device)} | {name: PEERS[name] for name in trainers}
    found = {
        label: {
            name: cross_validated(train, table, SHUFFLES[name], keep / name / f"{label}.npz").ndcg[
                0
            ]
            for name, table in tables.items()
        }
        for label, train in chosen.items()
    }
    ours, others = found["ltr_best"], list(found)[1:]
    groups = _groups(tables)
    means = [
        [label, *(f"{np.mean([each[n].mean() for n in names]):.4f}" for each in found.values())]
        for label, names in groups.items()
    ]
    gaps = [
        [
            label,
            *(difference([ours[n] for n in names], [found[t][n] for n in names]) for t in others),
        ]
        for label, names in groups.items()
    ]
    parts = [_markdown(["NDCG@10", *found], means), _markdown(["ltr_best less", *others], gaps)]
    if {_WITH_IDS, _WITHOUT_IDS} <= tables.keys():
        ids = [difference([each[_WITH_IDS]], [each[_WITHOUT_IDS]]) for each in found.values()]
        parts.append(_markdown(["", *found], [["With the ids less without", *ids]]))
    return parts


def tuner_table(tables: dict[str, Table], trials: int, keep: Path) -> str:
    from experiments.benchmarks.ranking.tuners import both_tuners

    found = {
        name: cross_validated(
            partial(both_tuners, trials),
            table,
            SHUFFLES[name],
            keep / name / f"tuners_{trials}.npz",
            models=2,
        )
        for name, table in tables.items()
    }
    rows = []
    for label, names in _groups(tables).items():
        ours, theirs = ([found[name].ndcg[side] for name in names] for side in range(2))
        seconds = np.mean([found[n].seconds / (2 * FOLDS * SHUFFLES[n]) for n in names])
        means = (f"{np.mean([each.mean() for each in side]):.4f}" for side in (ours, theirs))
        rows.append([label, f"{seconds:.0f}", *means, difference(ours, theirs)])
    return _markdown(["Set", "Seconds each", "Tuner", "XGBoost with Optuna", "Difference"], rows)


def _groups(tables: dict[str, Table]) -> dict[str, list[str]]:
    """By row of a table, the sets that it averages. The movie data counts once in the mean."""
    once = [name for name in tables if name != _WITHOUT_IDS or _WITH_IDS not in tables]
    return {f"`{name}`": [name] for name in tables} | {"Mean": once}


def _markdown(heads: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [heads, ["---"] * len(heads), *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description="Cross-validates the preset, or else the tuner.")
    parser.add_argument("folder", type=Path, help="holds a folder for each set")
    parser.add_argument("--keep", type=Path, required=True, help="the folder for results")
    parser.add_argument("--sets", nargs="+", choices=SHUFFLES, default=list(SHUFFLES))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=[*PEERS])
    parser.add_argument("--trials", type=int, help="compare the tuners, giving ours this many")
    parser.add_argument("--device", default="cpu", help="the preset's; it changes no result")
    given = parser.parse_args()
    try:
        tables = {name: read_set(name, given.folder) for name in given.sets}
        if given.trials is None:
            print("\n\n".join(preset_tables(tables, given.peers, given.keep, given.device)))
        else:
            print(tuner_table(tables, given.trials, given.keep))
    except (UserError, OSError) as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
