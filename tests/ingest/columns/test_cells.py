"""A value means the same in every type and spelling: categories, times and durations."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rankline
from stages.core.errors import UserError
from stages.core.types import Schema
from stages.ingest import DataParams, from_arrays, from_table, read_train
from stages.ingest.formats.frames import plain_objects
from stages.model.aligning import moved_thresholds, respelt
from stages.model.loaded.reading import RowReader

NAN, WIDE, NOW = np.nan, 2**60, 1_790_000_000
IDS = [UUID(int=5), UUID("9803013e-411b-4a5c-80b1-c9fa36e3839d")]


def table(cells):
    return "label;x\n" + "".join(f"1;{cell}\n" for cell in cells)


def read(cpu, column, schema=None):
    library = pl if isinstance(column, pl.Series) else pd
    return from_arrays(library.DataFrame({"x": column}), schema=schema, backend=cpu)


def assert_column(data, expected):
    np.testing.assert_array_equal(data.features[:, 0], np.float32(expected))


@pytest.mark.filterwarnings("ignore:.*not in the training data")
@pytest.mark.parametrize(
    ("names", "column", "codes"),
    [
        (("False", "True"), [True, False], [1, 0]),
        (("false", "true"), ["TRUE", "False", "1", "yes"], [1, 0, 1, NAN]),
        (("false", "true"), [1.0, 0.0, NAN], [1, 0, NAN]),
        (("0", "7"), [Decimal("7.000000000"), Decimal("0E-9")], [1, 0]),
        (("0", "7"), ["7.000000000", " 7.0", "07", "7E0", "-0.0"], [1, 1, NAN, NAN, 0]),
        (("0.000000000", "7.000000000"), [7, 0, 8], [1, 0, NAN]),
        (("0.00001", "0.1"), np.float32([0.1, 1e-5, 0.2]), [1, 0, NAN]),
        (("0.00001", "0.1"), ["0.1000000015", "1e-05", "0.100000000"], [1, 0, 1]),
        (("0,5", "0.10000000149011612"), [0.1, 0.5], [1, 0]),
        (("1.1", "1.10"), ["1.10", "1.1"], [1, 0]),
        (("01234", "abc"), [1234, 234], [0, NAN]),
        (("01234", "abc"), ["1234", "01234"], [NAN, 0]),
        (("01", "1"), [1], [1]),
        ((str(WIDE + 1), str(WIDE + 999)), [WIDE + 999, None, WIDE + 1], [1, NAN, 0]),
        ((str(WIDE + 1), str(WIDE + 2)), [WIDE + 2, WIDE + 3], [1, NAN]),
        ((str(WIDE), str(WIDE + 1024)), [WIDE + 1025, WIDE + 1, WIDE + 500], [1, 0, NAN]),
        ((str(float(WIDE)),), [WIDE + 1], [0]),
        (("123456792",), [123456790.0], [NAN]),
        (("north", "north "), ["north ", " north"], [1, 0]),
        (("2026-01-02", "2026-01-03"), [datetime(2026, 1, 3), datetime(2026, 1, 3, 1)], [1, NAN]),
        (("2026-01-02 00:00:00.000000",), ["2026-01-02T01:00:00.000+01:00"], [0]),
        (("0 days 01:00:00", "1 days"), [timedelta(1), timedelta(hours=1)], [1, 0]),
        (tuple(map(str, IDS)), IDS[::-1], [1, 0]),
        (tuple(map(str, IDS)), [IDS[1].bytes, None, IDS[0].bytes], [1, NAN, 0]),
        (("sixteen letters!", "süd"), ["süd".encode(), b"sixteen letters!"], [1, 0]),
    ],
)
@pytest.mark.parametrize("library", [pd, pl])
def test_a_value_finds_its_category(names, column, codes, library, cpu):
    schema, frame = Schema(("x",), {0: names}), library.DataFrame({"x": column})
    assert_column(from_arrays(frame, schema=schema, backend=cpu), codes)
    np.testing.assert_array_equal(RowReader(schema, cpu).read(frame)[:, 0], codes)


@pytest.mark.parametrize(
    ("names", "column"),
    [
        (("001", "01"), [1]),
        ((str(WIDE), str(WIDE + 1)), [WIDE + 1, None]),
        ((str(WIDE + 1),), ["1.152921505e+18"]),
    ],
)
def test_a_number_that_has_lost_what_told_its_category_is_refused(names, column, cpu):
    with pytest.raises(UserError, match=r"row 0, column 'x'.*(could be any|lost digits).*as text"):
        RowReader(Schema(("x",), {0: names}), cpu).read(pd.DataFrame({"x": column}))


def test_spellings_with_one_meaning_train_as_one_category(train, later):
    text = table(["true", "7.000", "True", "7", "07", "1.10", "1.1"])
    data = train(text, "a.csv", rules=None, categorical=("x",))
    assert data.schema.categories == {0: ("07", "1.1", "1.10", "7", "True")}
    for same in data, later(data, text, "b.csv"):
        assert_column(same, [4, 3, 4, 3, 0, 2, 1])
    literal = train(text, "a.csv", rules=None, categorical=("x",), literal_text=True)
    assert_column(literal, [6, 4, 5, 3, 0, 2, 1])
    assert_column(later(literal, text, "b.csv"), [6, 4, 5, 3, 0, 2, 1])


def test_nan_among_float_categories_is_missing(cpu):
    data = from_arrays(pl.DataFrame({"x": [0.5, NAN]}), categorical=["x"], backend=cpu)
    assert data.schema.categories == {0: ("0.5",)}
    assert_column(read(cpu, pl.Series([0.5, NAN]), Schema(("x",), {0: ("0.5", "NaN")})), [0, 1])


def test_an_earlier_models_categories_take_the_datas_spelling():
    assert respelt(("7.000", "True", "TRUE", "a"), ("7", "true")) == ("7", "true", "TRUE", "a")
    assert respelt((" a", "0.10000000149011612"), ("0.1", "a")) == ("a", "0.1")


@pytest.mark.parametrize(
    "cells",
    [
        ("1 days 12:00:00", "-1 days +18:00:00.000000", "0 days"),
        ("1 day, 12:00:00", "-1 day, 18:00:00", "0:00:00"),
        ("P1DT12H0M0S", "P-1DT18H0M0.000S", "P0D"),
        ("PT129600S", "-PT6H", "PT0S"),
        ("36:00:00", "-06:00:00", "00:00:00"),
    ],
    ids="|".join,
)
def test_a_duration_is_the_same_typed_and_written(cells, train, later, cpu):
    spans = [timedelta(1.5), timedelta(-0.25), timedelta(0)]
    written, typed = train(table(cells), "a.csv", rules=None, batch_rows=1), read(cpu, spans)
    assert written.schema.durations == typed.schema.durations == (0,)
    for data in written, later(typed, table(cells), "b.csv"), read(cpu, spans, written.schema):
        assert_column(data, [1.5, -0.25, 0])
    assert train(table(cells), "a.csv", rules=None, literal_text=True).schema.categories


def test_durations_among_other_text_are_categories(train):
    assert train(table(["P1D", "P"]), "a.csv", rules=None).schema.categories == {0: ("P", "P1D")}


@pytest.mark.parametrize("value", [datetime(2026, 1, 2), date(2026, 1, 2), timedelta(1), time(6)])
def test_a_bare_number_is_no_time_or_duration(value, later, cpu):
    trained = read(cpu, [value])
    reader = RowReader(trained.schema, cpu)
    for column in [3600], [0.5], ["3600"], pd.Series([value, 3600], dtype=object):
        with pytest.raises(UserError, match=r"column 'x'.*bare number"):
            reader.read(pd.DataFrame({"x": column}))
    with pytest.raises(UserError, match=r"line 2.*bare number"):
        later(trained, table([3600]), "b.csv")
    np.testing.assert_array_equal(reader.read(pd.DataFrame({"x": [NAN]})), [[NAN]])


def test_a_duration_is_no_plain_number_unless_the_model_cannot_say(cpu):
    with pytest.raises(UserError, match="this is a duration"):
        read(cpu, [timedelta(1)], read(cpu, [86_400]).schema)
    assert_column(read(cpu, [timedelta(1)], Schema(("x",))), [1])


@pytest.mark.parametrize(
    "column",
    [
        pd.to_datetime(["1970-01-02T05:30+05:30", "1970-01-02T11:30+05:30"]),
        pd.array([86_400, 108_000], pd.ArrowDtype(pa.timestamp("s", "+05:30"))),
        [date(1970, 1, 2), datetime(1970, 1, 2, 6)],
        [pd.Timestamp("1970-01-02 09:00", tz="Asia/Tokyo"), datetime(1970, 1, 2, 6)],
    ],
)
def test_times_of_any_zone_or_mix_of_types(column, cpu):
    assert_column(read(cpu, column), [1, 1.25])


def as_times(seconds, unit="s"):
    return pd.to_datetime(seconds, unit=unit).strftime("%Y-%m-%dT%H:%M:%S.%f")


@pytest.mark.parametrize("batch_rows", [3, 100])
@pytest.mark.parametrize(
    "cells",
    [
        NOW + 60 * np.arange(10),
        np.r_[0, 0, 0, NOW + np.arange(10)],
        1000 * NOW + np.arange(10),
        as_times(NOW + 60 * np.arange(10)),
        as_times(np.r_[0, NOW + np.arange(10), NOW + 3e8]),
        as_times(1000 * NOW + np.arange(10), "ms"),
    ],
    ids=lambda cells: f"{len(cells)}|{cells[-1]}",
)
def test_close_values_stay_apart(cells, batch_rows, train, later):
    data = train(table(cells), "a.csv", rules=None, batch_rows=batch_rows)
    ranks = np.unique(data.features[:, 0], return_inverse=True)[1]
    assert ranks.tolist() == np.unique(cells, return_inverse=True)[1].tolist()
    assert train(table(cells[::-1]), "a.csv", rules=None).schema == data.schema
    assert_column(later(data, table(cells), "b.csv"), data.features[:, 0])
    assert not any("float32" in warning for warning in data.warnings if 0 not in list(cells))
    assert train(table(cells), "a.csv", rules=None, offsets=False).schema.offsets is None


def test_times_that_are_crowded_over_many_bins_stay_apart(cpu):
    data = read(cpu, pd.to_datetime(NOW + 60 * np.arange(5000), unit="s"))
    assert (np.diff(data.features[:, 0]) > 0).all()


def test_arrays_frames_and_streamed_files_share_an_offset(write, cpu):
    seconds = np.r_[NOW + 60.0 * np.arange(10), -1]
    X, frame = seconds[:, None], pl.DataFrame({"label": 1, "f0": seconds})
    data = from_arrays(X, missing_value=-1, backend=cpu)
    expected = np.r_[seconds[:-1] - data.schema.offsets[0], NAN]
    params = DataParams(train=write("a.csv", frame.write_csv()), missing_value=-1)
    streamed = read_train(params, cpu, None, room=0).features.read()
    assert_column(data, expected)
    assert_column(from_table(frame, params, backend=cpu), expected)
    reader = RowReader(data.schema, cpu)
    for rows in reader.read(X), reader.read(frame), np.vstack([rows for _, rows in streamed]):
        np.testing.assert_array_equal(rows[:, 0], expected)
    assert X[0, 0] == NOW


@pytest.mark.parametrize(
    "cells", [NOW + 3600 * np.arange(50), NOW + 100 * np.arange(9000), [0, 1, NOW + 1]]
)
def test_values_that_cuts_can_tell_apart_get_no_offset(cells, train):
    assert train(table(cells), "a.csv", rules=None).schema.offsets is None


@pytest.mark.parametrize("batch_rows", [1, 100])
@pytest.mark.parametrize(
    "cells", [[-1, 0, NOW, NOW + 1], as_times([-NOW, 1 - NOW, 60 - NOW, NOW, NOW + 1, NOW + 60])]
)
def test_close_values_that_no_offset_can_part_are_refused(cells, batch_rows, train):
    with pytest.raises(UserError, match=r"column 'x'.*float32 would merge"):
        train(table(cells), "a.csv", rules=None, batch_rows=batch_rows)


@pytest.mark.parametrize(("old", "new"), [(0, NOW), (NOW, NOW + 5000), (NOW + 5000, NOW)])
def test_a_moved_threshold_parts_the_same_values(old, new):
    values = NOW + 7.0 * np.arange(-100, 100)
    before, after = np.float32(values - old), np.float32(values - new)
    moved = moved_thresholds(before, old, new)
    np.testing.assert_array_equal(after[:, None] < moved, before[:, None] < before)


@pytest.mark.parametrize("column", [IDS, [each.bytes for each in IDS]])
@pytest.mark.parametrize("library", [pd, pl])
def test_uuids_are_query_and_document_ids(column, library, cpu):
    frame = library.DataFrame({"label": [0, 1], "qid": column, "doc": column, "x": [1, 2]})
    targets = from_table(frame, backend=cpu).targets
    assert targets.queries.ids.tolist() == targets.doc_ids.tolist() == [*map(str, IDS)]
    given = from_arrays(np.ones((2, 1)), qid=frame["qid"], doc_ids=column, backend=cpu).targets
    assert given.queries.ids.tolist() == given.doc_ids.tolist() == [*map(str, IDS)]


@pytest.mark.parametrize("query", [("qid", ""), ("", "Query"), ("ids", "query_id")])
def test_roles_are_found_in_columns_of_several_levels(query, cpu):
    columns = pd.MultiIndex.from_tuples([query, ("label", ""), ("bm25", "query")])
    data = from_table(pd.DataFrame([[7, 1, 0.5]], columns=columns), backend=cpu)
    assert (data.schema.names, data.targets.queries.ids.tolist()) == (("('bm25', 'query')",), [7])


def test_objects_serve_wherever_numbers_do(cpu):
    two = np.array([Decimal("1.00"), True], object)
    sizes, X = np.array([Decimal(1), 1], object), np.array([[pd.NA], [Decimal("0.5")]])
    data = from_arrays(X, two, weights=two, base_margin=two, group=sizes, backend=cpu)
    assert_column(data, [NAN, 0.5])
    targets = data.targets
    for values in targets.labels, targets.weights, targets.base_margin[0]:
        assert values.tolist() == [1, 1]
    assert targets.queries.starts.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [([Decimal("1.0"), pd.NA], [1.0, NAN]), ([WIDE + 1, 2], [WIDE + 1, 2]), (["a", "b"], None)],
)
def test_objects_become_numbers_only_if_they_all_are(cells, expected):
    values = plain_objects(np.array(cells, object))
    np.testing.assert_array_equal(values, expected or cells)
    assert values.dtype == (np.array(expected).dtype if expected else object)


def test_a_list_that_is_null_in_every_row_is_missing(cpu):
    schema = read(cpu, [[1.0, 2.0]]).schema
    for column in [None], pl.Series([None], dtype=pl.List(pl.Float64)):
        np.testing.assert_array_equal(read(cpu, column, schema).features, [[NAN, NAN]])


@pytest.mark.parametrize("batch_rows", [None, 7, 1000])
def test_minutes_that_are_written_as_days_stay_apart(tmp_path, batch_rows):
    minutes = np.arange(200) // 20
    frame = pl.DataFrame({"day": 46_000 + minutes / 1440, "label": minutes % 2})
    if batch_rows is None:
        rows = frame[["day"]].to_numpy()
        model = rankline.Regressor(n_estimators=3, learning_rate=1).fit(rows, frame["label"])
    else:
        frame.write_csv(file := tmp_path / "days.csv")
        data = {"data.train": file, "data.batch_rows": batch_rows, "home": tmp_path}
        settings = {"rounds": 3, "tree.learning_rate": 1, "objective.name": "reg:squarederror"}
        model, rows = rankline.load(rankline.run(None, data | settings)), frame[["day"]]
    assert model.predict(rows).round().tolist() == frame["label"].to_list()


def test_an_array_s_epoch_seconds_do_not_pass_for_days():
    days = 20_000 + np.arange(40) % 4
    model = rankline.Regressor(n_estimators=3).fit(
        pl.DataFrame({"seen": days}, {"seen": pl.Int32}).cast(pl.Date), days % 2
    )
    assert len(set(model.predict(days[:, None] * 1.0))) == 2
    with pytest.raises(UserError, match="Divide epoch seconds by 86400"):
        model.predict(days[:, None] * 86_400.0)
