import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from stages.cuts import CutParams, counted_cuts, quantile_cuts
from stages.ingest import from_arrays


@pytest.mark.parametrize("find", [quantile_cuts, counted_cuts])
@pytest.mark.parametrize("weighted", [False, True])
def test_memory_follows_the_entries_and_not_the_width(cpu, find, weighted):
    random, width = np.random.default_rng(0), 100_000
    columns = np.sort(random.integers(1, width - 1, size=(600, 5)))
    columns[:, 0], columns[:, -1] = 0, width - 1
    values = random.normal(size=3000).astype(np.float32)
    x = sparse.csr_matrix((values, columns.ravel(), 5 * np.arange(601)), (600, width))
    options = {"backend": cpu, "weights": 1.0 + np.arange(600) % 3 if weighted else None}
    used = np.unique(columns)
    narrow = find(from_arrays(x[:, used], **options), CutParams(), cpu)
    data = from_arrays(x, **options)
    tracemalloc.start()
    cuts = find(data, CutParams(), cpu)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600 * width
    of_used = np.repeat(np.isin(np.arange(width), used), np.diff(cuts.ptrs))
    np.testing.assert_array_equal(cuts.values[of_used], narrow.values)
    assert np.diff(cuts.ptrs)[[0, -1]].tolist() == [255, 255]
