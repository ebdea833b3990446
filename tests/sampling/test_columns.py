from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pytest

from stages.core.backend.cpu import CpuBackend
from stages.core.errors import UserError
from stages.core.rng import Streams
from stages.core.types import Schema, Task
from stages.sampling import SamplingParams, sample_columns
from tests.sampling.rounds import assert_frequencies, new_clock, replay

HALVES = {"colsample_bytree": 0.5, "colsample_bylevel": 0.5, "colsample_bynode": 0.5}


def pages_of(features):
    cuts = SimpleNamespace(plain_features=features, sources=np.arange(features))
    return SimpleNamespace(features=features, cuts=cuts)


def bind(backend, features, outputs=1, streams=None, **settings):
    clock, task = new_clock(backend), Task("rank:ndcg", np.zeros(outputs, np.float32))
    pages, params = pages_of(features), SamplingParams(**settings)
    return sample_columns(pages, task, params, backend, clock, streams or Streams(0)), clock


def trees(backend, features, rounds=1, **settings):
    """(rounds, outputs, chosen)."""
    bound, clock = bind(backend, features, **settings)
    return replay(backend, clock, bound.steps, [bound.output.tree], rounds)[0]


def masks(backend, features, rounds=1, output=0, depth=0, width=1, live=None, **settings):
    """(rounds, 1 or width, features)."""
    bound, clock = bind(backend, features, **settings)
    live = backend.to_device(np.int32([width if live is None else live]))
    level = bound.output.at_level(output, depth, width, live)
    return replay(backend, clock, [*bound.steps, *level.steps], [level.output], rounds)[0]


@pytest.mark.parametrize(
    ("fraction", "features", "size"), [(0.7, 10, 7), (0.29, 100, 29), (0.01, 10, 1), (0.5, 1, 1)]
)
def test_a_fraction_gives_its_float32_floor_and_at_least_one(backend, fraction, features, size):
    chosen = trees(backend, features, colsample_bytree=fraction)[0, 0]
    assert len(chosen) == len(set(chosen) & set(range(features))) == size


def test_every_draw_keeps_to_the_named_features(backend):
    def bound(**settings):
        named = {"features": ("f7", "f1", "f4", "f2")} | settings
        clock, task = new_clock(backend), Task("rank:ndcg", np.zeros(2, np.float32))
        schema, pages = Schema(tuple(f"f{n}" for n in range(9))), pages_of(9)
        params = SamplingParams(**named)
        return sample_columns(pages, task, params, backend, clock, Streams(0), schema), clock

    assert backend.to_host(bound()[0].output.tree).tolist() == [[1, 2, 4, 7]] * 2
    halved, clock = bound(colsample_bytree=0.5)
    (chosen,) = replay(backend, clock, halved.steps, [halved.output.tree], 8)
    assert (chosen.shape, {*chosen.ravel()}) == ((8, 2, 2), {1, 2, 4, 7})
    by_node, clock = bound(colsample_bynode=0.5)
    level = by_node.output.at_level(1, 0, 16, backend.to_device(np.int32([16])))
    ((drawn,),) = replay(backend, clock, level.steps, [level.output], 1)
    assert (np.flatnonzero(drawn.any(0)).tolist(), {*drawn.sum(1)}) == ([1, 2, 4, 7], {2})
    with pytest.raises(UserError, match="no feature 'f9'"):
        bound(features=("f9",))


def test_a_fraction_of_one_draws_nothing(cpu):
    streams = Streams(0)
    bound, _ = bind(cpu, 3, streams=streams, colsample_bytree=1, feature_weights=(1, 2, 3))
    assert (bound.output.tree, bound.output.at_level, list(bound.steps)) == (None, None, [])
    assert streams.state()["keys"] == {}
    assert bind(cpu, 3, colsample_bytree=0.5)[0].output.at_level is None
    assert bind(cpu, 3, colsample_bynode=0.5)[0].output.tree is None


@pytest.mark.parametrize("key", HALVES)
def test_more_members_than_the_set_has_is_an_error(cpu, key):
    with pytest.raises(UserError, match=rf"sampling\.{key} .* not 1\.1"):
        bind(cpu, 10, **{key: 1.1})


def test_nodes_draw_from_their_level_and_levels_from_their_tree(backend):
    tree = trees(backend, 43, outputs=2, colsample_bytree=0.5)[0]
    assert set(tree[0]) != set(tree[1])
    levels = set()
    for depth in range(3):
        place = {"outputs": 2, "output": 1, "depth": depth, "width": 4}
        (level,) = masks(backend, 43, **place, **{**HALVES, "colsample_bynode": 1})[0]
        nodes = masks(backend, 43, **place, **HALVES)[0]
        assert set(np.flatnonzero(level)) < set(tree[1])
        assert (nodes <= level).all()
        assert (len(tree[1]), level.sum(), nodes.sum(axis=1).tolist()) == (21, 10, [5] * 4)
        assert len(np.unique(nodes, axis=0)) > 1
        levels.add(level.tobytes())
    assert len(levels) == 3


def test_the_tree_set_is_ascending(backend):
    assert (np.diff(trees(backend, 700, 2, outputs=2, colsample_bytree=0.6)) > 0).all()


def test_without_weights_all_subsets_are_equally_likely(cpu):
    by_node = masks(cpu, 5, width=20_000, colsample_bynode=0.4)[0] @ 2 ** np.arange(5)
    by_tree = (2 ** trees(cpu, 5, 3000, colsample_bytree=0.4)[:, 0]).sum(axis=1)
    pairs = [subset for subset in range(32) if subset.bit_count() == 2]
    for drawn in (by_node, by_tree):
        assert_frequencies(drawn[:, None] == pairs, 0.1)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_each_weighted_draw_is_in_proportion_among_those_left(cpu, size):
    weights = np.array([1, 2, 5, 12.0])
    chances = np.zeros(4)
    for order in map(list, permutations(range(4), size)):
        left = weights.sum() - np.cumsum(weights[order]) + weights[order]
        chances[order] += np.prod(weights[order] / left)
    settings = {"colsample_bynode": size / 4, "feature_weights": tuple(weights)}
    assert_frequencies(masks(cpu, 4, width=20_000, **settings)[0], chances)


def test_zero_weights_share_the_places_left_over(cpu):
    drawn = masks(cpu, 6, width=5000, colsample_bynode=0.5, feature_weights=(0, 3, 0, 0, 9, 0))
    assert_frequencies(drawn[0], [0.25, 1, 0.25, 0.25, 1, 0.25])


def test_a_negative_weight_is_an_error(cpu):
    with pytest.raises(UserError, match=r"sampling\.feature_weights"):
        bind(cpu, 2, colsample_bytree=0.5, feature_weights=(1, -1))


def test_weights_follow_the_original_feature_at_every_stage(backend):
    weights = np.zeros(8)
    weights[[7, 2, 5, 4]] = 1e30, 1e20, 1e10, 1
    settings = {"rounds": 3, "feature_weights": tuple(weights), **HALVES}
    assert (trees(backend, 8, **settings) == [2, 4, 5, 7]).all()
    assert (masks(backend, 8, width=2, **settings) == np.eye(8)[7]).all()


@pytest.mark.parametrize("count", [0, 2, 4])
def test_there_must_be_one_weight_for_each_feature(cpu, count):
    with pytest.raises(UserError, match=f"has {count} weights, but the data has 3"):
        bind(cpu, 3, colsample_bytree=0.5, feature_weights=(1,) * count)


def test_a_nodes_draw_depends_on_seed_round_output_depth_and_slot_alone(cpu):
    def node(backend=cpu, rounds=1, slot=2, **changes):
        settings = {"outputs": 2, "width": 4, "colsample_bynode": 0.5, **changes}
        return masks(backend, 64, rounds, **settings)[-1, slot].tobytes()

    assert node() == node(CpuBackend(1)) == node(width=64, live=3)
    others = [node(streams=Streams(1)), node(rounds=2), node(output=1), node(depth=1), node(slot=3)]
    assert len({node(), *others}) == 6


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("features", "width"), [(1, 2), (136, 24), (257, 3), (50_000, 2)])
def test_both_back_ends_draw_the_same_bits(cpu, cuda, features, width, weighted):
    rng = np.random.default_rng(0)
    weights = tuple(rng.exponential(size=features) * (rng.random(features) < 0.4))
    settings = {"rounds": 2, "outputs": 2, "feature_weights": weights if weighted else None}
    settings |= HALVES
    place = {"output": 1, "depth": 5, "width": width + 1, "live": width}
    np.testing.assert_array_equal(*(trees(b, features, **settings) for b in (cpu, cuda)))
    on_cpu, on_cuda = (masks(b, features, **place, **settings)[:, :width] for b in (cpu, cuda))
    np.testing.assert_array_equal(on_cpu, on_cuda)
    assert (on_cuda.sum(axis=2) == max(1, features // 8)).all()
