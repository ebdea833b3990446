"""Tables are read once, by several threads, and put together on the device."""

import threading

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from stages.core.content import digest
from stages.core.errors import UserError
from stages.ingest import DataParams, read_test, read_train, summarise
from stages.ingest.parallel import parallel_map
from stages.ingest.table.table import Table
from stages.objective import LabelRules

ROWS = 3000
RNG = np.random.default_rng(0)
WORDS = np.array(["pear", "fig", "apple", "quince", "date"])
CODES = np.minimum(RNG.integers(5, size=ROWS), np.arange(ROWS) // 400)
QUERIES = RNG.integers(40, size=ROWS)
FRAME = pl.DataFrame(
    {
        "qid": np.char.add("q", QUERIES.astype(str)),
        "label": RNG.integers(3, size=ROWS),
        "single": RNG.integers(-99, 99, ROWS).astype(np.float32) / 4,
        "fruit": WORDS[CODES],
        "double": RNG.normal(size=ROWS),
        "count": RNG.integers(1000, size=ROWS),
        "same": np.where(np.arange(ROWS) % 2, -0.0, 0.0),
    }
).with_columns(pl.when(pl.col("count") % 7 > 0).then(pl.col("fruit", "double")))


def expected():
    """The features in input order, and the input row of each grouped row."""
    columns = FRAME.drop("qid", "label").with_columns(pl.col("fruit").rank("dense") - 1)
    first = {query: row for row, query in reversed(list(enumerate(QUERIES)))}
    order = np.argsort([first[query] for query in QUERIES], kind="stable")
    return columns.cast(pl.Float64).to_numpy().astype(np.float32), order


def saved(folder, form, parts=1, frame=FRAME):
    for number, part in enumerate(frame.iter_slices(ROWS // parts)):
        getattr(part, f"write_{form}")(folder / f"part-{number}.{form}")
    return str(folder)


@pytest.mark.parametrize(
    ("form", "parts"), [("parquet", 1), ("parquet", 30), ("csv", 1), ("csv", 30)]
)
def test_rows_and_categories_end_in_their_places(backend, tmp_path, form, parts):
    params = DataParams(train=saved(tmp_path, form, parts), batch_rows=450)
    data, (values, order) = read_train(params, backend, LabelRules()), expected()
    assert data.schema.categories == {1: tuple(sorted(WORDS))}
    assert_array_equal(backend.to_host(data.features), values[order])
    assert_array_equal(backend.to_host(data.targets.labels), FRAME["label"].to_numpy()[order])
    again = read_test(data.schema, DataParams(test=params.train), backend, LabelRules())
    assert digest(again, backend) == digest(data, backend)
    summary = summarise(data, backend=backend)
    assert summary.constant_features == ("same",)
    gaps = FRAME["double"].null_count() / ROWS
    assert summary.splits["train"].missing_shares == {"fruit": gaps, "double": gaps}


def test_a_held_out_fraction_drops_rows_on_the_device(backend, tmp_path):
    params = DataParams(train=saved(tmp_path, "parquet"), test_fraction=0.3, batch_rows=450)
    data, (values, order) = read_train(params, backend, LabelRules()), expected()
    kept = order[np.isin(FRAME["qid"].to_numpy()[order], data.targets.queries.ids)]
    assert 0 < len(kept) < ROWS
    assert_array_equal(backend.to_host(data.features), values[kept])


def test_a_file_is_passed_over_once(cpu, tmp_path, monkeypatch):
    passes, batches = [], Table.batches
    monkeypatch.setattr(Table, "batches", lambda *given: passes.append(1) or batches(*given))
    read_train(DataParams(train=saved(tmp_path, "parquet")), cpu, LabelRules())
    assert len(passes) == 1


def test_small_files_may_differ_in_types_and_order(cpu, tmp_path):
    params = DataParams(train=saved(tmp_path, "parquet", 3))
    alike = read_train(params, cpu, LabelRules())
    second = FRAME[1000:2000].select(reversed(FRAME.columns))
    for frame in second, second.cast({"count": pl.Float32, "fruit": pl.Categorical}):
        frame.write_parquet(tmp_path / "part-1.parquet")
        assert digest(read_train(params, cpu, LabelRules())) == digest(alike)
    second.drop("count").write_parquet(tmp_path / "part-1.parquet")
    with pytest.raises(UserError, match=r"part-1.parquet and .* same columns: 'count'"):
        read_train(params, cpu, LabelRules())


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_a_column_that_a_later_file_adds_is_missing_before(cpu, tmp_path, form):
    folder = saved(tmp_path, form, 3)
    before = read_train(DataParams(train=folder), cpu, LabelRules())
    getattr(FRAME[1000:2000].with_columns(more=1), f"write_{form}")(tmp_path / f"part-1.{form}")
    for settings in {"ignore": ("more",)}, {"features": before.schema.names}:
        data = read_train(DataParams(train=folder, **settings), cpu, LabelRules())
        assert (digest(data), data.warnings) == (digest(before), ())
    data = read_train(DataParams(train=folder), cpu, LabelRules())
    assert_array_equal(data.features[:, -1], np.where(expected()[1] // 1000 == 1, 1, np.nan))
    assert f"part-0.{form} lacks 'more'" in data.warnings[0]
    for places, batch in read_train(DataParams(train=folder), cpu, None, 0).features.read():
        assert_array_equal(batch, data.features[places])


def test_a_column_of_few_files_is_found_if_a_setting_names_it(cpu, tmp_path, monkeypatch):
    monkeypatch.setattr("stages.ingest.table.table._SURVEYED_FILES", 1)
    folder = saved(tmp_path, "parquet", 3)
    FRAME[1000:2000].with_columns(more=1).write_parquet(tmp_path / "part-1.parquet")
    assert "name it in data.features" in read_train(DataParams(train=folder), cpu).warnings[0]
    data = read_train(DataParams(train=folder, features=("more",)), cpu)
    assert_array_equal(data.features[:, 0], np.where(expected()[1] // 1000 == 1, 1, np.nan))


def test_a_list_that_begins_with_many_nulls_gets_its_columns(cpu, tmp_path):
    lists = pl.Series([None] * (ROWS - 1) + [[1.0, 2.0]])
    folder = saved(tmp_path, "parquet", frame=FRAME.select("label", v=lists))
    data = read_train(DataParams(train=folder, batch_rows=450), cpu)
    assert_array_equal(data.features[-2:], [[np.nan, np.nan], [1, 2]])


def test_a_large_file_gives_what_a_small_one_does(cpu, tmp_path, monkeypatch):
    params = DataParams(train=saved(tmp_path, "parquet"), ignore=("count",), batch_rows=450)
    small = read_train(params, cpu, LabelRules())
    monkeypatch.setattr("stages.ingest.sources.files._SMALL_BYTES", 0)
    monkeypatch.setattr("stages.ingest.formats.columnar._LEAST_WINDOW_CELLS", 1)
    for room in None, 4 * small.features.size:
        assert digest(read_train(params, cpu, LabelRules(), room)) == digest(small)


@pytest.mark.parametrize(("form", "place"), [("parquet", "row 35"), ("csv", "line 36")])
@pytest.mark.parametrize(("column", "value"), [("single", np.inf), ("label", -1)])
def test_a_fault_in_one_of_many_files_is_placed(cpu, tmp_path, form, place, column, value):
    frame = FRAME.with_columns(FRAME[column].clone().scatter([1234, 2900], value))
    with pytest.raises(UserError, match=rf"part-12\.{form}, {place}\b"):
        read_train(DataParams(train=saved(tmp_path, form, 30, frame)), cpu, LabelRules())


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2,-1,5", "the label is -1"),
        ("2,1", "there are 2 cells"),
        ("Total,1,5", "this looks like a row of totals"),
        ('2,1,"5', "a quoted cell is never closed"),
    ],
)
def test_small_text_files_keep_their_own_lines_and_checks(cpu, write, tmp_path, row, message):
    write("0.csv", "qid,label,x\n1,1,1\n\n1,0,2\n")
    write("2.csv", "qid,label,x\n3,1,6\n")
    write("1.csv", "qid,label,x\r\n2,0,3\r\n\r\n2,0,4\r\n")
    assert read_train(DataParams(train=str(tmp_path)), cpu).features[:, 0].tolist() == [
        1,
        2,
        3,
        4,
        6,
    ]
    write("1.csv", f"qid,label,x\n2,0,3\n\n{row}\n")
    with pytest.raises(UserError, match=rf"1\.csv, line 4: {message}"):
        read_train(DataParams(train=str(tmp_path)), cpu, LabelRules())


def test_a_marker_applies_to_categories_that_are_their_own_codes(train):
    text = "qid,label,c,d\n1,1,2,x\n1,0,0,z\n1,0,1,y\n"
    data = train(text, categorical=("c",), missing_value=1.0)
    assert_array_equal(data.features, [[2, 0], [0, 2], [np.nan, 1]])


def test_abandoned_work_is_not_waited_for():
    release, done = threading.Event(), []
    results = parallel_map(lambda n: n and done.append(release.wait(5)), range(9), 2)
    next(results)
    results.close()
    assert not done
    release.set()


def test_parallel_work_fails_where_work_in_turn_would():
    def items():
        yield from (1, 0)
        raise KeyError

    with pytest.raises(ZeroDivisionError):
        list(parallel_map(lambda n: 1 / n, items(), 4))
    with pytest.raises(KeyError):
        list(parallel_map(str, items(), 4))
