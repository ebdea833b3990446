from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import stats

from stages.analysis.comparison import paired, paired_test
from stages.analysis.comparison.paired import Terms, holm, randomisation_p
from stages.core.errors import UserError
from stages.core.rng import Streams
from stages.core.types import Evaluation


def interval(differences, **groupings):
    terms = Terms(differences, np.ones(len(differences)))
    return paired.tested(terms, groupings, 0.95, 200, Streams(0))


def test_the_p_value_is_near_that_of_every_possible_swap():
    for terms in np.random.default_rng(0).normal(0.3, 1, (3, 12)).round(1):
        sums = np.array(list(product([-1, 1], repeat=12))) @ terms
        exact = (np.abs(sums) >= abs(terms.sum()) - 1e-9).mean()
        assert randomisation_p(terms, 40_000, Streams(0)) == pytest.approx(exact, abs=0.008)


def test_a_paired_test_agrees_with_student_s():
    values = np.random.default_rng(1).normal(0.512, 0.1, 400), np.full(400, 0.5)
    model, baseline = (Evaluation({"m": each.mean()}, {"m": each}) for each in values)
    expected, found = stats.ttest_rel(*values), paired_test(model, baseline)
    assert found.p_value == pytest.approx(expected.pvalue, abs=1e-3)
    assert found.interval == pytest.approx(tuple(expected.confidence_interval()), abs=1e-5)
    with pytest.raises(UserError, match="same queries"):
        paired_test(model, replace(baseline, data_digest="other"))


def test_the_interval_is_the_jackknife_s_over_the_widest_grouping():
    rng = np.random.default_rng(0)
    users, noise = rng.integers(60, size=3000), rng.integers(500, size=3000)
    differences = rng.normal(size=60)[users] + rng.normal(size=3000)
    found, mean = interval(differences, user=users, noise=noise), differences.mean()
    moves = np.array([differences[users != user].mean() - mean for user in range(60)])
    reach = stats.t.ppf(0.975, 59) * np.sqrt(59 / 60 * np.square(moves).sum())
    assert (found.grouping, found.units) == ("user", 60)
    assert found.interval == pytest.approx((mean - reach, mean + reach), abs=0.02 * reach)


def test_crossed_groupings_both_widen_the_interval():
    rng = np.random.default_rng(0)
    users, texts = rng.integers(200, size=(2, 9000))
    differences = rng.normal(size=200)[users] + rng.normal(size=200)[texts]
    one, both = (np.ptp(interval(differences, a=users, b=b).interval) for b in (users, texts))
    assert both / one == pytest.approx(np.sqrt(2), abs=0.15)


def test_equal_runs_have_no_difference():
    found = interval(np.zeros(30))
    assert (found.interval, found.p_value) == ((0, 0), 1)


def test_holm_s_correction():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
    assert holm([]) == []
