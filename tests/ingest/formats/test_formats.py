"""One table in every container gives one Dataset."""

import datetime
import gzip
import io

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from stages.core.content import digest
from stages.core.errors import UserError
from stages.ingest import DataParams, from_arrays, from_table, input_files, read_train

FRAME = pl.DataFrame(
    {
        "qid": [4, 4, 10, 10],
        "label": [1, 0, 2, 0],
        "x": [0.1, None, 3.0, -4.5],
        "brand": ["b", "a", None, "b"],
        "new": [True, False, None, True],
        "day": [datetime.date(1970, 1, day) for day in (2, 3, 4, 5)],
    }
)
VALUES = np.float32([[0.1, 1, 1, 1], [np.nan, 0, 0, 2], [3, np.nan, np.nan, 3], [-4.5, 1, 1, 4]])
WRITERS = {
    "csv": "write_csv",
    "parquet": "write_parquet",
    "arrow": "write_ipc",
    "arrows": "write_ipc_stream",
    "jsonl": "write_ndjson",
}


def saved(frame, suffix):
    buffer = io.BytesIO()
    getattr(frame, WRITERS[suffix])(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_data(train, cpu, suffix):
    content = saved(FRAME, suffix)
    data = train(content, f"a[1].{suffix}", batch_rows=3)
    assert_array_equal(data.features, VALUES)
    assert digest(data) == digest(from_table(FRAME, backend=cpu))
    assert digest(data) == digest(train(gzip.compress(content), f"b.{suffix}.gz"))
    with pytest.raises(UserError, match=f"cut.{suffix}"):
        train(content[:-20], f"cut.{suffix}")


def test_pandas_frames_are_read_alike(cpu):
    frame = FRAME.to_pandas().astype({"brand": "category"}).set_axis([9, 8, 7, 6])
    assert_array_equal(from_table(frame, backend=cpu).features, VALUES)
    data = from_arrays(frame.iloc[:, 2:], frame["label"], qid=frame["qid"], backend=cpu)
    assert_array_equal(data.features, VALUES)
    again = from_arrays(frame[["day", "new", "brand", "x"]], schema=data.schema, backend=cpu)
    assert_array_equal(again.features, VALUES)


@pytest.mark.parametrize("queries", [{"qid": [5, 5, 6]}, {"group": [2, 1]}])
def test_npz_holds_a_matrix_labels_and_queries(train, queries):
    buffer = io.BytesIO()
    np.savez(buffer, X=np.eye(3), y=[1, 0, 2], **queries)
    data = train(buffer.getvalue(), "a.npz")
    assert_array_equal(data.features, np.eye(3))
    assert_array_equal(data.targets.labels, [1, 0, 2])
    assert_array_equal(data.targets.queries.starts, [0, 2, 3])


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", "<i2"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_npz_is_read_alike_in_any_type_order_and_batch(train, dtype, order):
    buffer, values = io.BytesIO(), np.arange(700 * 45).reshape(700, 45)
    np.savez(buffer, X=values.astype(dtype, order), y=np.arange(700) % 3, group=[300, 400])
    for batch_rows in (64, 1000):
        data = train(buffer.getvalue(), "a.npz", batch_rows=batch_rows)
        assert_array_equal(data.features, values)
        assert_array_equal(data.targets.queries.starts, [0, 300, 700])


@pytest.mark.parametrize(("extra", "column"), [("f1", "f1"), ("labels", "label")])
def test_no_array_of_an_npz_replaces_another(train, extra, column):
    buffer = io.BytesIO()
    np.savez(buffer, X=np.eye(2), y=[1, 0], qid=[1, 1], **{extra: [7, 8]})
    with pytest.raises(UserError, match=f"two arrays give the column '{column}'"):
        train(buffer.getvalue(), "a.npz")


def test_float32_infinity_is_refused_with_its_row(train):
    buffer = io.BytesIO()
    np.savez(buffer, X=np.float32([[1, 2], [3, np.inf]]), y=[1, 0], qid=[1, 1])
    with pytest.raises(UserError, match="row 2, column 'f1': inf is beyond"):
        train(buffer.getvalue(), "a.npz")


def test_npz_with_objects_is_not_unpickled(train):
    buffer = io.BytesIO()
    np.savez(buffer, X=np.array([[{}]]), y=[1])
    with pytest.raises(UserError, match="holds Python objects"):
        train(buffer.getvalue(), "a.npz")


@pytest.mark.parametrize("batch_rows", [1, 1000])
def test_json_lines_may_nest_and_leave_keys_out(train, batch_rows):
    text = (
        '{"qid": "NaN q", "label": 1, "v": [1, 2], "doc_stats": {"a": 3}, "x": NaN}\n\n'
        '{"label": 0, "qid": "NaN q", "v": null, "doc_stats": null, "x": "2.5", "late": 7}\n'
    )
    data = train(text, batch_rows=batch_rows)
    assert data.schema.names == ("v.0", "v.1", "doc_stats.a", "x", "late")
    assert_array_equal(data.features, [[1, 2, 3, np.nan, np.nan], [*[np.nan] * 3, 2.5, 7]])
    assert data.targets.queries.ids.tolist() == ["NaN q"]
    with pytest.raises(UserError, match="line 4: this is not JSON Lines"):
        train(text + '{"qid": 1, "la', batch_rows=batch_rows)
    with pytest.raises(UserError, match=r"line 4: 'v' lists 1 numbers here and 2"):
        train(text + '{"qid": "a", "label": 1, "v": [1]}\n', batch_rows=batch_rows)


@pytest.mark.parametrize("pattern", ["", "/*/*.parquet", "/**/*"])
def test_partitioned_folders_give_their_columns(write, tmp_path, cpu, pattern):
    for (qid,), part in FRAME.partition_by("qid", as_dict=True).items():
        write(f"set=1/qid={qid}/part.parquet", saved(part.drop("qid"), "parquet"))
    write("set=1/_SUCCESS", "done")
    params = DataParams(train=f"{tmp_path}/set=1{pattern}")
    data = read_train(params, cpu)
    assert_array_equal(data.features, VALUES)
    assert_array_equal(data.targets.queries.ids, [4, 10])
    assert len(input_files("train", params)) == 2


def test_the_files_of_a_glob_must_agree(write, tmp_path, cpu):
    write("1.csv", "qid,label,a,b\n1,1,2,3\n")
    write("2.csv", "B;A;Label;QID\n5;4;0;1\n")
    params = DataParams(train=f"{tmp_path}/*")
    assert_array_equal(read_train(params, cpu).features, [[2, 3], [4, 5]])
    write("3.csv", "qid,label,a,c\n1,1,2,3\n")
    with pytest.raises(UserError, match="do not have the same columns: 'b', 'c'"):
        read_train(params, cpu)
    write("4.txt", "1 qid:1 1:1\n")
    with pytest.raises(UserError, match="covers several formats"):
        read_train(params, cpu)
