import math

import numpy as np
import pytest

from stages.core.statistics.mean import mean, weighted_sum


@pytest.mark.parametrize("magnitude", [1e-25, 1, 1e30])
def test_sums_are_accurate_and_ignore_order_and_device(cpu, cuda, magnitude):
    random = np.random.default_rng(0)
    values = random.standard_cauchy(5000) * magnitude
    weights = random.random(5000, np.float32)
    total = weighted_sum(values, weights, cpu)
    assert total == pytest.approx(math.fsum(values * weights), rel=1e-13, abs=0)
    moved = random.permutation(5000)
    assert weighted_sum(*map(cuda.to_device, (values[moved], weights[moved])), cuda) == total


@pytest.mark.parametrize(
    ("values", "wanted"),
    [([], 0), ([0, 0], 0), ([1, 2, -6], -1), ([1, np.inf], np.inf), ([1, np.nan], np.nan)],
)
def test_means_at_the_edges(backend, values, wanted):
    found = mean(backend.to_device(np.array(values, np.float32)), None, backend)
    np.testing.assert_equal(found, wanted)
