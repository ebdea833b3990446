from itertools import product

import numpy as np
import pytest

from stages.analysis.comparison.paired import bootstrap_interval, randomisation_p
from stages.core.rng import Streams


def test_the_p_value_is_near_that_of_every_possible_swap():
    rng = np.random.default_rng(0)
    differences, weights = rng.normal(0.3, 1, (3, 12)).round(1), rng.integers(1, 4, 12) * 1.0
    terms = differences * weights
    sums = np.array(list(product([-1, 1], repeat=12))) @ terms.T
    exact = (np.abs(sums) >= np.abs(terms.sum(axis=1)) - 1e-9).mean(axis=0)
    found = randomisation_p(differences, weights, 40_000, Streams(0))
    np.testing.assert_allclose(found, exact, atol=0.008)


def test_the_interval_is_near_the_normal_one_for_many_queries():
    rng = np.random.default_rng(0)
    differences, weights = rng.normal(0.02, 0.1, (2, 900)), rng.integers(1, 9, 900) * 1.0
    means = differences @ weights / weights.sum()
    errors = np.linalg.norm((differences - means[:, None]) * weights, axis=1) / weights.sum()
    expected = means[:, None] + 1.645 * errors[:, None] * [-1, 1]
    found = bootstrap_interval(differences, weights, 0.9, 5000, Streams(0))
    np.testing.assert_allclose(found, expected, atol=0.1 * errors.min())


def test_equal_runs_have_no_difference():
    same, weights = np.zeros((1, 30)), np.ones(30)
    assert randomisation_p(same, weights, 200, Streams(0)).tolist() == [1]
    assert bootstrap_interval(same, weights, 0.95, 200, Streams(0)).tolist() == [[0, 0]]


def test_the_seed_decides_the_draws():
    differences, weights = np.sin(np.arange(50))[None], np.ones(50)
    first, again, other = (
        bootstrap_interval(differences, weights, 0.95, 500, Streams(seed)).tolist()
        for seed in (0, 0, 1)
    )
    assert first == again != other
    assert first[0] == pytest.approx([-0.2, 0.2], abs=0.04)
