import json

import numpy as np
import pytest

from stages.core.rng import Streams
from stages.core.stage import Clock
from stages.objective import ObjectiveParams, gradients
from tests.core.ranking.samples import Rows, graded, run, some_weights

NAMES = ("rank:ndcg", "rank:map", "rank:pairwise")
SIZES = (1, 2, 5, 33, 70)
MEAN = {"lambdarank_pair_method": "mean"}
UNBIASED = {"lambdarank_unbiased": True}
PLAIN = {"lambdarank_normalization": False, "lambdarank_score_normalization": False}


def rows_for(name, sizes=SIZES, **options):
    rows = graded(sizes, **options)
    if name == "rank:map":
        rows.labels = (rows.labels > 1).astype(np.float32)
    return rows


def rounds_of(rows, backend, count, seed=0, first_row=0, **options):
    """Each round's gradients at unchanging scores, and the state left after the last."""
    clock, task = Clock(backend.zeros(1, np.int64)), rows.task(backend, **options)
    inputs = (rows.margins(backend), rows.targets(backend, first_row=first_row), task)
    bound = gradients(*inputs, ObjectiveParams(**options), backend, clock, Streams(seed))
    found = []
    for _ in range(count):
        found.append(backend.to_host(run(bound).pairs)[0].copy())
        backend.tick(clock)()
    return np.array(found), {key: backend.to_host(value) for key, value in bound.state.items()}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "options",
    [{}, {"lambdarank_num_pair_per_sample": 40, **PLAIN}, MEAN, UNBIASED, MEAN | UNBIASED],
)
def test_both_devices_give_the_same_bits(cpu, cuda, name, options):
    rows = rows_for(name, (0, *SIZES), spread=30 if options == UNBIASED else 1)
    rows.weights, rows.query_weights = some_weights(len(rows.labels)), some_weights(6)
    (found, state), (on_cuda, cuda_state) = (
        rounds_of(rows, backend, 3, name=name, **options) for backend in (cpu, cuda)
    )
    assert found.any()
    assert on_cuda.tobytes() == found.tobytes()
    np.testing.assert_equal(cuda_state, state)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("options", [{}, {"lambdarank_num_pair_per_sample": 3}, PLAIN])
def test_top_k_gradients_match_xgboost(cpu, name, options):
    rows = rows_for(name)
    rows.query_weights = some_weights(len(SIZES))
    wanted = rows.xgboost_gradients(pytest.importorskip("xgboost"), objective=name, **options)
    # Debiasing changes nothing in its first round, and takes rank:ndcg through these kernels.
    for more in ({}, UNBIASED):
        found = rows.gradients(cpu, name=name, **options, **more)
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=2e-6)


@pytest.mark.parametrize("name", NAMES)
def test_sampled_pairs_match_xgboost_on_average(cpu, name):
    rows, options = rows_for(name, (4, 12)), {**MEAN, "lambdarank_num_pair_per_sample": 20_000}
    wanted = rows.xgboost_gradients(pytest.importorskip("xgboost"), objective=name, **options)
    found = rows.gradients(cpu, name=name, **options)
    np.testing.assert_allclose(found, wanted, rtol=0.05, atol=0.01 * abs(wanted).max())


def test_draws_follow_the_seed_the_round_and_the_global_row(cpu):
    rows, options = graded((20, 30)), {"name": "rank:pairwise", **MEAN}
    found, _ = rounds_of(rows, cpu, 2, **options)
    assert (found[0] != found[1]).any()
    assert (found != rounds_of(rows, cpu, 2, seed=1, **options)[0]).any()
    second = Rows(rows.scores[20:], rows.labels[20:])
    assert (found[:, 20:] == rounds_of(second, cpu, 2, first_row=20, **options)[0]).all()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("norm", [0.0, 1.0])
def test_position_bias_follows_xgboosts_over_rounds(cpu, name, norm):
    rows = rows_for("rank:map", (12,) * 60)
    options = {**UNBIASED, "lambdarank_num_pair_per_sample": 8, "lambdarank_bias_norm": norm}
    booster, matrix = rows.xgboost(pytest.importorskip("xgboost"), objective=name, eta=0, **options)
    for round in range(3):
        booster.update(matrix, round)
    saved = json.loads(booster.save_raw("json"))["learner"]["objective"]
    _, state = rounds_of(rows, cpu, 3, name=name, **options)
    np.testing.assert_allclose(state["position_bias"], [saved["ti+"], saved["tj-"]], rtol=1e-4)


def test_a_position_column_stands_in_for_input_order(backend):
    random = np.random.default_rng(0)
    rows = Rows(random.normal(size=60), random.integers(0, 2, 60), np.arange(0, 61, 6))
    moved = (
        random.permuted(np.tile(np.arange(6), (10, 1)), axis=1) + rows.starts[:-1, None]
    ).ravel()
    shuffled = Rows(rows.scores[moved], rows.labels[moved], rows.starts, positions=moved % 6 + 1)
    found, wanted = (rounds_of(each, backend, 3, **UNBIASED)[0] for each in (shuffled, rows))
    assert (wanted[0] != wanted[2]).any()
    np.testing.assert_array_equal(found, wanted[:, moved])


@pytest.mark.parametrize("options", [{"name": "rank:map"}, MEAN | UNBIASED])
def test_a_query_of_100_000_rows_among_tiny_ones(cpu, options):
    found = rows_for("rank:map", (2, 100_000, 3)).gradients(cpu, **options).astype(float)
    assert abs(found[:, 0].sum()) < 1e-6 * abs(found[:, 0]).sum()
    assert (found[:, 1] >= 0).all()


@pytest.mark.parametrize("spread", [0, 1e-41, 1e-30, 1e36])
@pytest.mark.parametrize("options", [{"name": "rank:pairwise"}, UNBIASED | PLAIN, MEAN | UNBIASED])
def test_extreme_scores_give_finite_gradients_and_the_same_bits(cpu, cuda, spread, options):
    rows = graded(SIZES, spread)
    found, on_cuda = (rounds_of(rows, backend, 3, **options)[0] for backend in (cpu, cuda))
    assert np.isfinite(found).all()
    assert on_cuda.tobytes() == found.tobytes()
