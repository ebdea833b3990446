"""Frames, Arrow tables and the files of other tools mean what their types say."""

import json
from datetime import date, time

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stages.core.errors import UserError
from stages.ingest import DataParams, from_arrays, from_table, read_train
from stages.objective import LabelRules
from tests.ingest.conftest import RANKING

NAN = np.nan
WRITERS = {"parquet": "write_parquet", "arrow": "write_ipc", "jsonl": "write_ndjson"}


def assert_features(data, expected):
    np.testing.assert_array_equal(data.features, np.float32(expected))


@pytest.mark.parametrize("batch_rows", [1, 100])
@pytest.mark.parametrize("suffix", WRITERS)
def test_na_is_a_category_among_text_and_missing_among_numbers(suffix, batch_rows, tmp_path, cpu):
    columns = {
        "region": ["NA", None, "None", "EU"],
        "price": ["NA", None, "1.5", "2"],
        "only": ["nan", None, None, "nan"],
    }
    frame = pl.DataFrame({"label": [0, 1, 0, 1], "qid": ["NA", "NA", "null", "b"], **columns})
    getattr(frame, WRITERS[suffix])(file := str(tmp_path / f"a.{suffix}"))
    data = read_train(DataParams(train=file, batch_rows=batch_rows), cpu, RANKING)
    assert data.schema.categories == {0: ("EU", "NA", "None"), 2: ("nan",)}
    assert_features(data, [[1, NAN, 0], [NAN, NAN, NAN], [2, 1.5, NAN], [0, 2, 0]])
    assert data.targets.queries.ids.tolist() == ["NA", "null", "b"]
    assert_features(from_arrays(frame, schema=data.schema, backend=cpu), data.features)


def test_na_stays_missing_where_training_or_the_settings_made_it_so(train, cpu):
    frame = pl.DataFrame({"label": [0, 1], "region": ["NA", "EU"]})
    trained = train(frame.write_csv(), "a.csv", rules=None)
    scored = from_arrays(frame, schema=trained.schema, backend=cpu)
    assert_features(scored, [[NAN], [0]])
    assert not scored.warnings
    assert_features(from_table(frame, DataParams(missing=("NA",)), backend=cpu), [[NAN], [0]])


def test_none_can_be_a_class_and_na_a_filters_value(cpu):
    frame = pl.DataFrame({"label": ["None", "Mild", "Mild"], "region": ["NA", "NA", None], "x": 1})
    params, rules = DataParams(filter="region = 'NA'"), LabelRules("binary:logistic")
    data = from_table(frame, params, rules=rules, backend=cpu)
    assert (data.schema.classes, data.targets.labels.tolist()) == (("Mild", "None"), [1, 0])


class OtherLibrarysFrame:
    def __init__(self, frame):
        self.columns, self._frame = frame.columns, frame

    def __array__(self, dtype=None, copy=None):
        return self._frame.to_numpy()


@pytest.mark.parametrize(
    "kind",
    [
        pa.Table.from_pandas,
        pa.RecordBatch.from_pandas,
        lambda frame: pa.Table.from_pandas(frame).to_reader(),
        lambda frame: pa.Table.from_pandas(frame.set_axis(pd.Index([7, 3], name="sku"))),
        lambda frame: frame.to_records(index=False),
        lambda frame: pl.from_pandas(frame).lazy(),
        type("Subclass", (pd.DataFrame,), {}),
        OtherLibrarysFrame,
    ],
)
def test_any_table_is_read_by_name(kind, cpu):
    frame = pd.DataFrame({"a": [1.0, 2], "b": [3, 4]})
    schema = from_arrays(kind(frame), backend=cpu).schema
    assert schema.names == ("a", "b")
    reordered = from_arrays(kind(frame[["b", "a"]]), schema=schema, backend=cpu)
    assert_features(reordered, [[1, 3], [2, 4]])


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.cut([0, 9, NAN], [-1, 5, 10]), [0, 1, NAN]),
        (pd.Categorical([1, "a", None]), [0, 1, NAN]),
        (pd.PeriodIndex(["1970-01", "1970-02", None], freq="M"), [0, 31, NAN]),
        (pd.arrays.SparseArray([0, 2.5, NAN], fill_value=0), [0, 2.5, NAN]),
        (np.array([True, "2.5", pd.NA], object), [1, 2.5, NAN]),
        (np.array([1, 2, NAN], ">f8"), [1, 2, NAN]),
        (np.array([1, 2, NAN], np.longdouble), [1, 2, NAN]),
        (np.array([1, 2, NAN], np.float16), [1, 2, NAN]),
        (pd.array([1, 2, None], "int64[pyarrow]"), [1, 2, NAN]),
        ([time(6), time(12), None], [0.25, 0.5, NAN]),
        ([date(1970, 1, 2), date(1970, 1, 3), None], [1, 2, NAN]),
    ],
)
def test_pandas_types(column, expected, cpu):
    data = from_arrays(pd.DataFrame({"x": column, "text": "a"}), backend=cpu)
    assert_features(data, np.column_stack([expected, [0, 0, 0]]))


def test_a_frame_turned_into_an_array_keeps_its_nulls(cpu):
    X = pd.DataFrame({"a": pd.array([1, None], "Int64"), "b": [True, False]}).to_numpy()
    assert_features(from_arrays(X, backend=cpu), [[1, 1], [NAN, 0]])


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), "more than one column named '1'"),
        (pa.table([[1], [2]], names=["a", "a"]), "more than one column named 'a'"),
        (pd.DataFrame({"z": [1j]}), "column 'z' holds complex128"),
        (pd.DataFrame({"z": [1, 2, "x"]}), "row 2, column 'z': 'x' is not like"),
    ],
)
def test_a_refusal_names_the_column(X, cause, cpu):
    with pytest.raises(UserError, match=cause):
        from_arrays(X, backend=cpu)


def test_an_id_among_the_features_gets_a_warning(cpu):
    ids, others = ["qid", "doc_id", "userId", "listing id", "index"], ["paid", "grid", "weight"]
    frame = pd.DataFrame([range(9)], columns=[*ids, *others, "shop_id"])
    warnings = from_arrays(frame, categorical=["shop_id"], backend=cpu).warnings
    assert [warning.split("'")[1] for warning in warnings] == ids


@pytest.mark.parametrize("ids", [[40, 10, 30, 20], list("dacb")])
def test_a_feature_that_repeats_the_query_ids_gets_a_warning(ids, cpu):
    frame = pd.DataFrame({"x": range(8), "search": ids * 2})
    (warning,) = from_arrays(frame, qid=frame["search"], backend=cpu).warnings
    assert "'search' holds the query ids" in warning
    assert not from_arrays(frame, qid=np.roll(frame["search"], 1), backend=cpu).warnings


def test_a_pandas_index_in_a_parquet_file_gets_a_warning(tmp_path, cpu):
    frame = pd.DataFrame({"qid": 1, "sku": [7, 3], "label": [0, 1], "x": 1})
    frame.set_index(["qid", "sku"]).to_parquet(file := str(tmp_path / "a.parquet"))
    (warning,) = read_train(DataParams(train=file), cpu, RANKING).warnings
    assert "'sku' was a pandas index" in warning


VECTORS = [
    {"type": 0, "size": 3, "indices": [0, 2], "values": [5.0, 6.0]},
    {"type": 0, "size": 3, "indices": [], "values": []},
    None,
    {"type": 1, "values": [1.0, NAN, 3.0]},
]


@pytest.mark.parametrize("batch_rows", [1, 100])
@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_spark_vectors_become_their_entries(suffix, batch_rows, tmp_path, cpu):
    rows, file = [{"label": 1, "v": vector} for vector in VECTORS], tmp_path / f"a.{suffix}"
    if suffix == "jsonl":
        file.write_text("\n".join(map(json.dumps, rows)))
    else:
        pq.write_table(pa.Table.from_pylist(rows), file)
    data = read_train(DataParams(train=str(file), batch_rows=batch_rows), cpu, None)
    assert data.schema.names == ("v.0", "v.1", "v.2")
    assert_features(data, [[5, 0, 6], [0, 0, 0], [NAN] * 3, [1, NAN, 3]])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"indices": [0, 3]}, "row 0: the vector 'v' has an index outside 0 to 2"),
        ({"indices": [0]}, "one value for each index"),
        ({"size": None}, "has indices and no size"),
        ({"numRows": 1}, "not as a Spark vector does"),
        ({"size": 2**30}, "Write them as LibSVM text"),
    ],
)
def test_a_faulty_vector_is_refused(change, cause, cpu):
    with pytest.raises(UserError, match=cause):
        from_arrays(pl.DataFrame({"v": [VECTORS[0] | change]}), backend=cpu)


def test_a_key_that_a_shard_lacks_is_missing_there(write, tmp_path, cpu):
    write("shards/1.jsonl", '{"label": 1, "a": 1, "n": null}\n')
    write("shards/2.jsonl", '{"b": "x", "Label": 0, "n": {"c": 3}}\n')
    params = DataParams(train=str(tmp_path / "shards"))
    data = read_train(params, cpu, None)
    assert data.schema.names == ("a", "b", "n.c")
    assert_features(data, [[1, NAN, NAN], [NAN, 0, 3]])


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame({"": [0, 1], "label": [1, 0], "x": [[1.0], [2.0]]}),
        pl.DataFrame({"": [0, 1], "label": [[1, 0], [1]], "x": [[1, 2], [3]]}),
        pd.DataFrame({"": [0, 1], "label": [1, 0], "x": pd.cut([0, 9], [-1, 5, 10])}),
    ],
    ids=["lists", "searches", "intervals"],
)
def test_a_column_with_no_name_is_no_feature_beside_any_other(frame, cpu):
    data = from_table(frame, backend=cpu)
    assert len(data.schema.names) == 1
    assert "has no name" in data.warnings[0]
