import numpy as np
import pytest

from stages.core.errors import UserError
from stages.core.statistics import bind_quantiles, mean, median, quantile, weight_units
from tests.core.ranking.samples import run

ALPHAS = (0, 0.07, 0.5, 0.999, 1)


def vector(backend, values):
    return backend.to_device(np.array(values, np.float32))


def first_past(values, weights, alpha):
    order = values.argsort()
    through = weights[order].cumsum()
    return values[order][np.argmax(through >= alpha * through[-1] - 1e-9)]


@pytest.mark.parametrize("count", [1, 2, 9, 5000])
def test_the_unweighted_quantile_is_interpolated(backend, count):
    values = np.random.default_rng(count).standard_cauchy(count).round(2).astype(np.float32)
    found = [quantile(vector(backend, values), alpha, None, backend) for alpha in ALPHAS]
    assert found == pytest.approx(np.quantile(values.astype(float), ALPHAS, method="weibull"))


def test_the_weighted_quantile_is_one_of_the_values(backend):
    values = np.random.default_rng(0).normal(size=100).astype(np.float32)
    for weights in (np.ones(100), np.arange(100) % 7 + 0.25):
        for alpha in ALPHAS:
            found = quantile(vector(backend, values), alpha, vector(backend, weights), backend)
            assert found == first_past(values, weights, alpha)


def test_the_median_is_by_column_under_shared_weights(backend):
    columns = vector(backend, [[1, 2, 3, 4], [-10, -20, -30, -40]])
    assert median(columns, None, backend) == [2.5, -25]
    assert median(columns, vector(backend, [1, 1, 1, 1]), backend) == [2, -30]
    assert median(columns, vector(backend, [0, 1, 1, 5]), backend) == [4, -40]


def test_nothing_has_no_quantile_and_alpha_is_checked(backend):
    assert np.isnan(quantile(vector(backend, []), 0.5, None, backend))
    for alpha in (-0.1, 1.1, np.nan):
        with pytest.raises(UserError, match="from 0 to 1"):
            quantile(vector(backend, [1]), alpha, None, backend)
    with pytest.raises(UserError, match="at least one column"):
        median(backend.empty((0, 2), np.float32), vector(backend, [1, 1]), backend)


def test_the_mean_does_not_overflow_and_is_zero_when_empty(backend):
    assert mean(vector(backend, [3e38] * 9), None, backend) == float(np.float32(3e38))
    assert mean(vector(backend, []), None, backend) == 0


@pytest.mark.parametrize("segment_count", [7, 4100])
@pytest.mark.parametrize("weighted", [False, True])
def test_segments_have_their_own_quantiles_on_both_devices(cpu, cuda, segment_count, weighted):
    random = np.random.default_rng(1)
    values = random.normal(size=30_000).round(3).astype(np.float32)
    weights = random.integers(1, 9, len(values)).astype(np.float32)
    used = [0, 3, segment_count - 1]
    segments = random.choice([-1, *used], len(values)).astype(np.int32)

    def quantiles(backend):
        units = weight_units(vector(backend, weights), backend) if weighted else None
        at = bind_quantiles(
            vector(backend, values), units, backend, backend.to_device(segments), segment_count
        )
        run(at(0.9))
        return backend.to_host(run(at(0.3)))

    found = quantiles(cpu)
    np.testing.assert_array_equal(quantiles(cuda), found)
    assert np.flatnonzero(~np.isnan(found)).tolist() == used
    for segment in used:
        own = values[segments == segment].astype(float)
        plain = np.quantile(own, 0.3, method="weibull")
        wanted = first_past(own, weights[segments == segment], 0.3) if weighted else plain
        assert found[segment] == pytest.approx(wanted, rel=1e-12)
