import numpy as np
import pytest

from tests.core.ranking.samples import AROUND_CHUNKS, Rows, graded, run, some_weights
from tests.reference import ranking as reference

REFERENCE_NAMES = {
    "lambdarank_num_pair_per_sample": "top",
    "ndcg_exp_gain": "exponential",
    "lambdarank_score_normalization": "by_gap",
    "lambdarank_normalization": "normalise",
}
OPTIONS = [
    {},
    {"lambdarank_num_pair_per_sample": 1},
    {"lambdarank_num_pair_per_sample": 40, "ndcg_exp_gain": False},
    {"lambdarank_num_pair_per_sample": 1000, "lambdarank_normalization": False},
    {"lambdarank_num_pair_per_sample": 10, "lambdarank_score_normalization": False},
]
EVERY_SHORT_LENGTH = (70, *range(1, 35), *range(34, 0, -1), *[2, 11, 32] * 15)


def plain_gradients(rows, **options):
    options = {REFERENCE_NAMES[key]: value for key, value in options.items()}
    return np.concatenate(
        reference.by_query(reference.lambdamart, rows.starts, rows.scores, rows.labels, **options)
    )


def assert_close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=2e-5, atol=1e-6 * np.abs(wanted).max())


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("spread", [0, 1, 5, 200])
@pytest.mark.parametrize("sizes", [AROUND_CHUNKS, EVERY_SHORT_LENGTH], ids=["chunks", "short"])
def test_gradients_match_plain_numpy_and_have_the_same_bits_on_both_devices(
    cpu, cuda, options, spread, sizes
):
    rows = graded(sizes, spread=spread)
    found = rows.gradients(cpu, **options)
    assert_close(found, plain_gradients(rows, **options))
    assert rows.gradients(cuda, **options).tobytes() == found.tobytes()


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("weighted", [False, True])
def test_gradients_match_xgboost(cpu, options, weighted):
    xgboost = pytest.importorskip("xgboost")
    rows = graded()
    rows.query_weights = some_weights(len(rows.starts) - 1) if weighted else None
    assert_close(
        rows.gradients(cpu, **options),
        rows.xgboost_gradients(xgboost, objective="rank:ndcg", **options),
    )


def test_query_and_row_weights_multiply(cpu, cuda):
    rows = graded()
    plain = rows.gradients(cpu)
    rows.weights, rows.query_weights = some_weights(len(plain)), some_weights(len(rows.starts) - 1)
    by_query = np.repeat(rows.query_weights / rows.query_weights.mean(), np.diff(rows.starts))
    found = rows.gradients(cpu)
    assert_close(found, plain * (by_query * rows.weights / rows.weights.mean())[:, None])
    assert rows.gradients(cuda).tobytes() == found.tobytes()


def test_a_query_may_be_longer_than_a_sorted_run_or_empty(backend):
    rows = graded((0, 2100, 7))
    assert_close(rows.gradients(backend), plain_gradients(rows))


def test_a_query_gets_the_same_bits_whatever_its_neighbours(cpu):
    rows = graded((20, 500))
    alone = Rows(rows.scores[:20], rows.labels[:20])
    assert rows.gradients(cpu)[:20].tobytes() == alone.gradients(cpu).tobytes()


def test_a_round_leaves_nothing_for_the_next(backend):
    earlier, later = graded(), graded()
    later.scores = later.scores[::-1].copy()
    scores = earlier.margins(backend)
    bound = earlier.bind_gradients(backend, scores)
    run(bound)
    backend.assign(scores.margins, later.scores[None])
    assert backend.to_host(run(bound).pairs).tobytes() == later.gradients(backend).tobytes()


@pytest.mark.parametrize("label", [0, 3])
def test_equal_labels_give_no_gradient(backend, label):
    rows = graded()
    rows.labels[:] = label
    assert not rows.gradients(backend).any()


@pytest.mark.parametrize("spread", [1e-41, 1e20, np.inf])
def test_extreme_scores_and_labels_give_finite_and_equal_bits(cpu, cuda, spread):
    rows = graded()
    rows.scores = (np.where(rows.scores, rows.scores, 1) * spread).astype(np.float32)
    rows.labels[::50], rows.labels[1::9] = 31, 1e-40
    found = rows.gradients(cpu)
    assert np.isfinite(found).all()
    assert found.any()
    assert rows.gradients(cuda).tobytes() == found.tobytes()
