"""A search log as it lies: one table with splits, times, scores and columns that are not wanted."""

import datetime
from dataclasses import replace
from uuid import UUID

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from stages.analysis.cross_validation.folds import subset
from stages.cluster.ranges import take_range
from stages.core.content import digest
from stages.core.errors import UserError
from stages.core.types import Schema
from stages.ingest import (
    DataParams,
    from_table,
    input_files,
    open_reader,
    read_test,
    read_train,
    read_valid,
)
from stages.ingest.columns.names import is_id_name
from stages.objective import LabelRules

ROWS = 600
QUERY = np.arange(ROWS) % 30
LOG = pl.DataFrame(
    {
        "qid": QUERY,
        "label": np.arange(ROWS) // 30 % 3,
        "row": np.arange(ROWS),
        "bm25_a": np.arange(ROWS) / 4,
        "bm25_b": -np.arange(ROWS),
        "country": np.array(["DE", "FR", "US"])[QUERY % 3],
        "zip": np.array(["01234", "1234"])[QUERY % 2],
        "now": np.arange(ROWS) / 7,
        "seen": 1 / (1 + np.arange(ROWS) // 30),
        "split": np.array(["train", "Validation", "test"])[QUERY // 10],
        "at": [datetime.datetime(2024, 1, 1 + query, 12) for query in QUERY],
    }
)
FEATURES = {"features": ("row", "bm25_*", "country")}
BY_TIME = {"time": "at", "valid_from": "2024-01-11", "test_from": "2024-01-21T13:00:00+01:00"}
RULES = LabelRules()


@pytest.fixture(params=["parquet", "csv"])
def saved(request, tmp_path):
    def saved(frame=LOG, name="log"):
        path = tmp_path / f"{name}.{request.param}"
        path.parent.mkdir(parents=True, exist_ok=True)
        getattr(frame, f"write_{request.param}")(path)
        return str(path)

    return saved


def read_all(backend, rules=RULES, room=None, **settings):
    params = DataParams(**FEATURES | settings, batch_rows=280)
    train = read_train(params, backend, rules, room)
    return train, *(
        read(train.schema, params, backend, rules, room) for read in (read_valid, read_test)
    )


def rows_of(data):
    return sorted(data.features[:, 0].astype(int).tolist())


def where(condition):
    return LOG.filter(condition)["row"].to_list()


@pytest.mark.parametrize("settings", [{"split": "split"}, BY_TIME])
def test_a_split_log_equals_three_files(cpu, saved, settings):
    parts = zip(("train", "valid", "test"), LOG.partition_by("split"), strict=True)
    apart = read_all(cpu, **{name: saved(part, name) for name, part in parts})
    log = saved()
    held, streamed = (read_all(cpu, train=log, room=room, **settings) for room in (None, 0))
    for ours, batched, theirs in zip(held, streamed, apart, strict=True):
        assert digest((ours.features, ours.targets)) == digest((theirs.features, theirs.targets))
        whole = np.empty(batched.features.shape, np.float32)
        for places, batch in batched.features.read():
            whole[places] = batch
        assert_array_equal(whole, theirs.features)
    assert list(map(str, DataParams(train=log, **settings).input_files())) == [log]


def test_a_split_column_is_no_feature_and_may_leave_a_split_out(cpu, saved):
    log = saved(LOG.filter(split="test").vstack(LOG.filter(split="train")))
    train, valid, test = read_all(cpu, train=log, split="split", features=None)
    assert "split" not in train.schema.names
    assert valid is None
    assert rows_of(test) == where(pl.col("split") == "test")


def test_a_file_to_score_gives_its_test_rows_or_all(cpu, saved):
    schema = read_all(cpu, train=saved(), split="split")[0].schema
    for frame, split, rows in [
        (LOG, "split", 200),
        (LOG, None, 600),
        (LOG.drop("split"), "split", 600),
    ]:
        params = DataParams(test=saved(frame, "later"), split=split)
        assert read_test(schema, params, cpu, RULES).targets.rows == rows
        assert sum(map(len, open_reader(params.test, params, schema, part="test"))) == rows
    with pytest.raises(UserError, match=r"data.split: .* no column 'split'"):
        read_test(schema, DataParams(train=params.test, split="split"), cpu, RULES)


def test_a_query_that_straddles_a_time_goes_whole_to_the_later_split(cpu, saved):
    late = LOG.with_columns(LOG["at"].clone().scatter([573, 14], datetime.datetime(2024, 2, 1)))
    files = saved(late[:300], "a"), saved(late[300:], "b")
    train, valid, test = read_all(cpu, train=files, **BY_TIME)
    moved = pl.col("qid").is_in([3, 14])
    assert rows_of(train) == where((pl.col("qid") < 10) & ~moved)
    assert rows_of(valid) == where(pl.col("qid").is_between(10, 19) & ~moved)
    assert rows_of(test) == where((pl.col("qid") >= 20) | moved)
    assert "2 queries have rows on both sides" in train.warnings[0]
    streamed = read_all(cpu, train=files, room=0, **BY_TIME)[0].features
    assert sorted(row for _, batch in streamed.read() for row in batch[:, 0]) == rows_of(train)


@pytest.mark.parametrize(
    "time",
    [
        pl.col("at"),
        pl.col("at").dt.date(),
        *(pl.col("at").dt.epoch(unit) for unit in ("s", "ms", "us", "ns")),
        pl.col("at").dt.strftime("%Y%m%d").cast(int),
    ],
)
@pytest.mark.parametrize("starts", [("2024-01-11", "2024-01-21"), ("-19d", "-216h")])
def test_a_time_of_any_kind_splits_at_a_date_or_a_span_back(cpu, saved, time, starts):
    log = saved(LOG.with_columns(at=time))
    parts = read_all(cpu, train=log, time="at", valid_from=starts[0], test_from=starts[1])
    assert [*map(rows_of, parts)] == [where(pl.col("qid") // 10 == n) for n in range(3)]


def test_a_span_counts_back_from_the_last_row_that_the_filter_keeps(cpu, saved):
    test = read_all(cpu, train=saved(), time="at", test_from="-1w", filter="qid <= 20")[2]
    assert rows_of(test) == where(pl.col("qid").is_between(13, 20))


@pytest.mark.parametrize("time", [pl.col("qid"), pl.col("at").dt.strftime("%Y%m%d%H").cast(int)])
def test_other_numbers_are_not_taken_for_times(cpu, saved, time):
    with pytest.raises(UserError, match=r"data.test_from is a time, but 'at' holds numbers"):
        read_all(cpu, train=saved(LOG.with_columns(at=time)), time="at", test_from="-7d")


def test_a_missing_time_is_placed_unless_it_is_filtered_out(cpu, saved):
    log = saved(LOG.with_columns(LOG["at"].clone().scatter([300], None)))
    with pytest.raises(UserError, match=r"(row 301|line 302), column 'at': the time is missing"):
        read_all(cpu, train=log, **BY_TIME)
    assert read_all(cpu, train=log, filter="row <> 300", **BY_TIME)[0].targets.rows == 199


def test_the_document_id_can_be_a_feature_too(cpu, saved):
    for settings in {"features": ("row", "zip")}, {"features": None, "categorical": ("row",)}:
        train, _, test = read_all(cpu, train=saved(), test=saved(), doc="row", **settings)
        assert train.schema.names[0] == "row"
        assert train.targets.doc_ids.tolist() == test.targets.doc_ids.tolist()
        assert train.targets.doc_ids.tolist() == list(map(str, range(ROWS)))
        assert_array_equal(train.features, test.features)


def test_whole_numbers_named_as_ids_can_be_categories(cpu, saved):
    ids = {"shopId": pl.col("qid") % 3 * 1.0, "zip_code": "zip", "item_id": pl.col("qid") / 7}
    log = saved(LOG.select("qid", "label", **ids, clicks_by_id="qid", paid="qid"))
    schema = read_all(cpu, train=log, features=None, categorical_ids=True)[0].schema
    assert schema.categories == {0: ("0", "1", "2"), 1: ("01234", "1234")}


def test_an_id_is_known_by_its_name():
    ids = "seller", "id_seller", "shop_no", "item_id_hash", "productCategory", "merchantid"
    amounts = "seller_rating", "id_less_page", "num_category", "same_shop", "user_views", "number"
    assert [name for name in (*ids, *amounts) if is_id_name(name)] == [*ids]


def test_a_time_may_be_a_number_and_leave_validation_to_a_fraction(cpu, saved):
    log = saved(LOG.with_columns(at=pl.col("qid") * 1000))
    split = {"time": "at", "test_from": 20_000, "valid_fraction": 0.25, "split_by": "shuffle"}
    train, valid, test = read_all(cpu, train=log, **split)
    assert len(valid.targets.queries) == 5
    assert sorted(rows_of(train) + rows_of(valid)) == where(pl.col("qid") < 20)
    assert rows_of(test) == where(pl.col("qid") >= 20)


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ("country = 'DE'", pl.col("country") == "DE"),
        ("zip = '01234' AND bm25_a > 9.5", (pl.col("zip") == "01234") & (pl.col("bm25_a") > 9.5)),
        (
            "Country IN ('FR', 'US') and row > qid",
            (pl.col("country") != "DE") & (pl.col("row") >= 30),
        ),
        ("\"at\" >= '2024-01-20'", pl.col("qid") >= 19),
        ("\"at\" BETWEEN DATE '2024-01-02' AND '2024-01-04 12:00'", pl.col("qid").is_between(1, 3)),
        (
            "\"at\" IN ('2024-01-02T12:00', '2024-01-03 14:00:00+02:00')",
            pl.col("qid").is_in([1, 2]),
        ),
        ("\"at\" LIKE '2024-01-0%'", pl.col("qid") < 9),
        ("row > MAX(row) - 7", pl.col("row") > 592),
        ("MAX(row) OVER (PARTITION BY qid) > 590", pl.col("qid") > 20),
        ("bm25_a > AVG(bm25_a) OVER (PARTITION BY qid)", pl.col("row") >= 300),
        ("SUM(row > 590) OVER (PARTITION BY qid) - 1 < 0", pl.col("qid") <= 20),
        ('"at" > MAX("at") - INTERVAL \'2 days\'', pl.col("qid") > 27),
        ("CAST(\"at\" AS DATE) = '2024-01-02' -- a remark", pl.col("qid") == 1),
        ("DATE(\"at\") = '2024-01-02'", pl.col("qid") == 1),
        ("SUBSTR(zip, 1, 1) = '1'", pl.col("zip") == "1234"),
        ("CAST(zip AS TEXT) LIKE '1%'", pl.col("zip") == "1234"),
        ("COALESCE(zip, '') NOT LIKE '1%'", pl.col("zip") == "01234"),
        ("zip > 1000 AND qid >= '9'", pl.col("qid") >= 9),
    ],
)
def test_a_filter_chooses_the_rows_of_every_split(cpu, saved, condition, kept):
    train, _, test = read_all(cpu, train=saved(), test=saved(), filter=condition)
    assert rows_of(train) == rows_of(test) == where(kept)
    assert train.schema.categories[3] == tuple(LOG.filter(kept)["country"].unique().sort())


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("region IN ('NA', 'EU')", [0, 1]),
        ("region <> 'EU'", [0, 3]),
        ("LOWER(region) = 'na'", [0]),
        ("views - clicks < 0", [1]),
        ("views * views > 255", [0, 3]),
        ("price > 0", [0, 3]),
        ("flag AND price IS NOT NULL", [0]),
        ("region > 'F'", [0]),
        ("views / (clicks - 1) > 0.5", [1, 2, 3]),
        ("NOT (clicks - 1) / -(clicks - 1) > 0", [1, 2, 3]),
        ("views * 1.0 / CASE WHEN flag THEN 0 ELSE clicks END < 5.334", [2, 3]),
        ("views / SUM(clicks - 1) OVER (PARTITION BY row) > 0", [1, 2, 3]),
    ],
)
def test_a_filter_means_what_sql_means(cpu, saved, condition, rows):
    frame = LOG[:4].with_columns(
        region=pl.Series(["NA", "EU", None, "APAC"]),
        views=pl.Series([200, 1, 3, 16], dtype=pl.UInt8),
        clicks=pl.Series([1, 2, 3, 4], dtype=pl.UInt64),
        price=pl.Series([1.5, np.nan, None, 2]),
        flag=pl.Series([True, True, None, False]),
    )
    assert rows_of(read_all(cpu, train=saved(frame), filter=condition)[0]) == rows


def test_a_filter_compares_the_bytes_of_a_uuid_with_its_text(cpu):
    ids = [UUID(int=2**127 + n) for n in range(3)]
    frame = LOG[:3].select("qid", "label", "row", doc=pl.Series([each.bytes for each in ids]))
    assert rows_of(from_table(frame, DataParams(filter=f"doc <> '{ids[1]}'"), backend=cpu)) == [
        0,
        2,
    ]


def test_a_filter_sees_all_files_and_is_kept_when_they_are_streamed(cpu, saved):
    files = tuple(saved(part, f"part-{n}") for n, part in enumerate(LOG.iter_slices(100)))
    settings = {
        "train": files,
        "filter": "COUNT(*) OVER (PARTITION BY qid) = 20 AND row % 250 > 99",
    }
    held, streamed = (read_all(cpu, room=room, **settings)[0] for room in (None, 0))
    assert rows_of(held) == where(pl.col("row") % 250 > 99)
    assert sum(len(batch) for _, batch in streamed.features.read()) == held.targets.rows
    for places, batch in streamed.features.read():
        assert_array_equal(batch, held.features[places])


def test_rows_that_are_left_out_are_not_checked_and_others_keep_their_place(cpu, saved):
    log = saved(LOG.with_columns(LOG["label"].clone().scatter([1, 300], -1)))
    assert read_all(cpu, train=log, filter="label >= 0")[0].targets.rows == ROWS - 2
    with pytest.raises(UserError, match=r"(row 301|line 302): the label is -1"):
        read_all(cpu, train=log, filter="country = 'DE'")


def test_baselines_propensities_and_segments_follow_their_rows(backend, saved):
    rules = replace(RULES, segments=("Country", "zip"))
    settings = {"baseline": "now", "propensity": "seen", "features": None, "ignore": ("zip", "now")}
    data = read_all(backend, rules, train=saved(), **settings)[0]
    assert data.schema.names == ("row", "bm25_a", "bm25_b", "country", "split", "at")
    for part in (
        data,
        take_range(data, 40, 200, backend),
        subset(data, QUERY[:30] % 4 == 1, backend),
    ):
        own, targets = LOG[backend.to_host(part.features)[:, 0].astype(int)], part.targets
        assert_array_equal(targets.baseline, own["now"])
        assert_array_equal(backend.to_host(targets.propensities), own["seen"].cast(pl.Float32))
        for name, values in targets.queries.segments.items():
            assert_array_equal(values, own[name.lower()][targets.queries.starts[:-1]])
    scored = read_test(data.schema, DataParams(test=saved(LOG.drop("now", "seen"), "x")), backend)
    assert digest(scored.features, backend) == digest(data.features, backend)


def test_a_unit_column_with_one_value_counts_only_if_it_is_named(cpu, saved):
    log = saved(LOG.with_columns(user_id=0, session_id=pl.col("qid") // 2))
    for units, found in (None, {"session_id"}), (("user_id",), {"user_id", "session_id"}):
        data = read_all(cpu, replace(RULES, units=units), train=log)[0]
        assert data.targets.queries.units.keys() == found


@pytest.mark.parametrize(("docs", "labels"), [("7 8 0", [2, 0, 1]), ("7 007 0", [0, 2, 0])])
def test_judgments_lose_leading_zeros_only_if_the_data_has_none(train, write, docs, labels):
    text = "qid,doc,x\n" + "".join(f"5,{doc},1\n" for doc in docs.split())
    data = train(text, qrels=write("qrels.txt", "005 0 007 2\n005 0 000 1\n"))
    assert data.targets.labels.tolist() == labels


def test_a_schema_without_features_reads_only_targets(cpu, saved):
    data = read_test(Schema(()), DataParams(test=saved(), baseline="now"), cpu, RULES)
    assert data.features.shape == (ROWS, 0)
    assert_array_equal(data.targets.baseline, LOG["now"][data.targets.input_rows])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features": ("bm52_*",)}, r"data.features: .* no column 'bm52_\*'"),
        ({"features": ("row", "now"), "baseline": "now"}, "both data.baseline and data.features"),
        ({"split": "zip"}, "column 'zip': '01234' is not train, valid or test"),
        ({"split": "split", "valid_fraction": 0.1}, "Unset data.valid_fraction"),
        ({"time": "at"}, "Set data.time together with"),
        (BY_TIME | {"valid_from": "soon"}, "data.valid_from must be a number, or a time"),
        ({"time": "at", "test_from": 20240121}, "data.test_from is a number, but 'at' holds times"),
        (BY_TIME | {"valid_from": "2025-01-01"}, "must come before"),
        (BY_TIME | {"test_from": "2025-01-01"}, r"\(test rows\) has no rows. Check data.time"),
        ({"filter": "country = DE"}, "data.filter: .* no column 'DE'"),
        ({"filter": "country ="}, "Write an SQL condition"),
        ({"filter": "row + 1"}, "not true or false"),
        ({"filter": "row > 1 qid"}, "data.filter: row > 1 qid cannot be used"),
        ({"filter": "(row > 1"}, "has no partner"),
        ({"filter": '"at" >= 2024-01-03'}, '"at" is time, and 2024 - 01 - 03 a number'),
        ({"filter": '20240103 < "at"'}, '"at" is time, and 20240103 a number'),
        ({"filter": '"at" > row'}, '"at" is time, and row a number'),
        ({"filter": "\"at\" > '01/03/2024'"}, "is a time, and '01/03/2024' is not"),
        ({"filter": "row < '2024-01-03'"}, "row is a number, and '2024-01-03' is not"),
        ({"filter": "country = 1"}, "country is text, and 1 a number"),
        ({"filter": "row < 0"}, "has no rows. Check data.filter"),
        ({"propensity": "now"}, "(row 1|line 2): the propensity is 0"),
        ({"baseline": "zip", "filter": "country > 1"}, "data.filter"),
        (
            {"rules": replace(RULES, segments=("label",))},
            "query 0 has label '1' here and '0' before",
        ),
    ],
)
def test_a_wrong_setting_is_named(cpu, saved, settings, message):
    with pytest.raises(UserError, match=message):
        read_all(cpu, train=saved(), **settings)


def test_partitions_can_be_listed_filtered_or_named_alone(cpu, saved, tmp_path):
    parts = enumerate(LOG.partition_by("split"), 9)
    files = [saved(part, f"lake/day={day}/part") for day, part in parts]
    train, _, test = read_all(
        cpu, train=(files[1], files[0]), test=files[2], features=("row", "day")
    )
    assert_array_equal(train.features[[0, -1]], [[10, 10], [579, 9]])
    assert set(test.features[:, 1]) == {11}
    assert "day" not in read_all(cpu, train=files[0], features=None)[0].schema.names
    chosen = read_all(cpu, train=str(tmp_path / "lake"), filter="day >= 10")[0]
    assert rows_of(chosen) == where(pl.col("qid") >= 10)
    with pytest.raises(UserError, match=r"covers .* twice"):
        input_files("train", DataParams(train=(files[0], str(tmp_path / "lake"))))


def test_text_without_columns_refuses_a_choice_of_rows(train, write):
    with pytest.raises(UserError, match=r"data.filter names a table's column"):
        train("1 qid:1 1:1\n", filter="f1 > 0")
    write("a.csv.query", "2\n")
    with pytest.raises(UserError, match="has side files"):
        train("label,x\n1,1\n0,2\n", "a.csv", filter="x > 1")
