"""A number that stands for a missing value does so in every format, and for the model's life."""

import io
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from stages.core.errors import UserError
from stages.core.types import Schema
from stages.ingest import from_arrays

EXPECTED = [[np.nan, 1], [2, np.nan]]
COLUMNS = {"qid": [1, 1], "label": [1, 0], "a": [-999.0, 2.0], "b": [1, -999]}


def parquet(**kinds):
    pl.DataFrame(COLUMNS, schema_overrides=kinds).write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


FILES = {
    "plain.csv": "qid,label,a,b\n1,1,-999,1\n1,0,2,-999\n",
    "float.csv": "qid,label,a,b\n1,1,-999.00,1\n1,0,2,-9.99e2\n",
    "comma.csv": "qid;label;a;b\n1;1;-999,0;1\n1;0;2,0;-999\n",
    "double.parquet": parquet(),
    "single.parquet": parquet(a=pl.Float32, b=pl.Float32),
    "letor.txt": "1 qid:1 1:-999 2:1\n0 qid:1 1:2 2:-999.000000000000000000000\n",
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "setting", [{"missing": (-999,)}, {"missing": (-999.0,)}, {"missing_value": -999.0}], ids=str
)
def test_a_marker_matches_by_value_and_is_remembered(train, later, cpu, name, setting):
    data = train(FILES[name], name, **setting)
    assert_array_equal(data.features, EXPECTED)
    assert_array_equal(later(data, FILES[name], f"later-{name}").features, EXPECTED)
    given = np.array([[-999, 1], [2, -999]])
    assert_array_equal(from_arrays(given, schema=data.schema, backend=cpu).features, EXPECTED)
    assert given[0, 0] == -999


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.csv", "qid,label,a,b\n0,0,0,1\n0,1,2,0\n"), ("a.txt", "0 qid:0 2:1\n1 qid:0 1:2 2:0\n")],
)
def test_missing_value_spares_labels_and_ids_where_missing_does_not(train, name, text):
    data = train(text, name, missing_value=0.0)
    assert_array_equal(data.features, EXPECTED)
    assert_array_equal(data.targets.labels, [0, 1])
    with pytest.raises(UserError, match=r"line \d.*label"):
        train(text, name, missing=(0,))


def test_a_sparse_zero_is_as_missing_as_a_dense_one(cpu):
    import scipy.sparse as sparse

    matrix = sparse.csr_matrix([[0.0, 1], [2, 0]])
    assert_array_equal(from_arrays(matrix, missing_value=0, backend=cpu).features, EXPECTED)
    matrix = sparse.csr_matrix([[7, 1], [2, 7]])
    assert_array_equal(from_arrays(matrix, missing_value=7, backend=cpu).features, EXPECTED)


def test_a_marker_spares_codes_and_dates(train, cpu):
    text = "qid,label,brand,day,x\n1,1,a,1970-01-01,0\n1,0,b,1970-01-02,1\n"
    data = train(text, "a.csv", missing_value=0.0)
    assert_array_equal(data.features, [[0, 0, np.nan], [1, 1, 1]])
    again = from_arrays(np.zeros((1, 3)), schema=data.schema, backend=cpu)
    assert_array_equal(again.features, [[0, 0, np.nan]])


def test_a_marker_that_the_model_never_had_is_refused(train, later):
    data = train(FILES["plain.csv"], "a.csv")
    with pytest.raises(UserError, match=r"not trained with data.missing_value=-999"):
        later(data, FILES["plain.csv"], "b.csv", missing_value=-999.0)


def test_a_known_category_is_never_a_marker(train, later):
    texts = (" z", "1.0", "NA", "None", "a")
    data = replace(train(FILES["plain.csv"], "a.csv"), schema=Schema(("c",), {0: texts}))
    pl.DataFrame({"c": [*texts, "a ", "NULL"]}).write_parquet(buffer := io.BytesIO())
    codes = later(data, buffer.getvalue(), "b.parquet").features[:, 0]
    assert_array_equal(codes, [0, 1, 2, 3, 4, 4, np.nan])
