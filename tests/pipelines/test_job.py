import json
import subprocess
import sys
from pathlib import Path

import pytest

from pipelines.graph.progress import Progress
from pipelines.job import run_pipeline
from stages.core.content import digest
from stages.core.errors import UserError
from stages.core.rng import Streams
from stages.core.store import load_value
from stages.core.stored_config import read_config
from tests.pipelines import toy


def read(folder, name):
    return json.loads((Path(folder) / name).read_text())


def test_the_folder_holds_the_whole_run(tmp_path):
    config = toy.config(tmp_path / "home", seed=4, summary=str(tmp_path / "new" / "copy.json"))
    summary = run_pipeline(config)
    folder = tmp_path / "home" / summary["run_id"]
    assert summary["run_dir"] == str(folder)
    assert summary == read(folder, "summary.json") == read(tmp_path, "new/copy.json")
    assert (summary["metrics"], summary["rounds"]) == ({"toy": {"sum@all": 33}}, 5)
    assert (summary["data"], summary["notes"]) == ({"toy": {"rows": 3}}, [])
    assert {stage["status"] for stage in summary["stages"].values()} == {"ran"}
    assert read(folder, "config.json") == config
    assert read(folder, "history.json")["toy"] == {"sum@all": [3, 6, 12, 21, 33]}
    assert read(folder, "shape.json") == 3

    manifest = read(folder, "manifest.json")
    assert manifest["status"] == "finished"
    assert list(manifest["stages"]) == ["start", "loop", "final", "start_total"]
    assert manifest["stages"]["start"]["digest"] == digest(load_value(folder / "start", toy.Vector))
    assert manifest["stages"]["loop"]["rounds"]["sums"][1] == digest({"sum@all": 6.0})
    assert manifest["rng"]["keys"] == {"source": Streams(4).key("source")}
    assert {"python", "numpy"} <= set(manifest["libraries"])
    assert "pipelines" in manifest["code"]["digests"]


def test_a_run_recorded_in_version_1_runs_again_to_the_same_digests(tmp_path):
    stored = Path(__file__).parent / "stored" / "run_v1"
    summary = run_pipeline({**read_config(stored), "home": str(tmp_path)})
    manifest, recorded = read(summary["run_dir"], "manifest.json"), read(stored, "manifest.json")
    assert (manifest["stages"], manifest["rng"]) == (recorded["stages"], recorded["rng"])
    assert manifest.keys() >= recorded.keys()
    assert read(summary["run_dir"], "history.json") == read(stored, "history.json")


def test_skipped_nodes_leave_the_report_and_bring_their_note(tmp_path):
    summary = run_pipeline(toy.config(tmp_path, source={"size": None}))
    assert summary["notes"] == ["Nothing was read."]
    assert not {"data", "metrics"} & set(summary)


def test_a_failed_run_says_so_and_has_no_summary(tmp_path):
    with pytest.raises(UserError, match="the source refuses"):
        run_pipeline(toy.config(tmp_path, source={"fate": "refuse"}))
    [folder] = (path.parent for path in tmp_path.glob("*/config.json"))
    assert read(folder, "manifest.json")["status"] == "failed"
    assert not (folder / "summary.json").exists()


@pytest.mark.parametrize("key", ["home", "summary"])
def test_a_place_that_cannot_be_written_is_refused_before_any_work(key, tmp_path):
    (tmp_path / "file").touch()
    toy.CALLS.clear()
    with pytest.raises(UserError, match=f"{key}: cannot make"):
        run_pipeline(toy.config(tmp_path) | {key: str(tmp_path / "file" / "inside")})
    assert toy.CALLS == []


def test_only_the_first_run_says_that_it_is_compiling(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    progress, said = Progress(), []
    progress.say = said.append
    for _ in range(2):
        run_pipeline(toy.config(tmp_path), progress)
    assert ["compiling" in message for message in said] == [True]


def test_a_resolved_config_runs_without_the_command_s_libraries(tmp_path):
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['hydra', 'omegaconf', 'mlflow', 'tqdm']));"
        "from pipelines.job import run_pipeline; from tests.pipelines import toy;"
        "print(run_pipeline(toy.config(sys.argv[1]))['rounds'])"
    )
    command = [sys.executable, "-c", script, tmp_path]
    assert subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True) == "5\n"


def write_page(folder: Path, path: Path) -> None:
    path.mkdir()
    (path / "rounds").write_text(str(read(folder, "summary.json")["rounds"]))


def fail_to_write_page(folder: Path, path: Path) -> None:
    path.touch()
    raise RuntimeError("no ink")


def test_pages_are_made_from_the_finished_folder_and_one_that_fails_only_warns(tmp_path):
    config, progress, said = toy.config(tmp_path), Progress(), []
    pages = {"bad": f"{__name__}.fail_to_write_page", "good": f"{__name__}.write_page"}
    config["pipeline"]["report"]["pages"], progress.say = pages, said.append
    folder = Path(run_pipeline(config, progress)["run_dir"])
    assert read(folder, "good/rounds") == 5
    assert not list(folder.glob("*bad"))
    assert "cannot write bad: RuntimeError: no ink" in said[-1]
