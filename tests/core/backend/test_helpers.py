import numpy as np
import pytest

PROBE = "tests.core.backend.probe"
_RNG = np.random.default_rng(0)
EXPONENTS = np.r_[_RNG.uniform(-700, 700, 50_000), _RNG.normal(size=50_000), 0, -700, 700]
POSITIVES = np.r_[np.exp(EXPONENTS), 1 + _RNG.normal(size=1000) * 1e-9, 2.0 ** np.arange(-99, 99)]


def apply(backend, kernel, x, dtype=np.float64):
    out = backend.empty(len(x), dtype)
    backend.run(f"{PROBE}.{kernel}", backend.cover(len(x)), out, backend.to_device(x), len(x))
    return backend.to_host(out)


def draw(backend, key, first, count):
    bits, units = backend.empty(count, np.uint64), backend.empty(count, np.float64)
    backend.run(f"{PROBE}.draw", backend.cover(count), bits, units, key, first, count)
    return backend.to_host(bits), backend.to_host(units)


@pytest.mark.parametrize(
    ("kernel", "x", "exact", "error"),
    [("apply_exp", EXPONENTS, np.exp, 1e-12), ("apply_log", POSITIVES, np.log, 1e-13)],
)
def test_exp_and_log_are_accurate_and_the_same_on_both_devices(cpu, cuda, kernel, x, exact, error):
    result = apply(cpu, kernel, x)
    np.testing.assert_allclose(result, exact(x), rtol=error)
    assert apply(cuda, kernel, x).tobytes() == result.tobytes()


def test_exp_clamps_its_argument(backend):
    result = apply(backend, "apply_exp", np.array([np.inf, 1e9, -np.inf, np.nan]))
    np.testing.assert_allclose(result, np.exp([700, 700, -700, -700]), rtol=1e-12)


def test_narrowing_gives_no_subnormal(backend):
    result = apply(backend, "narrow", np.array([1e-40, -1e-31, -0.0, 2e-30, 0.1]), np.float32)
    assert result.tobytes() == np.array([0, 0, 0, 2e-30, 0.1], np.float32).tobytes()


def test_keys_sort_as_floats_do(backend):
    edges = np.array([0.0, -0.0, 1e-45, -1e-45, 1e-40, np.inf, -np.inf, np.nan, -np.nan], "f4")
    x = np.r_[edges, np.random.default_rng(1).integers(2**32, size=2000, dtype="u4").view("f4")]
    keys, missing = backend.empty(len(x), np.int32), backend.empty(len(x), bool)
    backend.run(
        f"{PROBE}.order", backend.cover(len(x)), keys, missing, backend.to_device(x), len(x)
    )
    keys, present = backend.to_host(keys), ~np.isnan(x)
    np.testing.assert_array_equal(backend.to_host(missing), ~present)
    ranks = [np.unique(values[present], return_inverse=True)[1] for values in (keys, x)]
    np.testing.assert_array_equal(*ranks)


def test_the_generator_is_splitmix64(backend):
    bits, _ = draw(backend, 0, 0, 3)
    assert bits.tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]


def test_draws_are_uniform_and_depend_only_on_key_and_id(cpu, cuda):
    key, first = 2**64 - 5, 2**40
    _, units = draw(cpu, key, first, 100_000)
    np.testing.assert_array_equal(draw(cuda, key, first + 7, 100_000 - 7)[1], units[7:])
    counts, _ = np.histogram(units, 10, (0, 1))
    assert counts.sum() == len(units)
    np.testing.assert_allclose(counts, 10_000, atol=400)
