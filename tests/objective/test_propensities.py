from dataclasses import replace

import numpy as np
import pytest

from stages.core.errors import UserError
from stages.evaluation import EvaluationParams
from stages.growth import TreeParams
from stages.ingest.examples.clicks import simulated_clicks
from stages.objective import ObjectiveParams, objective_warnings
from stages.training import Settings, train
from tests.core.ranking.samples import Rows, graded
from tests.reference import ranking as reference

RANKERS = ["ndcg", "pairwise", "map", "yetirank", "query_rmse", "xendcg"]


def log(one_click=False):
    rows, random = graded((5, 40, 9, 12)), np.random.default_rng(2)
    rows.labels = (rows.labels > 0).astype(np.float32)
    if one_click:
        rows.labels[:], rows.labels[rows.starts[:-1] + 3] = 0, 1
    rows.propensities = random.uniform(0.02, 1, len(rows.labels)).astype(np.float32)
    return rows


@pytest.mark.parametrize("name", RANKERS)
def test_a_lone_click_weighs_its_query_by_one_over_its_propensity_or_the_floor(cpu, cuda, name):
    rows, options = log(one_click=True), {"name": f"rank:{name}", "propensity_floor": 0.1}
    rows.propensities[3] = 0.001
    weights = 1 / rows.propensities[rows.labels > 0].clip(0.1)
    weighted = Rows(rows.scores, rows.labels, rows.starts, query_weights=weights)
    found = rows.gradients(cpu, **options)
    np.testing.assert_allclose(found, weighted.gradients(cpu, **options), rtol=1e-5, atol=1e-7)
    assert rows.gradients(cuda, **options).tobytes() == found.tobytes()
    means = (each.evaluate(cpu, "ndcg@5", "mrr", **options).means for each in (rows, weighted))
    assert next(means) == pytest.approx(next(means))


def test_each_pair_is_weighed_by_its_click(cpu, cuda):
    rows = log()
    plain = {"lambdarank_normalization": False, "lambdarank_score_normalization": False}
    options = {"name": "rank:pairwise", "lambdarank_num_pair_per_sample": 99, **plain}
    queries = np.arange(4).repeat(np.diff(rows.starts))
    is_pair = (rows.labels[:, None] > rows.labels) & (queries[:, None] == queries)
    pulls = is_pair / (1 + np.exp(rows.scores[:, None] - rows.scores)) / rows.propensities[:, None]
    found, wanted = rows.gradients(cpu, **options), pulls.sum(axis=0) - pulls.sum(axis=1)
    np.testing.assert_allclose(found[:, 0] / found[0, 0], wanted / wanted[0], rtol=1e-4)
    assert rows.gradients(cuda, **options).tobytes() == found.tobytes()


def test_ndcg_divides_each_gain_by_its_propensity(backend):
    rows = log()
    rows.labels[::4] *= 3
    gains = reference.gains(rows.labels)
    weighted = gains / rows.propensities
    values = reference.by_query(
        reference.ndcg, rows.starts, rows.scores, weighted, cutoff=5, exponential=False
    )
    weights = np.add.reduceat(weighted, rows.starts[:-1]) / np.add.reduceat(gains, rows.starts[:-1])
    found = rows.evaluate(backend, "ndcg@5")
    assert found.means["ndcg@5"] == pytest.approx(np.average(values, weights=weights))
    np.testing.assert_allclose(found.query_weights, weights / weights.mean(), rtol=1e-6)


def test_equal_propensities_change_no_metric_but_keep_runs_from_being_paired(cpu):
    rows = log()
    rows.labels[:5], rows.propensities[:] = 0, 0.25
    found, plain = (
        r.evaluate(cpu, "ndcg", "map") for r in (rows, replace(rows, propensities=None))
    )
    assert found.means == pytest.approx(plain.means)
    assert found.data_digest != plain.data_digest


def test_true_propensities_undo_the_bias_of_a_log(cpu):
    clicks, grades = simulated_clicks("train", cpu), simulated_clicks("valid", cpu)
    chances = (1 / (clicks.targets.positions + 1)).astype(np.float32)
    known = replace(clicks, targets=replace(clicks.targets, propensities=chances))
    settings = Settings(15, tree=TreeParams(max_depth=3), evaluation=EvaluationParams(("ndcg",)))
    biased, corrected = (
        train(d, settings, cpu, grades).history[-1]["ndcg"] for d in (clicks, known)
    )
    assert corrected > biased + 0.03


def test_correcting_twice_is_refused(cpu):
    with pytest.raises(UserError, match="would correct twice"):
        log().task(cpu, lambdarank_unbiased=True)


@pytest.mark.parametrize(
    ("column", "options", "said"),
    [
        ("positions", {}, "set objective.lambdarank_unbiased=true"),
        ("positions", {"name": "rank:yetirank"}, "objective.name=rank:ndcg and"),
        ("positions", {"lambdarank_unbiased": True}, None),
        ("propensities", {"name": "binary:logistic"}, "data.propensity has no effect"),
        ("propensities", {"propensity_floor": 0.1}, None),
        ("weights", {"propensity_floor": 0.1}, "without data.propensity"),
    ],
)
def test_what_is_given_but_unused_is_warned_of(cpu, column, options, said):
    rows = Rows(np.zeros(2), np.array([0, 1]), **{column: np.ones(2)})
    warnings = objective_warnings(rows.targets(cpu), rows.task(cpu, **options))
    assert [said in warning for warning in warnings] == [True] * bool(said)


def test_the_floor_must_be_a_chance():
    with pytest.raises(UserError, match="propensity_floor must be"):
        ObjectiveParams(propensity_floor=0)
