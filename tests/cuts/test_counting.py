from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Barrier

import numpy as np
import pytest

from stages.core.content import digest
from stages.core.errors import UserError
from stages.core.types import BatchedRows, Queries
from stages.cuts import CutParams, counted_cuts, counting, quantile_cuts
from tests.cuts.samples import batched_dataset, dataset, mixed_features


def awkward_features(rows, seed=0):
    """Adds neighbouring floats, heavy end values with close neighbours, and the widest range."""
    rng = np.random.default_rng(seed)
    close = 1 + rng.integers(0, 300, rows) * 2.0**-23
    heavy = np.choose(rng.integers(0, 4, rows), [1, close, 1 + rng.random(rows), 2])
    wide = rng.choice([-1, 1], rows) * 10 ** rng.uniform(-44, 38.5, rows)
    extra = np.float32([close, heavy, -heavy, wide]).T
    return np.hstack([mixed_features(rows, seed=seed), extra])


def at_once(cpu, values, max_bin, **options):
    return digest(quantile_cuts(dataset(cpu, values, **options), CutParams(max_bin), cpu))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("rows", "max_bin", "size", "shuffled", "absent"),
    [
        (0, 4, 5, False, None),
        (9, 2, 1, False, None),
        (600, 16, 600, False, None),
        (600, 7, 170, True, "zero"),
        (900, 256, 333, False, "missing"),
        (900, 400, 500, True, None),
    ],
)
def test_batches_give_the_cuts_made_at_once(
    cpu, backend, rows, max_bin, size, shuffled, absent, weighted
):
    values, rng = awkward_features(rows, rows), np.random.default_rng(0)
    weights = rng.lognormal(0, 3, rows) * (rng.random(rows) < 0.8) if weighted else None
    data = batched_dataset(backend, values, size, shuffled, absent, weights=weights)
    cuts = quantile_cuts(data, CutParams(max_bin), backend)
    assert digest(cuts) == at_once(cpu, values, max_bin, weights=weights)


@pytest.mark.parametrize("seed", range(12))
def test_the_room_for_buckets_changes_nothing(cpu, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(counting, "_MOST_BUCKETS", 4 ** (seed % 7))
    values, max_bin = awkward_features(rng.integers(5, 300), seed), int(rng.integers(2, 40))
    cuts = quantile_cuts(batched_dataset(cpu, values, 100), CutParams(max_bin), cpu)
    assert digest(cuts) == at_once(cpu, values, max_bin)


def test_distinct_counts_around_max_bin(cpu):
    steps = np.arange(60)
    values = np.stack([1 + steps**2 // 7 % m * 2.0**-23 for m in range(5, 13)], axis=1)
    cuts = quantile_cuts(batched_dataset(cpu, values, 25), CutParams(7), cpu)
    assert digest(cuts) == at_once(cpu, values, 7)


def test_continuous_features_take_at_most_three_passes(cpu):
    data = batched_dataset(cpu, awkward_features(50_000), 20_000)
    quantile_cuts(data, CutParams(), cpu)
    assert data.features.read.passes <= 3


def test_query_weights_and_categories_follow_shuffled_rows(cpu, backend):
    values = mixed_features(300)
    queries = Queries(np.array([0, 10, 200, 300]), weights=np.float32([50, 1, 0]))
    options = {"queries": queries, "categorical": [1, 8, 9]}
    data = batched_dataset(backend, values, 110, True, "zero", **options)
    cuts = quantile_cuts(data, CutParams(9), backend)
    assert digest(cuts) == at_once(cpu, values, 9, **options)


def test_workers_with_some_rows_each_get_the_cuts_of_the_whole(cpu):
    values, weights = awkward_features(500), np.arange(500.0) ** 3 / 7
    shares = [slice(0, 40), slice(40, 40), slice(40, 500)]
    offered, barrier = [None] * len(shares), Barrier(len(shares), timeout=60)

    def work(worker):
        def combine(array, operation):
            offered[worker] = array
            barrier.wait()
            merged = getattr(np, operation)(offered, axis=0).astype(array.dtype)
            barrier.wait()
            return merged

        rows = shares[worker]
        data = dataset(cpu, values[rows], weights[rows], categorical=[1])
        return digest(counted_cuts(data, CutParams(20), cpu, combine))

    with ThreadPoolExecutor(len(shares)) as pool:
        digests = set(pool.map(work, range(len(shares))))
    assert digests == {at_once(cpu, values, 20, weights=weights, categorical=[1])}


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(("input_rows", "row"), [(None, 65), (np.arange(70)[::-1], 4)])
def test_infinity_is_named_by_its_input_row(backend, shuffled, input_rows, row):
    values = mixed_features(70)
    values[65, 4] = np.inf
    data = batched_dataset(backend, values, 20, shuffled, input_rows=input_rows)
    with pytest.raises(UserError, match=rf"'f4' in row {row} .*infinite"):
        quantile_cuts(data, CutParams(), backend)


CLOSE = np.float32(1 + np.arange(6)[:, None] * 2.0**-23)


@pytest.mark.parametrize(
    ("passes", "words"),
    [
        ([[(slice(0, 6), CLOSE)], []], "gave 0 rows"),
        ([[(slice(0, 3), CLOSE[:3])] * 2], "6 rows, 3 of them distinct"),
        ([[(slice(0, 5), CLOSE)]], r"batch 0 has shape \(6, 1\)"),
        ([[(np.arange(1, 7), CLOSE)]], "outside rows 0 to 5"),
        ([[(slice(0, 6), CLOSE)], [(slice(0, 6), CLOSE + 1)]], "changed between"),
    ],
)
def test_faulty_batches_are_refused(cpu, passes, words):
    features = BatchedRows(CLOSE.shape, iter(passes).__next__, "faulty")
    with pytest.raises(UserError, match=words):
        quantile_cuts(replace(dataset(cpu, CLOSE), features=features), CutParams(), cpu)
