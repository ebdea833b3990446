"""Runs the kernels briefly on the GPU, for compute-sanitizer to watch.

`python -m tests.golden.sanitize PART PARTS` runs a share of the exercises.
"""

import sys
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np

from stages.core.backend import open_backend
from stages.core.types import BatchedRows, Paging
from stages.cuts import quantile_cuts
from stages.ellpack import pack
from stages.evaluation import EvaluationParams, evaluate
from stages.evaluation.measure import TIE_RULES
from stages.growth import search
from stages.model import apply_link
from stages.model.explain import contributions
from stages.model.predict import predict
from stages.training import prepare, train
from tests.golden.cases import CASES, dataset, settings_of
from tests.growth.growing import grow

EXPLAINED = ("categories", "absent is zero", "relative features")
METRICS = {
    "map": ("ndcg@5", "map@5", "pre@5", "recall@5", "mrr", "err@5"),
    "logistic": ("logloss", "error", "auc"),
    "squared error": ("rmse", "mae"),
    "Poisson": ("poisson-nloglik", "tweedie-nloglik@1.5", "mphe", "rmse"),
    "weighted quantiles": ("quantile",),
    "multiclass": ("mlogloss", "merror", "auc"),
}


def trained(name, backend, paging=None, rows=1500):
    case = CASES[name]
    depth = {"max_depth": 4, "max_leaves": min(case.tree.get("max_leaves", 0), 9)}
    rows = min(case.rows, max(rows, 2 * case.query_size))
    case = replace(case, rounds=2, rows=rows, tree=case.tree | depth)
    data, settings = dataset(case, backend), settings_of(case)
    pages = pack(data, quantile_cuts(data, settings.cuts, backend), backend, paging)
    # The default metric's exponential gain takes no such labels.
    valid = None if name == "yetirank on fine grades" else data
    return train(data, settings, backend, valid, pages, eager=True).model, data


def score(name, backend, paging=None):
    predict(*trained(name, backend, paging), backend)


def explain(name, backend):
    contributions(*trained(name, backend, rows=300), backend)


def measure(name, backend):
    model, data = trained(name, backend)
    scores = predict(model, data, backend)
    apply_link(scores, model.task, backend)
    for ties in TIE_RULES:
        evaluate(scores, data.targets, model.task, EvaluationParams(METRICS[name], ties), backend)


def in_batches_of_nodes(paging, backend):
    with patch.object(search, "MOST_HISTOGRAM_BYTES", 1):
        score("ndcg", backend, paging)


def wide_levels(backend):
    x = np.stack(np.unravel_index(np.arange(4096), (64, 64)), axis=1).astype(np.float32)
    pairs = np.stack([x[:, 0] * 1.1 + x[:, 1], np.ones(4096)], axis=1).astype(np.float32)
    grow(backend, x, pairs, max_depth=12, reg_lambda=0.0)


def read_in_batches(backend):
    data, settings = dataset(CASES["ndcg"], backend), settings_of(CASES["ndcg"])
    features = backend.to_host(data.features)
    batches = [(rows, features[rows]) for rows in (np.arange(i, len(features), 2) for i in (0, 1))]
    data = replace(data, features=BatchedRows(features.shape, lambda: batches, "interleaved"))
    prepare(data, settings.cuts, backend)


EXERCISES = {
    "read in batches": read_in_batches,
    **{name: partial(score, name) for name in CASES},
    **{f"{name}, measured": partial(measure, name) for name in METRICS},
    **{f"{name}, explained": partial(explain, name) for name in EXPLAINED},
    **{
        f"{name}, streamed": partial(score, name, paging=Paging(512, 1))
        for name in ("ndcg", "uniform rows")
    },
    "uniform rows, gathered": partial(score, "uniform rows", paging=Paging(512, sample_rows=1024)),
    "few rows, gathered in place": partial(
        score, "gradient-based rows", paging=Paging(512, sample_rows=640)
    ),
    "levels in batches": partial(in_batches_of_nodes, None),
    "levels in batches, streamed": partial(in_batches_of_nodes, Paging(512, 1)),
    "wide levels": wide_levels,
}

if __name__ == "__main__":
    part, parts = map(int, sys.argv[1:] or (0, 1))
    gpu = open_backend("cuda")
    # Without the pool each array is its own allocation, so an overrun cannot land in a neighbour.
    gpu.xp.cuda.set_allocator(None)
    # The race checker's time grows with the blocks launched.
    gpu.multiprocessors = 4
    for name, exercise in list(EXERCISES.items())[part::parts]:
        exercise(gpu)
        gpu.synchronize()
        print("ran", name, flush=True)
