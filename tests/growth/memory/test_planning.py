"""The estimate, and the choice of mode."""

import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from stages.core.errors import UserError
from stages.core.types import BatchedRows, Dataset, Queries, Schema, Targets, Task
from stages.cuts import CutParams, quantile_cuts
from stages.ellpack import pack
from stages.growth import TreeParams, search
from stages.growth.memory import PlanParams, estimate, plan_memory, planning
from stages.ingest import from_arrays
from stages.ingest.limited import SHARES
from stages.ingest.memory import MemoryParams
from stages.objective import ObjectiveParams, define_task
from stages.sampling import SamplingParams
from stages.training import Settings, bind_round

TASK = Task("rank:ndcg", np.zeros(1, np.float32))


def shaped(rows, features=136, **options):
    schema = Schema(tuple(f"f{index}" for index in range(features)))
    source = BatchedRows((rows, features), list, "", **options)
    return Dataset(source, Targets(rows, None, Queries(np.array([0, rows]))), schema)


def plan(backend, data, *limits, **params):
    return plan_memory(data, TASK, PlanParams(MemoryParams(*limits), **params), backend)


@pytest.mark.parametrize(
    ("given", "size"),
    [("2MB", 2 * 10**6), ("1.5 kb", 1500), ("3MiB", 3 << 20), ("4M", 4 * 10**6), (77, 77)],
)
def test_sizes(cpu, given, size):
    assert MemoryParams(given).device_bytes(cpu) == size


@pytest.mark.parametrize("given", ["lots", "", 0, -5, "0GB", "2,5GB", "1 PB"])
def test_a_size_that_is_not_one_is_refused(given):
    with pytest.raises(UserError, match=r"memory\.host_limit must be a size"):
        MemoryParams(host_limit=given)


def test_a_lower_limit_keeps_fewer_pages_and_is_met(cpu):
    data = shaped(1_000_000)
    assert plan(cpu, data, "500MB").paging is None
    plans = [plan(cpu, data, limit) for limit in ("300MB", "200MB", "130MB")]
    kept = [each.paging.resident * each.paging.page_rows for each in plans]
    assert kept[0] >= 1_000_000 > kept[1] > kept[2] > 0
    assert all(each.estimated_bytes <= each.limit_bytes for each in plans)


def test_a_limit_that_cannot_be_met_streams_everything_if_told_to_go_on(cpu):
    chosen = plan(cpu, shaped(1_000_000), "1MB", None, None, "warn")
    assert (chosen.mode, chosen.paging.resident) == ("disk", 0)
    assert "cannot be streamed" in chosen.text


@pytest.mark.parametrize(("features", "max_bin"), [(136, 256), (4, 256), (20, 1024)])
def test_a_refusal_names_the_least_limit_that_is_met(cpu, features, max_bin):
    def strictly(limit):
        data = shaped(1_000_000, features)
        if 4_000_000 * features <= SHARES["train"] * limit:
            data = replace(data, features=np.empty(data.features.shape, "f4"))
        return plan(cpu, data, limit, cuts=CutParams(max_bin))

    with pytest.raises(UserError, match="The least that would do") as refusal:
        strictly(30_000_000)
    least = 10**6 * int(re.search(r"device_limit=(\d+)MB", str(refusal.value))[1])
    assert 0.95 * least < strictly(least).estimated_bytes <= least


def test_far_more_classes_than_the_labels_hold_are_refused(cpu):
    targets = from_arrays(np.zeros((6, 1)), np.arange(6) % 3, backend=cpu).targets
    with pytest.raises(UserError, match=r"num_class is 5,000.*num_class=3"):
        define_task(targets, ObjectiveParams("multi:softprob", num_class=5000), cpu)


def test_a_gpu_streams_from_the_host_until_that_is_short_too(cpu, monkeypatch):
    monkeypatch.setattr(planning, "is_gpu", lambda backend: True)
    assert plan(cpu, shaped(1_000_000), "100MB", "160MB").mode == "host"
    assert plan(cpu, shaped(1_000_000), "100MB", "159MB").mode == "disk"


def test_what_cannot_be_streamed_is_refused_only_if_it_must_be(cpu):
    dense = shaped(1_000_000)
    wide = replace(dense.schema, categories={3: tuple(map(str, range(256)))})
    for data, params, cause in [
        (shaped(1_000_000, 5000, sparse=True, entries=50_000_000), {}, "sparse"),
        (dense, {"cuts": CutParams(512)}, r"cuts\.max_bin is 512"),
        (replace(dense, schema=wide), {}, "'f3' has 256 categories"),
    ]:
        assert plan(cpu, data, "1200MB", **params).mode == "in_memory"
        with pytest.raises(UserError, match=rf"memory\.device_limit.*{cause}"):
            plan(cpu, data, "120MB", **params)


@pytest.mark.parametrize("limit", [None, "26MB"])
def test_the_estimate_is_close_to_what_is_allocated(cpu, limit):
    random, settings = np.random.default_rng(0), Settings(tree=TreeParams(max_depth=3))
    x, y = random.random((100_000, 40), np.float32), random.integers(3, size=100_000)
    data = from_arrays(x, y, qid=np.arange(len(y)) // 50, backend=cpu)
    chosen = plan(cpu, data, limit, tree=settings.tree)
    assert (chosen.paging is None) == (limit is None)
    cuts = quantile_cuts(data, settings.cuts, cpu)
    bind_round(data, pack(data, cuts, cpu, chosen.paging), settings, cpu)  # loads the kernels
    tracemalloc.start()
    bound = bind_round(data, pack(data, cuts, cpu, chosen.paging), settings, cpu)
    allocated = tracemalloc.get_traced_memory()[0] + data.targets.labels.nbytes
    tracemalloc.stop()
    assert bound.body
    assert chosen.estimated_bytes - x.nbytes == pytest.approx(allocated, rel=0.15)


@pytest.mark.parametrize(
    ("tree", "sampling"),
    [({}, {}), ({"interaction_constraints": ((0, 1),)}, {}), ({}, {"colsample_bynode": 0.5})],
)
def test_the_estimate_counts_what_each_node_of_a_deep_level_holds(cpu, monkeypatch, tree, sampling):
    for module in search, estimate:
        monkeypatch.setattr(module, "MOST_HISTOGRAM_BYTES", 1 << 20)
    x = np.random.default_rng(0).integers(2, size=(4096, 1024)).astype(np.float32)
    data = from_arrays(x, x[:, 0], categorical=range(256), backend=cpu)
    params = {"tree": TreeParams(max_depth=12, **tree), "sampling": SamplingParams(**sampling)}
    params["cuts"] = CutParams(4)
    settings = Settings(objective=ObjectiveParams("reg:squarederror"), **params)
    pages = pack(data, quantile_cuts(data, settings.cuts, cpu), cpu)
    bind_round(data, pages, settings, cpu)  # loads the kernels
    tracemalloc.start()
    bound = bind_round(data, pages, settings, cpu)
    allocated = tracemalloc.get_traced_memory()[0] + pages.cells.bins.nbytes
    tracemalloc.stop()
    assert bound.body
    chosen = plan(cpu, data, **params)
    assert chosen.estimated_bytes - x.nbytes == pytest.approx(allocated, rel=0.15)


def test_deep_trees_on_wide_data_count_their_candidates_and_masks(cpu):
    data = shaped(1_000_000, 50_000, sparse=True, entries=50_000_000)
    tree = TreeParams(max_depth=16, interaction_constraints=((0, 1),))
    needs = estimate.estimate(data, [], TASK, 255, tree, 1)
    assert needs.histograms == (2 << 30) + 2**15 * (50_000 // 8 * 24 + 50_000)


def test_only_small_models_with_room_train_at_once_and_only_on_a_gpu(cpu, monkeypatch):
    def at_once(rows, limit):
        data = shaped(rows)
        held = replace(data, features=np.broadcast_to(np.float32(0), data.features.shape))
        return plan(cpu, held, limit).at_once

    assert at_once(10_000, "4GB") == 1
    monkeypatch.setattr(planning, "is_gpu", lambda backend: True)
    assert [at_once(10_000, "4GB"), at_once(10_000, "100MB"), at_once(2 * 10**6, "4GB")] == [
        8,
        1,
        1,
    ]
