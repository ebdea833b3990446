"""Stages that merge their sums give the model and the metrics of one worker alone."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from stages.cluster import merged_cuts
from stages.cluster.merging import DaskPeers, NcclPeers
from stages.cluster.ranges import take_range
from stages.core.content import digest
from stages.core.errors import UserError
from stages.core.types import Dataset, Queries, Schema, Targets
from stages.core.workers import WorkerGroup
from stages.cuts import CutParams
from stages.ellpack import pack
from stages.evaluation import EvaluationParams
from stages.growth import TreeParams
from stages.ingest.matrix.host import to_sparse, upload
from stages.objective import ObjectiveParams
from stages.sampling import SamplingParams
from stages.training import Settings, train

SIZES = np.array([3, 50, 1, 9, 14, 7, 11, 5, 20, 8, 12, 20])
STARTS = np.r_[0, SIZES.cumsum()]
ROWS = int(STARTS[-1])
REDUCERS = {"sum": np.add, "min": np.minimum, "max": np.maximum}


def in_a_group(count, work):
    """Threads that take turns, and swap only where they merge."""
    turn, barrier, offers = threading.Lock(), threading.Barrier(count, timeout=120), [None] * count

    def member(rank):
        def reduce(array, operation):
            offers[rank] = array.copy()
            turn.release()
            try:
                barrier.wait()
                merged = REDUCERS[operation].reduce(offers, dtype=array.dtype)
                barrier.wait()
            finally:
                turn.acquire()
            return merged

        with turn:
            try:
                result = work(WorkerGroup(rank, count, reduce))
                reduce(np.zeros((), np.int8), "sum")
                return result
            except threading.BrokenBarrierError:
                return None
            except Exception:
                barrier.abort()
                raise

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(member, range(count)))


def dataset(backend, seed, grades=3, weights=None, positions=False, sparse=False, chances=False):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(ROWS, 5)).astype(np.float32)
    labels = (features[:, 0] + rng.normal(size=ROWS) + 1).round().clip(0, grades)
    features[rng.random(features.shape) < 0.1] = np.nan
    features[:, 4] = rng.integers(0, 6, ROWS)
    by_query = by_row = None
    if weights == "query":
        by_query = np.r_[0, 0, np.exp(rng.normal(size=len(SIZES) - 2) * 3)].astype(np.float32)
    if weights == "row":
        by_row = backend.to_device(np.r_[np.zeros(53), rng.random(ROWS - 53) * 9], np.float32)
    shown = np.concatenate([rng.permutation(size) + 1 + (size == 50) for size in SIZES])
    targets = Targets(
        ROWS,
        backend.to_device(labels, np.float32),
        Queries(STARTS, weights=by_query),
        by_row,
        backend.to_device(shown, np.int32) if positions else None,
        propensities=backend.to_device(1 / shown, np.float32) if chances else None,
    )
    cells = to_sparse(features * (rng.random(features.shape) < 0.5), True) if sparse else features
    return Dataset(upload(cells, backend), targets, Schema(tuple("abcde"), {4: tuple("uvwxyz")}))


def settings(objective, metrics, sampling=None, tree=None, **options):
    return Settings(
        rounds=3,
        cuts=CutParams(16),
        objective=ObjectiveParams(objective, **options),
        sampling=SamplingParams(**(sampling or {})),
        tree=TreeParams(**{"max_depth": 3, "min_child_weight": 0.0, **(tree or {})}),
        evaluation=EvaluationParams(tuple(metrics.split())),
    )


CASES = {
    "query weights": (
        settings("rank:ndcg", "ndcg@5 ndcg err", {"subsample": 0.7, "sampling_method": "query"}),
        {"weights": "query"},
    ),
    "gradient-based sampling": (
        settings("rank:ndcg", "ndcg@5", {"subsample": 0.4, "sampling_method": "gradient_based"}),
        {},
    ),
    "drawn pairs": (
        settings("rank:map", "map pre@3 mrr", lambdarank_pair_method="mean"),
        {"grades": 1},
    ),
    "yetirank": (settings("rank:yetirank", "ndcg@5"), {"weights": "query"}),
    "query rmse": (settings("rank:query_rmse", "ndcg@5"), {"weights": "row"}),
    "xendcg": (settings("rank:xendcg", "ndcg@5", label_gain=(0, 1, 2, 9)), {}),
    "propensities": (settings("rank:ndcg", "ndcg@5 err"), {"weights": "query", "chances": True}),
    "propensities of pairs": (settings("rank:pairwise", "ndcg@5"), {"chances": True}),
    "debiasing": (settings("rank:ndcg", "ndcg@5", lambdarank_unbiased=True), {"grades": 1}),
    "debiasing by a column": (
        settings("rank:ndcg", "ndcg@5", lambdarank_unbiased=True),
        {"grades": 1, "positions": True},
    ),
    "sparse rows, best first": (
        settings("reg:squarederror", "rmse", tree={"grow_policy": "lossguide", "max_leaves": 5}),
        {"sparse": True},
    ),
    "symmetric": (settings("count:poisson", "rmse", tree={"grow_policy": "symmetric"}), {}),
    "extra trees, smoothed": (
        settings("reg:tweedie", "rmse", tree={"extra_trees": True, "cat_smooth": 1.0}),
        {},
    ),
    "weighted classes": (
        settings("multi:softprob", "mlogloss merror", {"colsample_bynode": 0.6}, num_class=3),
        {"grades": 2, "weights": "row"},
    ),
    "adaptive leaves": (settings("reg:absoluteerror", "mae", {"subsample": 0.8}), {}),
    "weighted quantiles": (
        settings("reg:quantileerror", "quantile", quantile_alpha=(0.2, 0.7)),
        {"weights": "row"},
    ),
}


def results(trained):
    return digest(trained.model), trained.history


def train_together(backend, data, valid, chosen, ranges, peers=DaskPeers):
    def work(group):
        own = copy.copy(backend)
        own.peers = peers(group, own)
        part, held_out = (take_range(d, *ranges[group.rank], own) for d in (data, valid))
        pages = pack(part, merged_cuts(part, chosen.cuts, own), own)
        return results(train(part, chosen, own, held_out, pages))

    return in_a_group(len(ranges), work)


@pytest.fixture
def task_of_all_rows(monkeypatch):
    """On a cluster the driver, which has every label, defines the task."""

    def share(data, chosen, backend):
        from stages.objective import define_task

        task = define_task(data.targets, chosen.objective, backend)
        monkeypatch.setattr("stages.training.define_task", lambda *arguments: task)

    return share


@pytest.mark.parametrize("case", CASES)
def test_uneven_workers_one_without_rows_match_one_alone(backend, case, task_of_all_rows):
    chosen, shape = CASES[case]
    data, valid = dataset(backend, 0, **shape), dataset(backend, 1, **shape)
    alone = train(data, chosen, backend, valid)
    assert len(alone.model.forest.nodes) > 3 * len(alone.model.forest)
    task_of_all_rows(data, chosen, backend)
    ranges = [(0, 53), (53, 53), (53, 63), (63, ROWS)]
    assert train_together(backend, data, valid, chosen, ranges) == [results(alone)] * 4


def test_validation_rows_that_all_weigh_nothing_are_refused(cpu, task_of_all_rows):
    chosen, data = settings("reg:squarederror", "rmse"), dataset(cpu, 0)
    valid = replace(data, targets=replace(data.targets, weights=np.zeros(ROWS, np.float32)))
    task_of_all_rows(data, chosen, cpu)
    with pytest.raises(UserError, match="has weight 0"):
        train_together(cpu, data, valid, chosen, [(0, 53), (53, ROWS)])


def test_nccl_gets_the_first_workers_id_and_each_arrays_type():
    def work(group):
        calls = []
        nccl = SimpleNamespace(
            get_unique_id=lambda: bytes([200 + group.rank, 0] * 64),
            NcclCommunicator=lambda *made: SimpleNamespace(
                allReduce=lambda *given: calls.append((*made, *given)),
                abort=lambda: calls.append("abort"),
            ),
            NCCL_UINT32="u4",
            NCCL_MAX="max",
        )
        cuda = SimpleNamespace(get_current_stream=lambda: SimpleNamespace(ptr=5))
        host = np.zeros(6, np.uint32)
        array = SimpleNamespace(
            data=SimpleNamespace(ptr=64), dtype=host.dtype, flags=host.flags, size=6, nbytes=24
        )
        peers = NcclPeers(group, SimpleNamespace(xp=SimpleNamespace(cuda=cuda)), nccl)
        for step in [*peers.merge(array, "max"), *group.on_leaving]:
            step()
        return calls

    for rank, calls in enumerate(in_a_group(2, work)):
        assert calls == [(2, bytes([200, 0] * 64), rank, 64, 64, 6, "u4", "max", 5), "abort"]


@pytest.mark.gpu
@pytest.mark.parametrize("case", ["gradient-based sampling", "adaptive leaves"])
def test_one_nccl_rank_matches_one_alone(cuda, case):
    from cupy.cuda import nccl

    if not nccl.available:
        pytest.skip("NCCL is not installed")
    chosen, shape = CASES[case]
    data, valid = dataset(cuda, 0, **shape), dataset(cuda, 1, **shape)
    together = train_together(
        cuda, data, valid, chosen, [(0, ROWS)], lambda group, own: NcclPeers(group, own, nccl)
    )
    assert together == [results(train(data, chosen, cuda, valid))]
