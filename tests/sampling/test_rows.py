import numpy as np
import pytest

from stages.core.errors import UserError
from stages.core.rng import Streams
from stages.core.types import Gradients, Queries, Targets
from stages.sampling import SamplingParams, sample_rows
from tests.sampling.rounds import assert_frequencies, new_clock, replay

METHODS = ["uniform", "gradient_based", "query"]


def random_pairs(rows, outputs=1):
    rng = np.random.default_rng(rows)
    g = rng.normal(size=(outputs, rows)) * rng.lognormal(0, 1.5, (outputs, rows))
    return np.stack([g, rng.random((outputs, rows))], axis=2).astype(np.float32)


def draw(backend, pairs, subsample, method="uniform", rounds=1, seed=0, **targets):
    """`kept` and the pairs, with the round as their first axis."""
    clock = new_clock(backend)
    bound = sample_rows(
        Gradients(backend.to_device(pairs)),
        Targets(pairs.shape[1], None, **targets),
        SamplingParams(subsample, method),
        *(backend, clock, Streams(seed)),
    )
    buffers = bound.output.kept, bound.output.gradients.pairs
    return replay(backend, clock, bound.steps, buffers, rounds)


def mvs_chances(pairs, subsample):
    g, h = pairs.astype(np.float64).T
    size = np.where(h < 0, 0, np.sqrt(g**2 + 0.1 * h**2))
    low, high = 1e-40, 1e45
    for _ in range(200):
        middle = np.sqrt(low * high)
        enough = np.minimum(1, size / middle).sum() >= max(1, int(len(g) * subsample))
        low, high = (middle, high) if enough else (low, middle)
    return np.minimum(1, size / low)


@pytest.mark.parametrize("method", METHODS)
def test_keeping_every_row_launches_nothing_and_draws_nothing(cpu, method):
    gradients, streams = Gradients(random_pairs(5)), Streams(0)
    params = SamplingParams(1, method)
    bound = sample_rows(gradients, Targets(5, None), params, cpu, new_clock(cpu), streams)
    assert (bound.output.kept, list(bound.steps), streams.state()["keys"]) == (None, [], {})
    assert bound.output.gradients is gradients


def test_uniform_rows_are_independent_draws_and_are_not_rescaled(cpu):
    pairs = random_pairs(100, 2)
    kept, sampled = draw(cpu, pairs, 0.3, rounds=2000)
    assert_frequencies(kept, 0.3)
    assert_frequencies(kept[:, 0] & kept[:, 1], 0.09)
    assert_frequencies(kept[0::2] & kept[1::2], 0.09)
    assert kept.sum(axis=2).var() == pytest.approx(100 * 0.3 * 0.7, rel=0.1)
    np.testing.assert_array_equal(sampled[-1], pairs)


def test_a_rows_draw_depends_on_seed_round_and_global_row_alone(backend):
    whole = draw(backend, random_pairs(300), 0.5, rounds=2)[0]
    part = draw(backend, random_pairs(100), 0.5, rounds=2, first_row=200)[0]
    np.testing.assert_array_equal(part, whole[..., 200:])
    assert (whole[0] != whole[1]).any()
    assert (draw(backend, random_pairs(300), 0.5, seed=1)[0] != whole[0]).any()


def test_a_method_is_offered_or_refused_and_never_taken_for_uniform(cpu):
    pairs, queries = random_pairs(200), Queries(np.arange(0, 201, 10))
    kept = {draw(cpu, pairs, 0.5, method, queries=queries)[0].tobytes() for method in METHODS}
    assert len(kept) == len(METHODS)
    with pytest.raises(UserError, match=r"sampling\.sampling_method"):
        draw(cpu, pairs, 0.5, "goss")


def test_queries_are_kept_or_dropped_whole(cpu):
    starts = np.array([0, 1, 4, 90, 100])
    kept = draw(cpu, random_pairs(100), 0.6, "query", 2000, queries=Queries(starts))[0][:, 0]
    np.testing.assert_array_equal(kept, np.repeat(kept[:, starts[:-1]], np.diff(starts), axis=1))
    assert_frequencies(kept, 0.6)
    assert_frequencies(kept[:, 0] & kept[:, 1], 0.36)
    last = {"queries": Queries(starts[2:] - 4), "first_query": 2}
    part = draw(cpu, random_pairs(96), 0.6, "query", 20, **last)[0][:, 0]
    np.testing.assert_array_equal(part, kept[:20, 4:])


def test_sampling_queries_needs_queries(cpu):
    with pytest.raises(UserError, match="sampling_method=query needs query ids"):
        draw(cpu, random_pairs(5), 0.5, "query")


@pytest.mark.parametrize("subsample", [0.001, 0.3, 0.95])
@pytest.mark.parametrize("shape", ["skewed", "tied", "two values", "outlier", "mostly zero"])
def test_gradient_based_rows_are_divided_by_their_chance(backend, subsample, shape):
    pairs = random_pairs(600, 2)
    if shape == "tied":
        pairs[:] = 0.5, 0.25
    elif shape == "two values":
        pairs[:, :180], pairs[:, 180:] = (4, 0), (1, 0)
    elif shape == "outlier":
        pairs *= np.float32(1e-12)
        pairs[:, 0, 0] = 1e30
    elif shape == "mostly zero":
        pairs[:, 180:] = 0
    kept, sampled = draw(backend, pairs, subsample, "gradient_based", rounds=2)
    for output, own in enumerate(pairs):
        chances, chosen = mvs_chances(own, subsample), kept[-1, output] == 1
        assert chosen[chances == 1].all()
        assert not chosen[chances == 0].any()
        expected = own[chosen] / chances[chosen, None]
        np.testing.assert_allclose(sampled[-1, output, chosen], expected, rtol=1e-6)
        assert not sampled[-1, output, ~chosen].any()


def test_gradient_based_frequencies_match_theory_and_skip_negative_hessians(cpu):
    pairs = random_pairs(60)
    pairs[0, :3] = (9, -1), (99, 0), (0, 0)
    kept = draw(cpu, pairs, 0.4, "gradient_based", rounds=2000)[0][:, 0]
    assert kept[:, :3].mean(axis=0).tolist() == [0, 1, 0]
    assert_frequencies(kept, mvs_chances(pairs[0], 0.4))
    assert kept.sum(axis=1).mean() == pytest.approx(24, abs=0.3)


def test_gradient_based_sampling_of_all_zero_gradients_keeps_nothing(backend):
    kept, sampled = draw(backend, np.zeros((1, 9, 2), np.float32), 0.5, "gradient_based")
    assert not kept.any()
    assert not sampled.any()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rows", [1, 20_001])
def test_both_back_ends_draw_the_same_bits(cpu, cuda, method, rows):
    pairs = random_pairs(rows, 2)
    pairs[0, 5::40], pairs[1, 7::40] = (1e-41, -1e-42), (3, -2)
    queries = Queries(np.unique(np.r_[0, np.arange(0, rows, 700), rows // 3, rows]))
    on_cpu, on_cuda = (
        draw(b, pairs, 0.4, method, 2, queries=queries, first_row=2**33, first_query=7)
        for b in (cpu, cuda)
    )
    assert [array.tobytes() for array in on_cpu] == [array.tobytes() for array in on_cuda]


@pytest.mark.parametrize(
    "setting",
    [
        {"subsample": 0},
        {"subsample": float("nan")},
        {"colsample_bytree": 1.1},
        {"colsample_bylevel": -1},
        {"colsample_bynode": 2},
        {"sampling_method": "goss"},
        {"feature_weights": (1, -1)},
        {"feature_weights": (1, float("inf"))},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(UserError, match=rf"sampling\.{next(iter(setting))}"):
        SamplingParams(**setting)
