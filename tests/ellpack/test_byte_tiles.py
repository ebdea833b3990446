from dataclasses import replace

import numpy as np
import pytest

from stages.core.content import digest
from stages.core.errors import UserError
from stages.core.types import Paging
from stages.cuts import CutParams, quantile_cuts
from stages.ellpack import pack
from tests.cuts.samples import batched_dataset, dataset, mixed_features, sparse_dataset
from tests.ellpack.accessor import PageAccessor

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
    data = batched_dataset(backend, VALUES, *batching)
    pages = pack(data, whole.cuts, backend, Paging(page_rows, 0, on_disk, str(tmp_path)))
    assert not list(tmp_path.iterdir())
    for page, top in zip(pages.cells.pages, range(0, 300, page_rows), strict=True):
        alone = pack(dataset(cpu, VALUES[top : top + page_rows]), whole.cuts, cpu)
        assert digest(page) == digest(alone.cells)
    assert digest(replace(pages, cells=whole.cells), backend) == digest(whole)
    shown = PageAccessor(pages, backend).symbols(slice(100, 290))
    np.testing.assert_array_equal(shown, PageAccessor(whole, cpu).symbols()[100:290])


def test_a_folder_that_cannot_be_written_is_named(cpu, whole, tmp_path):
    paging = Paging(128, on_disk=True, folder=str(tmp_path / "absent"))
    with pytest.raises(UserError, match=r"absent: .* Set memory\.folder"):
        pack(dataset(cpu, VALUES), whole.cuts, cpu, paging)


def test_what_cannot_be_streamed_is_refused(cpu, whole):
    data = dataset(cpu, VALUES)
    with pytest.raises(UserError, match="multiple of 128, not 100"):
        pack(data, whole.cuts, cpu, Paging(100))
    with pytest.raises(UserError, match="sparse features"):
        pack(sparse_dataset(cpu, VALUES, "zero"), whole.cuts, cpu, Paging(128))
    with pytest.raises(UserError, match=r"'f0' needs 300 bins.*cuts\.max_bin"):
        pack(data, quantile_cuts(data, CutParams(300), cpu), cpu, Paging(128))
