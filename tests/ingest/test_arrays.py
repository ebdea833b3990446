import numpy as np
import pytest
from numpy.testing import assert_array_equal

from stages.core.content import digest
from stages.core.errors import UserError
from stages.core.types import Schema, SparseRows
from stages.ingest import from_arrays, from_batches, from_table
from stages.objective import LabelRules

X = np.arange(8, dtype=np.float32).reshape(4, 2)
Y = np.float32([0, 1, 2, 3])
QID = np.array([9, 5, 9, 5])


def test_device_arrays_are_used_where_they_lie(backend):
    features, labels = backend.to_device(X), backend.to_device(Y)
    data = from_arrays(features, labels, backend=backend)
    features[0, 0] = labels[0] = 77
    assert backend.to_host(data.features)[0, 0] == backend.to_host(data.targets.labels)[0] == 77
    features[0, 0] = labels[0] = 0
    assert_array_equal(data.targets.queries.starts, [0, 4])


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("query_weights", [[2, 3], [2, 3, 2, 3]])
def test_every_column_follows_its_row_into_its_query(backend, on_device, query_weights):
    given = {"X": X, "y": Y, "qid": QID, "weights": Y, "positions": Y, "base_margin": X}
    given["query_weights"] = np.array(query_weights)
    if on_device:
        given = {name: backend.to_device(value) for name, value in given.items()}
    data = from_arrays(**given, backend=backend)
    order, targets = [0, 2, 1, 3], data.targets
    assert_array_equal(backend.to_host(data.features), X[order])
    assert_array_equal(backend.to_host(targets.base_margin), X[order].T)
    for column in targets.labels, targets.weights, targets.positions:
        assert_array_equal(backend.to_host(column), order)
    assert_array_equal(targets.input_rows, order)
    assert_array_equal(targets.queries.ids, [9, 5])
    assert_array_equal(targets.queries.weights, [2, 3])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": Y}, r"shape \(rows, features\)"),
        ({"X": np.where(X == 5, 1e39, X.astype(float))}, "row 2, column 'f1'"),
        ({"X": np.where(X == 5, -np.inf, X)}, "row 2, column 'f1'"),
        ({"y": Y[:3]}, "y has shape"),
        ({"y": [0, None, 1, 1]}, "row 1: the label is missing"),
        ({"y": [0, 1, -1, 1], "rules": LabelRules()}, "row 2: the label is -1"),
        ({"qid": [1, 1, np.nan, 2]}, "row 2: the query id is missing"),
        ({"qid": ["a", None, "b", "b"]}, "row 1: the query id is missing"),
        ({"group": [2, 1]}, "add up to the 4 rows"),
        ({"group": [2, 2], "qid": QID}, "not both"),
        ({"weights": [1, 1, 1, -1]}, "row 3: the weight is -1"),
        ({"positions": [0, 0.5, 1, 2]}, "row 1: the position is 0.5"),
        ({"qid": QID, "query_weights": [1, 1, 1, 2]}, "row 3: query 5 has the query weight 2"),
        ({"schema": Schema(("a",))}, "the training data had 1"),
        ({"X": X / 2, "categorical": [1]}, "'f1' must hold whole numbers"),
    ],
)
def test_mistakes_are_named(backend, change, message):
    with pytest.raises(UserError, match=message):
        from_arrays(**{"X": X, "y": Y, **change}, backend=backend)


def test_masks_categories_classes_and_rounding(cpu):
    values = np.ma.masked_equal([[2, 2**24 + 1], [7, 0]], 7)
    rules = LabelRules("binary:logistic")
    data = from_arrays(values, ["yes", "no"], categorical=[0], rules=rules, backend=cpu)
    assert_array_equal(data.features[:, 0], [2, np.nan])
    assert_array_equal(data.targets.labels, [1, 0])
    assert data.schema.categories == {0: ("0", "1", "2")}
    assert "'f1' loses information" in data.warnings[0]


def test_sparse_matrices_stay_sparse_only_when_wide(backend):
    import scipy.sparse as sparse

    small = from_arrays(sparse.csc_array(X), absent="missing", backend=backend)
    assert_array_equal(backend.to_host(small.features), np.where(X == 0, np.nan, X))
    wide = sparse.coo_array(([1.0, 2.0, 3.0], ([0, 1, 2], [5, 49_999, 7])), (1000, 50_000))
    features = from_arrays(wide, qid=np.arange(1000) % 2, backend=backend).features
    assert isinstance(features, SparseRows)
    assert_array_equal(backend.to_host(features.features), [5, 7, 49_999])
    assert_array_equal(backend.to_host(features.starts)[[1, 2, 500, 501]], [1, 2, 2, 3])


def test_batches_equal_the_whole_even_from_one_reused_buffer(backend):
    def batches():
        buffer = backend.empty((1, 2), np.float32)
        for row in range(4):
            backend.assign(buffer, X[row : row + 1])
            yield buffer, Y[row : row + 1], QID[row : row + 1]

    whole = from_arrays(X, Y, qid=QID, backend=backend)
    assert digest(from_batches(batches(), backend=backend), backend) == digest(whole, backend)
    with pytest.raises(UserError, match="Batch 1 has"):
        from_batches([(X, Y), {"X": X}], backend=backend)


def test_a_pandas_category_of_numbers_stays_a_category(cpu):
    import pandas

    frame = pandas.DataFrame({"size": X[:, 0], "shop": pandas.Categorical([30, 10, 30, 20])})
    whole = frame.assign(label=Y, qid=pandas.Categorical([1, 1, 2, 2]))
    for data in (from_arrays(frame, Y, backend=cpu), from_table(whole, backend=cpu)):
        assert data.schema.categories == {1: ("10", "20", "30")}
        assert data.features[:, 1].tolist() == [2, 0, 2, 1]
