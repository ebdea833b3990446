"""Test quality beside XGBoost's on public data sets, at the same settings.

    python -m experiments.benchmarks.public_sets FOLDER

Each seed shuffles the rows within their queries, and draws a new split where a set has no test
file. Both trainers get the same arrays, and one evaluator scores both.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logsumexp

from experiments.benchmarks import quality
from stages.core.backend import Backend, open_backend
from stages.core.errors import UserError
from stages.core.types import Dataset, SparseRows
from stages.growth import TreeParams
from stages.ingest import DataParams, from_arrays, read_test, read_train
from stages.model.predict import predict
from stages.objective import LabelRules, ObjectiveParams
from stages.training import Settings, train

TREE: dict[str, Any] = {"max_depth": 6, "learning_rate": 0.1}
_TEST_FRACTION = 0.25


@dataclass(frozen=True)
class PublicSet:
    objective: str
    train: str
    test: str | None = None
    reading: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)


SETS = {
    "mq2008": PublicSet("rank:ndcg", "train.txt.gz", "test.txt.gz"),
    "mslr_sample": PublicSet("rank:ndcg", "train.txt.gz", "test.txt.gz"),
    "lightgbm_rank": PublicSet("rank:ndcg", "rank.train", "rank.test"),
    "trec_news": PublicSet("rank:ndcg", "train.txt", "test.txt"),
    "adult": PublicSet("binary:logistic", "adult.txt.gz", reading={"label": 14}),
    "higgs_sample": PublicSet("binary:logistic", "binary.train.gz", "binary.test.gz", {"label": 0}),
    "agaricus": PublicSet("binary:logistic", "agaricus.txt.train.gz", "agaricus.txt.test.gz"),
    "dermatology": PublicSet(
        "multi:softprob", "dermatology.data.gz", reading={"label": 34}, options={"num_class": 6}
    ),
    "california_housing": PublicSet(
        "reg:squarederror", "housing.csv.gz", reading={"label": "median_house_value"}
    ),
}


@dataclass(frozen=True)
class Table:
    features: np.ndarray
    labels: np.ndarray
    query_sizes: np.ndarray | None
    categorical: tuple[int, ...]


_METRICS: dict[str, tuple[str, Callable[[np.ndarray, Any], float]]] = {
    "rank": ("NDCG@10", lambda m, test: quality.ndcg(m, test.labels, test.query_sizes, 10)),
    "binary": ("AUC", lambda m, test: quality.auc(m, test.labels)),
    "multi": (
        "log loss",
        lambda m, test: np.mean(logsumexp(m, 1) - m[np.arange(len(m)), test.labels.astype(int)]),
    ),
    "reg": ("RMSE", lambda m, test: np.sqrt(np.mean((m - test.labels) ** 2))),
}


def compare(name: str, folder: Path, seeds: int, rounds: int, backend: Backend) -> np.ndarray:
    """(seeds, 2): Rankline's test metric, and XGBoost's."""
    chosen = SETS[name]
    _, metric = _METRICS[chosen.objective.partition(":")[0]]
    results = []
    for seed in range(seeds):
        learn, test = _read(chosen, folder / name, seed)
        margins = (
            _rankline(chosen, learn, test, rounds, seed, backend),
            _xgboost(chosen, learn, test, rounds, seed),
        )
        results.append([metric(each.astype(np.float64), test) for each in margins])
    return np.array(results)


def _read(chosen: PublicSet, folder: Path, seed: int) -> tuple[Table, Table]:
    held_out: dict[str, Any] = {"test_fraction": _TEST_FRACTION, "split_seed": seed}
    if chosen.test is not None:
        held_out = {"test": str(folder / chosen.test)}
    params = DataParams(str(folder / chosen.train), **held_out, **chosen.reading)
    host, rules = open_backend("cpu"), LabelRules(chosen.objective, **chosen.options)
    learn = read_train(params, host, rules)
    test = read_test(learn.schema, params, host, rules)
    assert test is not None
    random = np.random.default_rng(seed)
    return _shuffled(learn, rules.ranks, random), _shuffled(test, rules.ranks, random)


def _shuffled(data: Dataset, ranks: bool, random: np.random.Generator) -> Table:
    cells: Any = data.features
    if isinstance(cells, SparseRows):
        cells = csr_array((cells.values, cells.features, cells.starts), cells.shape).toarray()
    targets = data.targets
    sizes = np.diff(targets.queries.starts) if ranks and targets.queries else None
    queries = np.zeros(targets.rows) if sizes is None else np.repeat(np.arange(len(sizes)), sizes)
    rows = np.lexsort((random.random(targets.rows), queries))
    return Table(
        cells[rows], np.asarray(targets.labels)[rows], sizes, tuple(data.schema.categories)
    )


def _rankline(
    chosen: PublicSet, learn: Table, test: Table, rounds: int, seed: int, backend: Backend
) -> np.ndarray:
    data = from_arrays(
        learn.features,
        learn.labels,
        group=learn.query_sizes,
        categorical=learn.categorical,
        backend=backend,
    )
    objective = ObjectiveParams(chosen.objective, **chosen.options)
    settings = Settings(rounds, seed, objective=objective, tree=TreeParams(**TREE))
    model = train(data, settings, backend).model
    scored = from_arrays(test.features, schema=data.schema, backend=backend)
    return backend.to_host(predict(model, scored, backend).margins).T.squeeze()


def _xgboost(chosen: PublicSet, learn: Table, test: Table, rounds: int, seed: int) -> np.ndarray:
    import xgboost

    kinds = ["c" if f in learn.categorical else "q" for f in range(learn.features.shape[1])]
    learning, scored = (
        xgboost.DMatrix(t.features, t.labels, group=t.query_sizes, feature_types=kinds)
        for t in (learn, test)
    )
    settings = {"objective": chosen.objective, "seed": seed, **chosen.options, **TREE}
    return xgboost.train(settings, learning, rounds).predict(scored, output_margin=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compares test quality with XGBoost's.")
    parser.add_argument("folder", type=Path, help="holds a folder for each set")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--device", default="auto")
    given = parser.parse_args()
    if given.seeds < 2:
        parser.error("--seeds must be at least 2, to show the noise")
    print("| Set | Metric | Rankline | XGBoost | Difference ± standard error |")
    print("|---|---|---|---|---|")
    try:
        for name in given.sets:
            found = compare(
                name, given.folder, given.seeds, given.rounds, open_backend(given.device)
            )
            gaps, (ours, theirs) = found[:, 0] - found[:, 1], found.mean(0)
            noise = gaps.std(ddof=1) / np.sqrt(len(gaps))
            metric, _ = _METRICS[SETS[name].objective.partition(":")[0]]
            digits = 0 if theirs > 100 else 4
            cells = [f"{value:.{digits}f}" for value in (ours, theirs, gaps.mean(), noise)]
            print(f"| `{name}` | {metric} | {' | '.join(cells[:3])} ± {cells[3]} |", flush=True)
    except UserError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
