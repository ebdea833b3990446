"""Data on a real S3-compatible server, MinIO, on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import obstore
import polars as pl
import pytest

from pipelines.api import run
from pipelines.replay import replay
from stages.core.content import digest
from stages.core.errors import UserError
from stages.ingest import DataParams, read_test, read_train
from stages.objective import LabelRules

pytestmark = pytest.mark.skipif(
    not shutil.which("minio"), reason="needs MinIO's server, which .ci/run installs"
)
KEY, SECRET = "key-of-the-tests", "secret-of-the-tests"
ROW = np.arange(240)
FRAME = pl.DataFrame({"qid": ROW // 10, "label": ROW % 3, "x": ROW % 7 / 2, "shop": ROW % 2})
FRAME = FRAME.with_columns(pl.format("é, {}", "shop").alias("shop"))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("minio")
    for bucket in "logs", "locked":
        (folder / "data" / bucket).mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "HOME": str(folder)}
    settings |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    command = [shutil.which("minio"), "server", "--quiet", "--address", address, folder / "data"]
    with subprocess.Popen(command, env=settings) as process:
        try:
            for _ in range(600):
                with suppress(OSError):
                    build_opener(ProxyHandler({})).open(f"http://{address}/minio/health/cluster")
                    break
                time.sleep(0.1)
            yield f"http://{address}"
        finally:
            process.kill()


@pytest.fixture(autouse=True)
def environment(server, monkeypatch, tmp_path):
    """The endpoint, region and keys are all given, so that the client looks nowhere else."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {"ENDPOINT_URL": server, "REGION": "us-east-1", "ALLOW_HTTP": "true"}
    settings |= {"ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET, "EC2_METADATA_DISABLED": "true"}
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setattr(
        "stages.ingest.sources.object_stores.machine_cache", lambda: tmp_path / "cache"
    )


def read(cpu, location, **settings):
    return read_train(DataParams(train=location, **settings), cpu, LabelRules())


def put_text(url, lines):
    pl.DataFrame({"line": lines}).write_csv(url, include_header=False, quote_style="never")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.parquet", pl.DataFrame.write_parquet),
        ("a.arrow", pl.DataFrame.write_ipc),
        ("a b.csv", pl.DataFrame.write_csv),
        ("a.csv.gz", lambda frame, to: frame.write_csv(to, compression="gzip")),
        ("a.jsonl", pl.DataFrame.write_ndjson),
    ],
)
def test_an_object_is_read_as_its_file_is(cpu, tmp_path, name, write):
    write(FRAME, f"s3://logs/one/{name}")
    write(FRAME, tmp_path / name)
    assert digest(read(cpu, f"s3://logs/one/{name}")) == digest(read(cpu, str(tmp_path / name)))


def test_prefixes_globs_and_lists_give_their_partitions(cpu):
    for day, part in zip((10, 9, 11), FRAME.iter_slices(80), strict=True):
        part.write_parquet(f"s3://logs/lake.parquet/day={day}/part.parquet")
    put_text("s3://logs/lake.parquet/_SUCCESS", ["done"])
    lake = "s3://logs/lake.parquet"
    for location in lake, f"{lake}/", f"{lake}/*/*.parquet", (f"{lake}/day=9", f"{lake}/day=1*/*"):
        data = read(cpu, location)
        assert data.features[::80, -1].tolist() == [9, 10, 11]
    for location in f"{lake}/day=11", f"{lake}/day=11/part.parquet":
        assert set(read_test(data.schema, DataParams(test=location), cpu).features[:, -1]) == {11}


def test_a_copy_goes_with_its_object_and_with_its_process(cpu, tmp_path):
    for number, part in enumerate(FRAME.iter_slices(120)):
        part.write_parquet(f"s3://logs/gone/{number}.parquet")
    assert read(cpu, "s3://logs/gone").targets.rows == 240
    obstore.store.from_url("s3://logs").delete("gone/0.parquet")
    assert read(cpu, "s3://logs/gone").targets.rows == 120
    assert [path.name for path in tmp_path.rglob("*.parquet")] == ["1.parquet"]
    program = (
        "from stages.ingest import *; print(*DataParams(train='s3://logs/gone').input_files())"
    )
    copy = subprocess.check_output(
        [sys.executable, "-c", program],
        env=os.environ | {"XDG_CACHE_HOME": str(tmp_path / "other")},
        text=True,
        cwd=Path(__file__).parents[3],
    )
    assert copy == f"{tmp_path}/other/rankline/objects/s3/logs/gone/1.parquet\n"
    assert not (tmp_path / "other/rankline/objects").exists()


def test_a_delta_table_is_read_in_place(cpu, tmp_path):
    pytest.importorskip("deltalake")
    for frame in FRAME, FRAME[:120]:
        frame.write_delta(table := tmp_path / "table", mode="overwrite")
    store = obstore.store.from_url("s3://logs")
    for file in filter(Path.is_file, table.rglob("*")):
        store.put(f"delta/{file.relative_to(table)}", file)
    assert digest(read(cpu, "s3://logs/delta")) == digest(read(cpu, str(table)))
    assert read(cpu, "s3://logs/delta@v0").targets.rows == 240
    with pytest.raises(UserError, match="files of the Delta table s3://logs/delta,"):
        read(cpu, "s3://logs/delta/**/*.parquet")


def test_text_brings_its_side_files(cpu):
    put_text("s3://logs/text/a.txt", ["1 1:1", "0 1:2", "1 1:3"])
    put_text("s3://logs/text/a.txt.query", ["2", "1"])
    for location in "s3://logs/text/a.txt", "s3://logs/text":
        assert read(cpu, location).targets.queries.starts.tolist() == [0, 2, 3]


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("s3://logs/bad/a.csv", "^s3://logs/bad/a.csv, line 3: the label is -1"),
        ("s3://logs/bad/none.csv", "there is no object at s3://logs/bad/none.csv"),
        ("s3://logs/none/*", r"there is no file at s3://logs/none/\*"),
        ("s3://logs/bad/b.parquet", "s3://logs/bad/b.parquet cannot be read"),
        ("s3://logs/bad/a.npz", "^s3://logs/bad/a.npz is damaged"),
        (f"s3://{KEY}:{SECRET}@logs/bad/a.csv", "give credentials in the environment"),
    ],
)
def test_a_fault_names_the_url(cpu, location, message):
    for name in "a.csv", "b.parquet", "a.npz":
        put_text(f"s3://logs/bad/{name}", ["qid,label,x", "1,1,1", "1,-1,2"])
    with pytest.raises(UserError, match=message) as refusal:
        read(cpu, location)
    assert SECRET not in str(refusal.value)


def test_wrong_keys_are_refused_and_not_shown(tmp_path):
    settings = ["data.train=s3://locked/*.csv", f"home={tmp_path}", "tracking.enabled=false"]
    done = subprocess.run(
        [sys.executable, "-m", "pipelines.run", *settings],
        env=os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong-secret", "XDG_CACHE_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[3],
    )
    assert done.returncode == 1
    assert "403 Forbidden, SignatureDoesNotMatch" in done.stderr
    assert not any(word in done.stderr for word in (KEY, "wrong-secret", "Traceback"))


def test_a_run_is_cached_and_replayed_by_content_and_records_no_key(tmp_path):
    FRAME.write_parquet(url := "s3://logs/run/log.parquet")
    settings = {"data.train": url, "home": str(tmp_path / "runs"), "rounds": 2, "device": "cpu"}
    first, again = (run("ltr_ndcg", settings | {"tracking.enabled": False}) for _ in range(2))
    assert again.summary["stages"]["boost"]["status"] == "cached"
    assert replay(first.summary["run_dir"]).difference is None
    FRAME.with_columns(label=ROW % 2).write_parquet(url)
    changed = run("ltr_ndcg", settings | {"tracking.enabled": False})
    assert changed.summary["model_digest"] != first.summary["model_digest"]
    assert "data changed" in str(replay(first.summary["run_dir"]))
    written = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert url.encode() in written
    assert KEY.encode() not in written
    assert SECRET.encode() not in written
