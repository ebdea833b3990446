import numpy as np
import pytest

from stages.core.errors import UserError
from stages.core.types import Queries
from stages.cuts import CutParams, landmarks, quantile_cuts
from tests.cuts.samples import dataset, mixed_features
from tests.reference.cuts import feature_cuts

LARGEST = np.finfo(np.float32).max


def cuts_of(backend, values, max_bin=256, **options):
    return quantile_cuts(dataset(backend, values, **options), CutParams(max_bin), backend)


def assert_follows_definition(cuts, values, bins, weights=None):
    for feature, column in enumerate(values.T):
        least, expected = feature_cuts(column, bins, weights)
        own = cuts.values[cuts.ptrs[feature] : cuts.ptrs[feature + 1]]
        np.testing.assert_array_equal(own.view(np.int32), expected.view(np.int32), f"f{feature}")
        assert cuts.min_values[feature] == least


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("rows", "max_bin"), [(1, 4), (33, 2), (700, 7), (1500, 255), (900, 400)])
def test_cuts_follow_their_definition_bit_for_bit(backend, rows, max_bin, weighted):
    values = mixed_features(rows, seed=rows)
    weights = np.random.default_rng(1).integers(0, 5, rows) if weighted else None
    cuts = cuts_of(backend, values, max_bin, weights=weights)
    assert_follows_definition(cuts, values, max_bin, weights)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("long_feature", [1, 10**9])
@pytest.mark.parametrize("entry_bytes", [8, 12_000])
def test_grouping_of_features_changes_nothing(
    backend, monkeypatch, weighted, long_feature, entry_bytes
):
    monkeypatch.setattr(landmarks, "_LONG_FEATURE", long_feature)
    monkeypatch.setattr(landmarks, "_ENTRY_BYTES", entry_bytes)
    values = mixed_features(500, 13)
    weights = np.arange(500) % 4 if weighted else None
    assert_follows_definition(cuts_of(backend, values, 16, weights=weights), values, 16, weights)


@pytest.mark.parametrize("least", [-20, -7, -3, 0, 1])
def test_distinct_counts_around_max_bin(backend, least):
    steps = np.arange(60)
    values = np.stack([least + steps**2 // 7 % m for m in range(6, 12)], axis=1).astype("f4")
    assert_follows_definition(cuts_of(backend, values, 7), values, 7)


@pytest.mark.parametrize(
    ("column", "least", "expected"),
    [
        ([3, 1, 2], -1e-5, [2, 3, 6.00001]),
        ([-4, -4], -8.00001, [1e-5]),
        ([np.nan, np.nan], 1e-5, [3e-5]),
        ([], 1e-5, [3e-5]),
        ([-0.0, 0.0, -1], -2.00001, [0, 1e-5]),
        ([-3e38, 3e38], -LARGEST, [3e38, LARGEST]),
    ],
)
def test_worked_examples(backend, column, least, expected):
    cuts = cuts_of(backend, column)
    assert cuts.values.tobytes() == np.float32(expected).tobytes()
    assert cuts.min_values.tolist() == [np.float32(least)]


@pytest.mark.parametrize(("max_bin", "bins"), [(255, 255), (256, 255), (257, 257)])
def test_256_leaves_one_symbol_for_missing(cpu, max_bin, bins):
    assert len(cuts_of(cpu, np.arange(2000), max_bin).values) == bins


def test_each_row_takes_its_querys_weight_times_its_own(backend):
    values, own = mixed_features(400), np.arange(400) % 3
    starts, of_query = np.array([0, 1, 150, 151, 300, 400]), np.float32([9, 1, 40, 0, 3])
    spread, queries = np.repeat(of_query, np.diff(starts)), Queries(starts, weights=of_query)
    assert_follows_definition(cuts_of(backend, values, 9, queries=queries), values, 9, spread)
    both = cuts_of(backend, values, 9, queries=queries, weights=own)
    assert_follows_definition(both, values, 9, spread * own)


@pytest.mark.parametrize("scale", [2.0**-100, 2.0**100])
def test_the_scale_of_weights_does_not_matter(backend, scale):
    values, weights = mixed_features(300), np.arange(300) % 5
    cuts = cuts_of(backend, values, 8, weights=weights * scale)
    assert_follows_definition(cuts, values, 8, weights)


def test_only_a_weight_of_zero_hides_a_value(backend):
    cuts = cuts_of(backend, [1, 2, 3, 4], weights=[1e20, 1e-20, 1, 0])
    assert cuts.values.tolist() == np.float32([2, 3, 6.00001]).tolist()


def test_fractional_weights_give_the_same_cuts_on_both_back_ends(cpu, cuda):
    values, weights = mixed_features(900), np.random.default_rng(2).lognormal(0, 2, 900)
    weights[::50] = 1e-42
    on_cpu, on_cuda = (cuts_of(b, values, 32, weights=weights) for b in (cpu, cuda))
    assert on_cpu.values.tobytes() == on_cuda.values.tobytes()


def test_a_categorical_feature_has_a_bin_for_every_code(backend):
    values = [[0.5, 6, np.nan], [1.5, np.nan, np.nan], [2.5, -0.0, np.nan]]
    cuts = cuts_of(backend, values, 2, categorical=[1, 2])
    assert cuts.categorical.tolist() == [False, True, True]
    assert np.diff(cuts.ptrs).tolist() == [2, 7, 1]


@pytest.mark.parametrize("code", [-1, 1.5, 2**24, 1e-42])
def test_a_bad_category_code_is_named(backend, code):
    with pytest.raises(UserError, match=r"'f0' in row 1 .*whole numbers"):
        cuts_of(backend, [0, code, 2], categorical=[0])


@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
def test_infinity_is_named_by_its_input_row(backend, infinity):
    values = mixed_features(70)
    values[65, 4] = infinity
    with pytest.raises(UserError, match=r"train.csv: feature 'f4' in row 4 .*infinite"):
        cuts_of(backend, values, source="train.csv", input_rows=np.arange(70)[::-1])


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_bad_weights_are_refused(backend, weight):
    with pytest.raises(UserError, match="weights must be"):
        cuts_of(backend, [1, 2], weights=[1, weight])


@pytest.mark.parametrize("max_bin", [1, 0, 2**16 + 1])
def test_max_bin_is_checked(max_bin):
    with pytest.raises(UserError, match=r"cuts\.max_bin"):
        CutParams(max_bin)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("max_bin", [4, 16, 100, 255])
def test_cuts_equal_xgboosts_where_its_sketch_is_exact(cpu, max_bin, weighted):
    xgboost = pytest.importorskip("xgboost")
    rows = 7 * max_bin
    values = mixed_features(rows, 20, seed=max_bin)
    weights = np.random.default_rng(3).integers(0, 4, rows).astype("f4") if weighted else None
    matrix = xgboost.QuantileDMatrix(values, weight=weights, max_bin=max_bin, nthread=1)
    ptrs, expected = matrix.get_quantile_cut()
    cuts = cuts_of(cpu, values, max_bin, weights=weights)
    np.testing.assert_array_equal(cuts.ptrs + np.arange(21), ptrs)
    np.testing.assert_array_equal(np.insert(cuts.values, cuts.ptrs[:-1], cuts.min_values), expected)
