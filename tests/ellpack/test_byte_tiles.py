import numpy as np
import pytest

from pipelines.content import digest
from pipelines.errors import UserError
from stages.cuts import CutParams, quantile_cuts
from stages.ellpack import PageAccessor, concatenate, pack, pack_on_host
from tests.cuts.samples import batched_dataset, dataset, mixed_features, sparse_dataset

VALUES = mixed_features(300, 35)
BATCHINGS = [(300, False, None), (47, False, "zero"), (130, True, "missing"), (299, True, None)]


@pytest.fixture(scope="module")
def whole(cpu):
    data = dataset(cpu, VALUES)
    return pack(data, quantile_cuts(data, CutParams(), cpu), cpu)


@pytest.mark.parametrize("batching", BATCHINGS)
def test_an_iterator_of_batches_builds_the_page_built_at_once(backend, whole, batching):
    data = batched_dataset(backend, VALUES, *batching)
    pages = pack(data, quantile_cuts(data, CutParams(), backend), backend)
    assert digest(pages, backend) == digest(whole)


@pytest.mark.parametrize("batching", BATCHINGS)
@pytest.mark.parametrize(("page_rows", "on_disk"), [(128, True), (256, False), (512, False)])
def test_each_host_page_is_its_rows_packed_alone(
    cpu, backend, whole, tmp_path, batching, page_rows, on_disk
):
    data, folder = batched_dataset(backend, VALUES, *batching), tmp_path if on_disk else None
    pages = pack_on_host(data, whole.cuts, backend, page_rows, folder)
    for page, top in zip(pages.cells.pages, range(0, 300, page_rows), strict=True):
        alone = pack(dataset(cpu, VALUES[top : top + page_rows]), whole.cuts, cpu)
        assert digest(page) == digest(alone.cells)
        assert isinstance(page.bins, np.memmap) == on_disk
    assert digest(concatenate([pages], backend), backend) == digest(whole)
    shown = PageAccessor(pages, backend).symbols(slice(100, 290))
    np.testing.assert_array_equal(shown, PageAccessor(whole, cpu).symbols()[100:290])


def test_files_of_other_pages_are_not_overwritten(cpu, whole, tmp_path):
    first = pack_on_host(dataset(cpu, VALUES), whole.cuts, cpu, 128, tmp_path)
    with pytest.raises(UserError, match="Use an empty folder"):
        pack_on_host(dataset(cpu, VALUES[::-1]), whole.cuts, cpu, 128, tmp_path)
    assert digest(concatenate([first], cpu)) == digest(whole)


def test_what_cannot_be_streamed_is_refused(cpu, whole):
    data = dataset(cpu, VALUES)
    with pytest.raises(UserError, match="multiple of 128, not 100"):
        pack_on_host(data, whole.cuts, cpu, 100)
    with pytest.raises(UserError, match="sparse features"):
        pack_on_host(sparse_dataset(cpu, VALUES, "zero"), whole.cuts, cpu, 128)
    with pytest.raises(UserError, match=r"'f0' needs 300 bins.*cuts\.max_bin"):
        pack_on_host(data, quantile_cuts(data, CutParams(300), cpu), cpu, 128)
