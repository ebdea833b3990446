import numpy as np
import pytest

from stages.core.content import digest
from stages.core.errors import UserError
from stages.cuts import CutParams, landmarks, quantile_cuts
from tests.cuts.samples import dataset, mixed_features, sparse_dataset

pytestmark = pytest.mark.parametrize("absent", ["zero", "missing"])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("rows", "max_bin"), [(0, 4), (1, 4), (400, 7), (700, 300)])
def test_cuts_equal_those_of_the_dense_data(cpu, backend, absent, rows, max_bin, weighted):
    values, params = mixed_features(rows, 45, seed=rows), CutParams(max_bin)
    weights = np.arange(rows) % 4 * 0.3 if weighted else None
    cuts = quantile_cuts(sparse_dataset(backend, values, absent, weights=weights), params, backend)
    assert digest(cuts) == digest(quantile_cuts(dataset(cpu, values, weights), params, cpu))


@pytest.mark.parametrize("entry_bytes", [8, 9000])
def test_many_features_are_sorted_together(cpu, backend, monkeypatch, absent, entry_bytes):
    values, params = mixed_features(200, 23), CutParams(9)
    expected = quantile_cuts(dataset(cpu, values), params, cpu)
    monkeypatch.setattr(landmarks, "_FEW_FEATURES", 0)
    monkeypatch.setattr(landmarks, "_ENTRY_BYTES", entry_bytes)
    cuts = quantile_cuts(sparse_dataset(backend, values, absent), params, backend)
    assert digest(cuts) == digest(expected)


def test_categories_are_counted(backend, absent):
    values = [[0.5, 0, np.nan], [0, 6, np.nan], [9.5, np.nan, np.nan]]
    data = sparse_dataset(backend, values, absent, categorical=[1, 2])
    assert np.diff(quantile_cuts(data, CutParams(), backend).ptrs).tolist() == [3, 7, 1]


@pytest.mark.parametrize(("value", "words"), [(np.inf, "infinite"), (1.5, "whole numbers")])
def test_a_bad_cell_is_named(backend, absent, value, words):
    values = [[1, 0], [0, 0], [np.nan, np.nan], [0, value]]
    data = sparse_dataset(backend, values, absent, categorical=[1])
    with pytest.raises(UserError, match=rf"'f1' in row 3 .*{words}"):
        quantile_cuts(data, CutParams(), backend)
