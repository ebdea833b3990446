"""`data.tables` and `data.sql`: a query's result is the training data."""

import datetime
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from stages.core.content import digest
from stages.core.errors import UserError
from stages.ingest import from_table, read_test, read_train
from stages.ingest.limited import LimitedDataParams
from stages.ingest.memory import MemoryParams
from tests.ingest.conftest import RANKING

DAYS = [datetime.datetime(2024, 3, day) for day in range(1, 7)]
SHOWN = pl.DataFrame({"qid": [9, 9, 4, 4, 7, 7], "item": [3, 1, 2, 3, 1, 5], "day": DAYS})
CLICKS = pl.DataFrame({"qid": [7, 9, 9], "item": [1, 1, 1], "dwell": [0.5, 0.1, 0.2]})
ITEMS = pl.DataFrame({"item": [1, 2, 3], "price": [1.5, 2.5, 3.5], "zip": ["01", "1", "01"]})
PRICES = pl.DataFrame({"item": [3, 3, 1], "since": DAYS[0:5:2], "price": [10, 20, 30]})
NAN = np.nan


@pytest.fixture(params=["parquet", "csv", "ndjson"])
def tables(request, tmp_path):
    paths = {}
    for name, frame in {"shown": SHOWN, "clicks": CLICKS, "items": ITEMS, "prices": PRICES}.items():
        paths[name] = str(tmp_path / f"{name}.{request.param}")
        getattr(frame, f"write_{request.param}")(paths[name])
    return paths


@pytest.fixture
def query(cpu, tables):
    def query(sql, room=None, **settings):
        params = LimitedDataParams(tables=tables, sql=sql, **settings)
        return read_train(params, cpu, RANKING, room)

    return query


JOINED = """
    WITH clicked AS (SELECT qid, item, COUNT(*) AS n FROM clicks GROUP BY qid, item)
    SELECT s.qid, s.item AS doc, COALESCE(n, 0) AS label, price, zip
    FROM shown s
    LEFT JOIN clicked c ON s.qid = c.qid AND s.item = c.item
    LEFT JOIN items ON s.item = items.item;
"""


def test_a_join_gives_what_the_finished_table_does(cpu, query, tables):
    finished = pl.DataFrame(
        {
            "qid": SHOWN["qid"],
            "doc": SHOWN["item"],
            "label": [0, 2, 0, 0, 1, 0],
            "price": [3.5, 1.5, 2.5, 3.5, 1.5, None],
            "zip": ["01", "01", "1", "01", "01", None],
        }
    )
    expected = from_table(finished, LimitedDataParams(categorical=("zip",)), backend=cpu)
    data = query(JOINED, categorical=("zip",))
    assert (digest(data), data.warnings) == (digest(expected), ())
    small = MemoryParams(host_limit=100)
    streamed = query(JOINED, 0, categorical=("zip",), memory=small, batch_rows=2).features
    query("SELECT qid, 1 AS label, item FROM shown")
    assert_array_equal(np.vstack([batch for _, batch in streamed.read()]), data.features)
    params = LimitedDataParams(tables=tables, sql=JOINED, test="data.sql")
    assert_array_equal(read_test(data.schema, params, cpu).features, data.features)
    assert list(map(str, params.input_files()[:4])) == list(tables.values())


@pytest.mark.parametrize(
    ("x", "rest", "expected"),
    [
        ("price", "FROM items JOIN shown USING (item)", [1.5, 1.5, 2.5, 3.5, 3.5]),
        ("price", "FROM shown JOIN items USING (item) ORDER BY zip DESC LIMIT 3", [2.5, 3.5, 1.5]),
        (
            "price",
            "FROM shown s ASOF JOIN prices p MATCH_CONDITION (s.day >= p.since) ON s.item = p.item",
            [10, NAN, NAN, 20, 30, NAN],
        ),
        ("item", "FROM shown WHERE day >= '2024-03-04'", [3, 1, 5]),
        ("item", "FROM shown WHERE item IN (SELECT item FROM prices)", [3, 1, 3, 1]),
        ("item", "FROM shown ANTI JOIN clicks USING (qid, item)", [3, 2, 3, 5]),
        ("b.item", "FROM shown a JOIN shown b ON a.qid = b.qid WHERE a.item = 3", [3, 1, 2, 3]),
        ("price", "FROM shown NATURAL JOIN items", [3.5, 1.5, 2.5, 3.5, 1.5]),
        ("item * 1.0 / 100000000", "FROM items", [1e-8, 2e-8, 3e-8]),
        ("3 / (item - 1)", "FROM items", [NAN, 3, 1.5]),
        ("SUM(dwell) / SUM(qid - 7)", "FROM clicks GROUP BY qid", [NAN, 0.075]),
        (
            "price",
            "FROM shown s JOIN items i ON CAST(s.item AS TEXT) = CAST(i.zip AS TEXT)",
            [2.5, 2.5],
        ),
        ("SUM(dwell)", "FROM clicks GROUP BY qid", [0.5, 0.3]),
        ("AVG(dwell) OVER w", "FROM clicks WINDOW w AS (PARTITION BY qid)", [0.5, 0.15, 0.15]),
        ("SUM(dwell > 0.3) - 1", "FROM clicks GROUP BY qid", [0, -1]),
        ("LAST(price)", "FROM shown s JOIN items USING (item) GROUP BY s.qid", [1.5, 3.5, 1.5]),
        (
            "ROW_NUMBER() OVER (PARTITION BY zip)",
            "FROM shown JOIN items USING (item)",
            [1, 2, 1, 3, 4],
        ),
        ("n", "FROM (SELECT DISTINCT * FROM (SELECT item FROM shown) a) AS b(n)", [3, 1, 2, 5]),
        (
            "item",
            "FROM (SELECT item FROM prices UNION ALL SELECT item FROM items) AS u",
            [3, 3, 1, 1, 2, 3],
        ),
    ],
)
def test_rows_keep_the_first_tables_order_unless_sorted(query, x, rest, expected):
    data = query(f"SELECT 1 AS label, {x} AS x {rest}", single_query=True)
    assert_array_equal(data.features[:, 0], np.float32(expected))


def test_a_join_that_drops_or_multiplies_rows_is_told(query):
    data = query("SELECT *, 1 AS label FROM shown JOIN clicks USING (qid, item)")
    assert data.schema.names == ("item", "day", "dwell")
    dropped, multiplied = data.warnings
    assert "with clicks drops 4 of 6 rows" in dropped
    assert "with clicks multiplies rows, 2 into 3" in multiplied


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT * FROM shown LEFT JOIN items ON shown.item = items.item", "'item' from two"),
        ("SELECT qid FROM shown s JOIN items i ON s.item = i.zip", "Give both keys one type"),
        ("SELECT * FROM shwn", "shwn is not among data.tables, which has 'shown'"),
        ("SELECT prize FROM items", 'data.sql cannot be used .*"prize"'),
        ("SELECT * FROM shown WHERE day > 20240303", "day is time, and 20240303 a number"),
        ("SELECT * FROM shown WHERE qid < 0", "gives no rows"),
        ("SELECT * FROM shown WHERE qid IN (SELECT 1 FROM read_csv('a.csv'))", "is disabled"),
        ("DROP TABLE shown", "one SELECT"),
        ("SELECT qid, -1 AS label, item FROM shown", "result of data.sql, row 1: the label is -1"),
    ],
)
def test_a_wrong_query_is_refused(query, sql, message):
    with pytest.raises(UserError, match=message):
        query(sql)


@pytest.mark.parametrize(
    "rows",
    [
        "(SELECT qid, UNNEST(seen) AS item, clicked FROM log) s",
        "log CROSS JOIN UNNEST(seen) AS s(item)",
    ],
)
def test_a_label_can_come_from_a_list_of_clicked_ids(cpu, tmp_path, rows):
    log = pl.DataFrame({"qid": [8, 2], "seen": [[3, 1, 2], [2, 1]], "clicked": [[2], []]})
    paths = {name: str(tmp_path / f"{name}.parquet") for name in ("log", "items")}
    log.write_parquet(paths["log"])
    ITEMS.write_parquet(paths["items"])
    sql = f"""SELECT qid, ARRAY_CONTAINS(clicked, item) AS label, price
              FROM {rows} JOIN items USING (item)"""
    data = read_train(LimitedDataParams(tables=paths, sql=sql), cpu, RANKING)
    assert_array_equal(data.targets.labels, [0, 0, 1, 0, 0])
    assert_array_equal(data.features[:, 0], [3.5, 1.5, 2.5, 2.5, 1.5])
    assert not data.warnings


def test_threads_change_no_bit_of_a_result(tmp_path):
    rng, rows = np.random.default_rng(0), 200_000
    log = {"k": rng.integers(50, size=rows), "j": rng.integers(9000, size=rows)}
    pl.DataFrame(log | {"x": rng.normal(size=rows)}).write_parquet(tmp_path / "log.parquet")
    pl.DataFrame({"j": rng.permutation(9000), "y": rng.normal(size=9000)}).write_parquet(
        tmp_path / "items.parquet"
    )
    sql = """SELECT x, y, total, AVG(y) OVER (PARTITION BY k) AS mean,
                    LAG(y) OVER (PARTITION BY k ORDER BY j) AS before
             FROM log JOIN items USING (j)
             JOIN (SELECT k, SUM(x) AS total FROM log GROUP BY k) sums USING (k)"""
    tables = {name: str(tmp_path / f"{name}.parquet") for name in ("log", "items")}
    program = f"""
import sys, polars
from stages.ingest import DataParams
from stages.ingest.table.query import query_result
[file], _ = query_result(DataParams(tables={tables!r}, sql={sql!r}), 1)
polars.read_parquet(file.path).write_parquet(sys.argv[1])"""
    for threads in "18":
        command = [sys.executable, "-c", program, tmp_path / threads]
        settings = os.environ | {"POLARS_MAX_THREADS": threads}
        subprocess.run(command, env=settings, cwd=Path(__file__).parents[3], check=True)
    one, eight = (pl.read_parquet(tmp_path / threads) for threads in "18")
    assert one.equals(eight)
    assert one["x"].equals(pl.read_parquet(tables["log"])["x"])
