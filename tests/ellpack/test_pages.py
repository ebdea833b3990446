import numpy as np
import pytest

from stages.core.errors import UserError
from stages.core.types import MISSING_BYTE
from stages.cuts import CutParams, quantile_cuts
from stages.ellpack import pack
from tests.cuts.samples import dataset, mixed_features
from tests.ellpack.accessor import PageAccessor


def pages_of(backend, values, max_bin=256, cuts=None, **options):
    data = dataset(backend, values, **options)
    return pack(data, cuts or quantile_cuts(data, CutParams(max_bin), backend), backend)


def searched(values, cuts):
    bins = np.empty(values.shape, np.uint8)
    for feature, own in enumerate(np.split(cuts.values, cuts.ptrs[1:-1])):
        above = own > values[:, feature, None]
        bins[:, feature] = np.where(above.any(axis=1), above.argmax(axis=1), len(own) - 1)
    return np.where(np.isnan(values), np.uint8(MISSING_BYTE), bins)


def assert_holds(backend, pages, values):
    rows, features = values.shape
    padded = np.full((rows, -(-features // 32) * 32), MISSING_BYTE, np.uint8)
    padded[:rows, :features] = searched(values, pages.cuts)
    np.testing.assert_array_equal(backend.to_host(pages.cells.bins), padded, strict=True)
    present = (~np.isnan(values)).sum(axis=1)
    assert (pages.rows, pages.num_nonzero) == (rows, present.sum())
    assert pages.row_stride == present.max(initial=0)


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (127, 31), (128, 32), (129, 33), (2100, 70)])
def test_both_copies_hold_every_cells_bin_and_missing_padding(cpu, backend, shape):
    values = mixed_features(*shape)
    cuts = quantile_cuts(dataset(cpu, values), CutParams(), cpu)
    assert_holds(backend, pages_of(backend, values, cuts=cuts), values)


def test_copying_a_page_returns_the_distance_to_advance(backend):
    page = PageAccessor(pages_of(backend, [[1, np.nan, 5], [2, 7, np.nan]]), backend)
    target = np.full(9, -1)
    assert page.copy_into(target, 1) == 4
    assert page.copy_into(target, 5) == 4
    assert target.tolist() == [-1, 0, 3, 1, 2, 0, 3, 1, 2]
    with pytest.raises(UserError, match="do not fit"):
        page.copy_into(target, 6)


def test_cuts_are_values_pointers_and_min_values(backend):
    cuts = pages_of(backend, [[1, 5], [2, 5], [3, 5]]).cuts
    assert cuts.values.tolist() == np.float32([2, 3, 6.00001, 10.00001]).tolist()
    assert cuts.ptrs.tolist() == [0, 3, 4]
    assert cuts.min_values.tolist() == np.float32([-1e-5, -1e-5]).tolist()


def test_search_bin_finds_the_first_cut_strictly_above_or_the_last(cpu):
    page = PageAccessor(pages_of(cpu, [[5, 1], [5, 2], [5, 3]]), cpu)
    found = [page.search_bin(x, 1) for x in (-9, 1, 1.5, 2, 3, 6.00001, 99)]
    assert found == [1, 1, 1, 2, 3, 3, 3]
    assert page.search_bin(99, 0) == 0


def test_a_dense_page_holds_search_bin_of_each_cell_in_row_order(backend):
    values = mixed_features(40, 5)
    page = PageAccessor(pages_of(backend, values, 8), backend)
    assert page.pages.row_stride == 5
    expected = [[page.search_bin(x, feature) for feature, x in enumerate(row)] for row in values]
    assert page.symbols().tolist() == expected
    assert page.symbols(slice(7, 9)).tolist() == expected[7:9]


def gappy_page(backend):
    values = np.arange(20.0)
    values[[1, 5, 6]] = np.nan
    return PageAccessor(pages_of(backend, values.reshape(10, 2)), backend)


def test_null_symbols_follow_a_rows_present_values(backend):
    page = gappy_page(backend)
    assert (page.null_symbol, page.num_symbols) == (17, 18)
    assert np.flatnonzero(page.symbols() == page.null_symbol).tolist() == [1, 5, 7]


def test_num_nonzero_counts_present_values_and_stored_zeros(backend):
    assert gappy_page(backend).pages.num_nonzero == 17


def test_infinity_is_an_error_under_reference_cuts_too(backend):
    cuts = pages_of(backend, [1, 2]).cuts
    with pytest.raises(UserError, match=r"'f0' in row 2 .*infinite"):
        pages_of(backend, [1, 2, -np.inf], cuts=cuts)


def test_is_dense_only_without_gaps(backend):
    assert pages_of(backend, np.zeros((4, 3))).is_dense
    assert not gappy_page(backend).pages.is_dense
    empty = pages_of(backend, np.full((4, 3), np.nan))
    assert (empty.is_dense, empty.num_nonzero, empty.row_stride) == (False, 0, 0)


def test_reference_cuts_are_taken_unchanged(backend):
    cuts = pages_of(backend, mixed_features(200), 16).cuts
    before = cuts.values.copy()
    wider = mixed_features(90, seed=1)[:, ::-1] * np.float32(50)
    pages = pages_of(backend, wider, cuts=cuts)
    assert pages.cuts is cuts
    np.testing.assert_array_equal(cuts.values, before)
    assert_holds(backend, pages, wider)
    with pytest.raises(UserError, match=r"9 feature columns.*made for 10"):
        pages_of(backend, wider[:, :9], cuts=cuts)


def test_a_categorys_bin_is_its_code(backend):
    pages = pages_of(backend, [254, 0, np.nan, 3], 4, categorical=[0])
    assert backend.to_host(pages.cells.bins)[:4, 0].tolist() == [254, 0, MISSING_BYTE, 3]


def test_categories_must_match_the_reference_cuts(backend):
    cuts = pages_of(backend, [0, 2], categorical=[0]).cuts
    with pytest.raises(UserError, match="has code 3"):
        pages_of(backend, [3], cuts=cuts, categorical=[0])
    with pytest.raises(UserError, match="categorical in only one"):
        pages_of(backend, [1], cuts=cuts)
