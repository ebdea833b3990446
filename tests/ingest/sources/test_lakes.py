"""Delta and Iceberg tables, as their own libraries write them."""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from pipelines.api import run
from pipelines.replay import replay
from stages.core.errors import UserError
from stages.ingest import DataParams, read_train
from tests.ingest.conftest import RANKING

ROW = np.arange(120)
FRAME = pl.DataFrame({"qid": ROW // 10, "label": ROW % 3, "x": ROW, "day": ROW // 40})


class Delta:
    def __init__(self, folder):
        self._library, self.path = pytest.importorskip("deltalake"), str(folder / "log")

    def write(self, frame, mode="append"):
        frame.write_delta(self.path, mode=mode, delta_write_options={"partition_by": ["day"]})
        return self._library.DeltaTable(self.path).version()

    def delete(self, condition):
        self._library.DeltaTable(self.path).delete(condition)


class Iceberg:
    def __init__(self, folder):
        catalogs = pytest.importorskip("pyiceberg.catalog.sql")
        catalog = catalogs.SqlCatalog("a", uri="sqlite:///:memory:", warehouse=folder.as_uri())
        catalog.create_namespace("shop")
        self._table = catalog.create_table("shop.log", FRAME.to_arrow().schema)
        self.path, self.delete = str(folder / "shop/log"), self._table.delete

    def write(self, frame):
        self._table.append(frame.to_arrow())
        return self._table.current_snapshot().snapshot_id


@pytest.fixture(params=[Delta, Iceberg])
def lake(request, tmp_path):
    return request.param(tmp_path)


def values(cpu, location, **settings):
    return read_train(DataParams(train=location, **settings), cpu, RANKING).features


def test_only_the_rows_of_one_version_are_read(cpu, lake):
    first = lake.write(FRAME[:80])
    lake.write(FRAME[80:])
    lake.delete("x < 25")
    now = values(cpu, lake.path)
    assert_array_equal(now[now[:, 0].argsort()], FRAME[25:]["x", "day"])
    assert sorted(values(cpu, f"{lake.path}/@v{first}")[:, 0]) == list(range(80))
    assert sorted(values(cpu, lake.path, filter="day = 2")[:, 0]) == list(range(80, 120))
    streamed = read_train(DataParams(train=lake.path), cpu, RANKING, room=0).features
    lake.delete("x < 50")
    for places, batch in streamed.read():
        assert_array_equal(batch, now[places])
    with pytest.raises(UserError, match=r"@v77 cannot be read as a table of"):
        values(cpu, f"{lake.path}@v77")


def test_a_run_records_and_replays_its_version(lake, tmp_path):
    version = lake.write(FRAME[:80])
    common = {
        "home": str(tmp_path / "runs"),
        "rounds": 2,
        "device": "cpu",
        "tracking.enabled": False,
    }
    by_query = {"data.tables": {"log": lake.path}, "data.sql": "SELECT * FROM log"}
    runs = [
        run("ltr_ndcg", common | data).summary for data in ({"data.train": lake.path}, by_query)
    ]
    plain, queried = (json.loads(Path(r["run_dir"], "config.json").read_text()) for r in runs)
    assert plain["data"]["train"] == queried["data"]["tables"]["log"] == f"{lake.path}@v{version}"
    lake.write(FRAME[80:])
    for summary in runs:
        assert replay(summary["run_dir"]).difference is None
    assert run("ltr_ndcg", common | by_query).summary["data"]["train"]["rows"] == 120


def test_a_tables_files_are_not_read_as_plain_ones(cpu, lake, tmp_path):
    lake.write(FRAME)
    for location in f"{lake.path}/**/*.parquet", str(tmp_path):
        with pytest.raises(UserError, match=f"files of the {type(lake).__name__} table"):
            values(cpu, location)


def test_a_missing_extra_is_named(cpu, lake, monkeypatch):
    lake.write(FRAME)
    for name in "deltalake", "pyiceberg.table":
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(UserError, match=rf'pip install "\.\[{type(lake).__name__.lower()}\]"'):
        values(cpu, lake.path)


def test_delta_rows_come_oldest_first_even_after_a_checkpoint(cpu, tmp_path):
    lake = Delta(tmp_path)
    for part in FRAME.iter_slices(20):
        lake.write(part)
    assert_array_equal(values(cpu, lake.path)[:, 0], ROW)
    sys.modules["deltalake"].DeltaTable(lake.path).create_checkpoint()
    assert_array_equal(values(cpu, lake.path), FRAME["x", "day"])


def test_hudi_is_refused_by_name(cpu, write, tmp_path):
    write("log/.hoodie/hoodie.properties", "hoodie.table.name=log\n")
    FRAME.write_parquet(tmp_path / "log/a.parquet")
    with pytest.raises(UserError, match="is a Hudi table"):
        values(cpu, str(tmp_path / "log"))
