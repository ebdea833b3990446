from dataclasses import replace

import numpy as np
import pytest

from stages.core.content import digest
from stages.core.errors import UserError
from stages.core.types import BatchedRows
from stages.cuts import CutParams, quantile_cuts
from stages.ellpack import pack
from stages.ellpack.packed_cpu import packed_bin
from tests.cuts.samples import batched_dataset, dataset, mixed_features, sparse_dataset
from tests.ellpack.accessor import PageAccessor

each_absent = pytest.mark.parametrize("absent", ["zero", "missing"])


def cuts_of(cpu, values, max_bin=256, **options):
    return quantile_cuts(dataset(cpu, values, **options), CutParams(max_bin), cpu)


def searched(values, cuts):
    """Each cell's bin, or -1."""
    by_feature = zip(np.split(cuts.values, cuts.ptrs[1:-1]), values.T, strict=True)
    bins = np.array([np.searchsorted(own[:-1], column, "right") for own, column in by_feature]).T
    return np.where(np.isnan(values), -1, bins)


def assert_shows(backend, pages, values):
    bins, cuts = searched(values, pages.cuts), pages.cuts
    present = (bins >= 0).sum(axis=1)
    assert (pages.row_stride, pages.num_nonzero) == (present.max(initial=0), present.sum())
    symbols = np.sort(np.where(bins < 0, len(cuts.values), bins + cuts.ptrs[:-1]), axis=1)
    accessor, expected = PageAccessor(pages, backend), symbols[:, : pages.row_stride]
    np.testing.assert_array_equal(accessor.symbols(), expected)
    np.testing.assert_array_equal(accessor.symbols(slice(9, 2, -3)), expected[9:2:-3])


def one_long_row(absent):
    values = np.full((300, 200), 0 if absent == "zero" else np.nan, np.float32)
    values[np.arange(300), np.arange(300) % 200] = 1
    values[7] = 2
    return values


@each_absent
@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (150, 75)])
def test_sparse_pages_show_what_dense_ones_do(cpu, backend, absent, shape):
    values = mixed_features(*shape)
    cuts = cuts_of(cpu, values, 20)
    pages = pack(sparse_dataset(backend, values, absent), cuts, backend)
    assert_shows(backend, pages, values)
    on_cpu = pack(sparse_dataset(cpu, values, absent), cuts, cpu)
    assert digest(pages, backend) == digest(on_cpu)


def test_the_stored_bits_of_a_worked_example(cpu, backend):
    values = np.float32([[-1, 0], [0, 5], [np.nan, 5], [0, 0]])
    cells = pack(sparse_dataset(backend, values, "zero"), cuts_of(cpu, values), backend).cells
    assert (cells.symbol_bits, cells.stride, cells.absent_bins.tolist()) == (3, 2, [1, 0])
    # In octal, from the right: rows (0, null), (4, null), (missing, 4) and (null, null).
    assert backend.to_host(cells.words).tolist() == [0o66_42_64_60, 0]


@pytest.mark.parametrize(("max_bin", "categorical"), [(700, []), (16, [1])])
def test_dense_data_with_more_bins_than_a_byte_holds(cpu, backend, max_bin, categorical):
    values = mixed_features(800)
    values[3, 1] = 255
    cuts = cuts_of(cpu, values, max_bin, categorical=categorical)
    assert np.diff(cuts.ptrs).max() == max(max_bin, 256)
    pages = pack(dataset(backend, values, categorical=categorical), cuts, backend)
    assert_shows(backend, pages, values)
    assert pages.cells.bins.dtype.itemsize == 1 + (max_bin > 256)
    values[5, 0] = np.inf
    with pytest.raises(UserError, match=r"row 5 .*infinite"):
        pack(dataset(backend, values, categorical=categorical), cuts, backend)


@each_absent
def test_one_long_row_does_not_widen_the_others(cpu, backend, absent):
    values = one_long_row(absent)
    pages = pack(sparse_dataset(backend, values, absent), cuts_of(cpu, values), backend)
    assert pages.cells.stride == 200
    assert pages.cells.words.nbytes <= (299 + 200) * pages.cells.symbol_bits / 8 + 8
    assert_shows(backend, pages, values)


@each_absent
@pytest.mark.parametrize("uneven", [False, True])
def test_kernels_find_each_cells_bin(cpu, absent, uneven):
    values = one_long_row(absent) if uneven else mixed_features(30)
    cuts = cuts_of(cpu, values)
    cells = pack(sparse_dataset(cpu, values, absent), cuts, cpu).cells
    assert (cells.starts is not None) == uneven
    layout, bins = (cells.words, cells.symbol_bits, cells.starts, cells.stride), np.diff(cuts.ptrs)
    for (row, f), expected in np.ndenumerate(searched(values[:30], cuts)):
        assert packed_bin(*layout, row, cuts.ptrs[f] + f, bins[f], cells.absent_bins[f]) == expected


@each_absent
@pytest.mark.parametrize("uneven", [False, True])
def test_batches_equal_packing_at_once(cpu, backend, absent, uneven):
    values = one_long_row(absent) if uneven else mixed_features(300)
    cuts = cuts_of(cpu, values)
    expected = digest(pack(sparse_dataset(cpu, values, absent), cuts, cpu))
    for size, shuffled in [(77, False), (120, True)]:
        data = batched_dataset(backend, values, size, shuffled, absent, sparse=True)
        assert digest(pack(data, cuts, backend), backend) == expected


@each_absent
def test_sparse_batches_of_dense_data_with_wide_bins(cpu, backend, absent):
    values = mixed_features(400)
    cuts = cuts_of(cpu, values, 300)
    pages = pack(batched_dataset(backend, values, 150, True, absent), cuts, backend)
    assert digest(pages, backend) == digest(pack(dataset(cpu, values), cuts, cpu))


@pytest.mark.parametrize(("value", "words"), [(np.inf, "row 2 .*infinite"), (3, "has code 3")])
def test_cells_must_suit_the_reference_cuts(cpu, backend, value, words):
    options = {"categorical": [0] if np.isfinite(value) else []}
    data = sparse_dataset(backend, [1, 0, value], "zero", **options)
    with pytest.raises(UserError, match=words):
        pack(data, cuts_of(cpu, [0, 2], **options), backend)


def test_a_row_that_grows_between_passes_is_refused(cpu, backend):
    passes = iter([[(slice(0, 1), np.float32([[x, 1]]))] for x in (0, 1)])
    features = BatchedRows((1, 2), passes.__next__, "growing", sparse=True)
    data = replace(dataset(backend, [[0, 1]]), features=features)
    with pytest.raises(UserError, match="changed between"):
        pack(data, cuts_of(cpu, [[0, 0], [1, 1]]), backend)
