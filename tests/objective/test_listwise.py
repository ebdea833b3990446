from itertools import pairwise

import numpy as np
import pytest

from stages.core.errors import UserError
from stages.core.rng import Streams
from stages.objective import ObjectiveParams
from stages.objective.ranking.yetirank import TOP_WEIGHT
from tests.core.ranking.samples import Rows, graded, run, some_weights
from tests.reference import listwise as reference

NAMES = ["rank:yetirank", "rank:query_rmse", "rank:xendcg"]


def plain_gradients(name, rows, yetirank_draws=10, yetirank_decay=0.85):
    ids, found = np.arange(len(rows.labels)), []
    (stream,) = reference.split_mix(Streams(0).key(name.removeprefix("rank:")), 0)
    draws = reference.split_mix(stream, np.arange(yetirank_draws))
    noise = np.array([((reference.split_mix(key, ids) >> 41) + 0.5) / 2**23 for key in draws])
    slack = (reference.split_mix(stream, ids) >> 11) / 2**53
    weights = np.ones(len(ids)) if rows.weights is None else rows.weights / rows.weights.mean()
    for own in (slice(start, end) for start, end in pairwise(rows.starts) if start < end):
        query = rows.scores[own], rows.labels[own]
        if name == "rank:yetirank":
            pairs = reference.yetirank(*query, noise[:, own], yetirank_decay) * TOP_WEIGHT / 0.15
        elif name == "rank:xendcg":
            pairs = reference.xendcg(*query, slack[own])
        else:
            pairs = reference.query_rmse(*query, weights[own])
        found.append(pairs)
    if rows.query_weights is not None:
        by_query = rows.query_weights / rows.query_weights.mean()
        weights = weights * np.repeat(by_query, np.diff(rows.starts))
    return np.concatenate(found) * weights[:, None]


def assert_matches(cpu, cuda, name, rows, **options):
    found, wanted = (
        rows.gradients(cpu, name=name, **options),
        plain_gradients(name, rows, **options),
    )
    np.testing.assert_allclose(found, wanted, rtol=2e-5, atol=2e-6 * max(np.abs(wanted).max(), 1))
    assert rows.gradients(cuda, name=name, **options).tobytes() == found.tobytes()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("spread", [0, 1, 20])
def test_gradients_match_plain_numpy_and_have_the_same_bits_on_both_devices(
    cpu, cuda, name, spread
):
    assert_matches(cpu, cuda, name, graded(spread=spread))


@pytest.mark.parametrize("name", NAMES)
def test_query_and_row_weights_count(cpu, cuda, name):
    rows = graded()
    rows.weights = some_weights(len(rows.labels))
    rows.query_weights = some_weights(len(rows.starts) - 1)
    assert_matches(cpu, cuda, name, rows)


@pytest.mark.parametrize("name", NAMES)
def test_a_query_may_be_longer_than_a_sorted_run_or_empty(cpu, cuda, name):
    options = {"yetirank_draws": 1, "yetirank_decay": 0.999} if name == "rank:yetirank" else {}
    assert_matches(cpu, cuda, name, graded((0, 2100, 7)), **options)


def test_yetirank_without_decay_pulls_only_on_the_top_pair(cpu, cuda):
    assert_matches(cpu, cuda, "rank:yetirank", graded(), yetirank_draws=2, yetirank_decay=0.0)


def test_a_query_without_weight_has_no_mean_error(backend):
    rows = graded((5, 9))
    rows.weights = np.r_[np.zeros(5), np.ones(9)]
    assert not rows.gradients(backend, name="rank:query_rmse")[:5].any()


@pytest.mark.parametrize("name", NAMES)
def test_a_round_leaves_nothing_for_the_next(cpu, name):
    rows = graded()
    bound = rows.bind_gradients(cpu, rows.margins(cpu), name=name)
    assert run(bound).pairs.tobytes() == run(bound).pairs.tobytes()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("spread", [1e-41, np.inf])
def test_extreme_scores_and_labels_give_finite_and_equal_bits(cpu, cuda, name, spread):
    rows = graded((5, 70))
    rows.scores = (np.where(rows.scores, rows.scores, 1) * spread).astype(np.float32)
    rows.labels[::50], rows.labels[1::9] = 31, 1e-40
    found = rows.gradients(cpu, name=name)
    assert np.isfinite(found).all()
    assert rows.gradients(cuda, name=name).tobytes() == found.tobytes()


@pytest.mark.parametrize(
    "options",
    [*({"name": name} for name in NAMES), {}, {"lambdarank_pair_method": "mean"}],
    ids=str,
)
def test_label_gain_is_linear_gain_on_the_labels_entries(backend, options):
    rows, table = graded((5, 70)), (0, 40, 0.5, 0.5, 900)
    looked_up = Rows(rows.scores, np.array(table)[rows.labels.astype(int)], rows.starts)
    given, linear = {"label_gain": table, **options}, {"ndcg_exp_gain": False, **options}
    np.testing.assert_array_equal(
        rows.gradients(backend, **given), looked_up.gradients(backend, **linear)
    )
    wanted = looked_up.evaluate(backend, "ndcg@3", **linear).means
    assert rows.evaluate(backend, "ndcg@3", **given).means == wanted


@pytest.mark.parametrize("label", [3, 0.5])
def test_a_label_without_a_gain_is_refused_with_its_row(cpu, label):
    rows = Rows(np.zeros(3), np.array([0, label, 2]))
    with pytest.raises(UserError, match=f"Row 2 .* label {label}.* whole labels from 0 to 2"):
        rows.task(cpu, label_gain=(0, 1, 3))


@pytest.mark.parametrize("gains", [(), (1, 1), (0, -1), (0, np.inf), (0, np.nan)])
def test_gains_that_cannot_rank_are_refused(gains):
    with pytest.raises(UserError, match="label_gain must list"):
        ObjectiveParams(label_gain=gains)
