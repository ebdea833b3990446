"""A disk that fills at any point of a run."""

import errno
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import mlflow
import pytest

from pipelines.cache.files import file_digest
from pipelines.cache.folder import Cache
from pipelines.job import run_pipeline
from pipelines.records.tracking.database import database_uri
from pipelines.records.tracking.process import TrackingError, TrackingProcess
from pipelines.records.tracking.tracker import MlflowTracker
from stages.core.errors import UserError
from tests.pipelines import toy
from tests.pipelines.commands import manifest


def write_page(folder: Path, path: Path) -> None:
    path.mkdir()
    (path / "place").write_text(json.loads((folder / "summary.json").read_text())["run_dir"])


@pytest.fixture
def fill(tmp_path, monkeypatch):
    """After `fill(n)`, only n more files can be written under tmp_path/home."""
    (tmp_path / "spare").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "spare"))
    write_text, room = Path.write_text, [float("inf")]

    def write_if_there_is_room(path, *arguments, **named):
        if path.is_relative_to(tmp_path / "home"):
            room[0] -= 1
            if room[0] < 0:
                raise OSError(errno.ENOSPC, "No space left on device")
        return write_text(path, *arguments, **named)

    monkeypatch.setattr(Path, "write_text", write_if_there_is_room)
    return lambda files: room.__setitem__(0, files)


def test_wherever_the_disk_fills_the_run_is_whole_and_where_it_says(fill, tmp_path):
    config = toy.config(tmp_path / "home", summary=str(tmp_path / "copy.json"))
    config["pipeline"]["report"]["pages"] = {"page": f"{__name__}.write_page"}
    moved = []
    for files in range(20):
        fill(files)
        summary = run_pipeline(config)
        folder, recorded = Path(summary["run_dir"]), manifest(summary)
        moved.append(folder.is_relative_to(tmp_path / "spare"))
        for copy in folder / "summary.json", tmp_path / "copy.json":
            assert json.loads(copy.read_text()) == summary
        assert (recorded["status"], (folder / "page/place").read_text()) == (
            "finished",
            str(folder),
        )
        assert all(file_digest(folder / name) == was for name, was in recorded["files"].items())
    assert (moved[0], moved[-1]) == (True, False)


def test_a_moved_run_that_mlflow_missed_arrives_as_finished(fill, tmp_path, monkeypatch):
    config = toy.config(tmp_path / "home", tracking={})
    with monkeypatch.context() as patch:
        patch.setattr(MlflowTracker, "deliver", lambda *arguments: False)
        fill(2)
        summary = run_pipeline(config)
    assert Path(summary["run_dir"]).is_relative_to(tmp_path / "spare")
    fill(float("inf"))
    run_pipeline(config)
    run = mlflow.MlflowClient(database_uri(tmp_path / "home")).get_run(summary["run_id"])
    assert (run.info.status, run.data.metrics["toy.sum_at_all"]) == ("FINISHED", 33)


@pytest.mark.parametrize("cache_makes_room", [True, False])
def test_mlflow_s_database_gets_room_or_the_error_names_the_disk(
    cache_makes_room, tmp_path, monkeypatch
):
    disk, call = SimpleNamespace(free=0), TrackingProcess.call

    def call_if_there_is_room(*arguments):
        if not disk.free:
            raise TrackingError("(sqlite3.OperationalError) disk I/O error")
        return call(*arguments)

    monkeypatch.setattr(TrackingProcess, "call", call_if_there_is_room)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: disk)
    monkeypatch.setattr(Cache, "make_room", lambda _: setattr(disk, "free", cache_makes_room << 30))
    config = toy.config(tmp_path, tracking={})
    if cache_makes_room:
        run_id = run_pipeline(config)["run_id"]
        assert mlflow.MlflowClient(database_uri(tmp_path)).get_run(run_id).info.status == "FINISHED"
    else:
        with pytest.raises(UserError, match=r"the disk of .* is full\. Free some space"):
            run_pipeline(config)
