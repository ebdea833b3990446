import json
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

from pipelines import RELEASE
from pipelines.job import run_pipeline
from pipelines.records.locate import locate_run
from pipelines.replay import replay
from stages.core.errors import UserError
from tests.pipelines import toy
from tests.pipelines.commands import REPLAY, ROOT, UNTRACKED, run, start, summaries, summary_of
from tests.pipelines.toy import stage

TOYS = ["tests"]


def rewrite(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.fixture
def folder(tmp_path):
    return Path(run_pipeline(toy.config(tmp_path / "runs"))["run_dir"])


def test_a_replay_recomputes_all_but_effects_and_writes_nothing(tmp_path):
    summary = run_pipeline(toy.with_nodes(tmp_path, effect=stage("announce", vector="start")))
    before = sorted(tmp_path.rglob("*"))
    toy.CALLS.clear()
    verdict = replay(summary["run_id"][:6], {"home": tmp_path}, TOYS)
    assert (verdict.difference, verdict.stages, verdict.rounds) == (None, 4, 5)
    assert toy.CALLS == ["source"]
    assert sorted(tmp_path.rglob("*")) == before


@pytest.fixture
def older(folder):
    """As another release would have left it: with other digests, and a stage that is gone."""

    def change(manifest):
        del manifest["files"]
        manifest["release"] = "0.0.9"
        manifest["stages"] = {name: {"digest": "other"} for name in manifest["stages"]}

    rewrite(folder / "manifest.json", change)
    gone = {"stage": "stages.gone.away", "inputs": {"vector": "start"}}
    rewrite(folder / "config.json", lambda config: config["pipeline"]["nodes"].update(gone=gone))
    return folder


def test_another_release_s_run_needs_only_what_leads_to_its_results(older):
    assert str(replay(str(older), allow=TOYS)).endswith("its trees and metrics are equal.")


def test_another_release_s_run_is_held_to_each_round_and_each_metric(older):
    shorter = replay(str(older), {"rounds": 4}, TOYS)
    assert shorter.difference == "toy.sum@all differs in round 4"
    assert shorter.causes[1].startswith("release changed: 0.0.9 is now")
    rewrite(older / "summary.json", lambda summary: summary["metrics"].update(toy={"sum@all": 1}))
    difference = replay(str(older), allow=TOYS).difference
    assert difference == "metrics.toy.sum@all was 1, and is now 33.0"


def test_another_release_s_run_with_no_trees_or_metrics_is_refused(older):
    rewrite(older / "summary.json", lambda summary: summary.pop("metrics"))
    with pytest.raises(UserError, match="Replay it with the release that made it"):
        replay(str(older), allow=TOYS)


def test_the_recorded_release_is_the_package_s_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert project["version"] == RELEASE


def test_rankline_has_replay_and_cache_as_commands(folder, tmp_path):
    def said(*words):
        done = run(tmp_path, *words, command=(sys.executable, "-m", "rankline"))
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "4 stages and 5 rounds have equal digests" in said("replay", folder.name, "allow=tests")
    assert "rankline replay RUN" in said("replay", "--help")
    assert "4 entries" in said("cache", "list")


def test_the_first_different_round_and_a_changed_library_are_named(folder):
    def change(manifest):
        manifest["stages"]["loop"]["rounds"]["sums"][2:4] = ["other"] * 2
        manifest["libraries"]["numpy"] = "1.0"

    rewrite(folder / "manifest.json", change)
    verdict = replay(str(folder), allow=TOYS)
    assert verdict.difference == "stage loop first differs in round 2 (sums)"
    assert [cause[:33] for cause in verdict.causes] == ["library changed: numpy 1.0 is now"]


@pytest.mark.parametrize(
    ("overrides", "difference"),
    [
        ({"rounds": 4}, "stage loop first differs in round 4 (sums)"),
        ({"source.size": None}, "stage start is now skipped"),
        ({"seed": 1}, "its random streams differ"),
    ],
)
def test_a_changed_setting_is_a_difference(overrides, difference, folder):
    rewrite(folder / "manifest.json", lambda manifest: manifest.pop("files"))
    rewrite(folder / "config.json", lambda config: config.update(source={"size": 3}))
    verdict = replay(str(folder), overrides, TOYS)
    assert verdict.difference == difference
    assert verdict.causes[0].startswith(f"setting changed: {next(iter(overrides))}")


def test_a_result_that_was_edited_in_the_folder_does_not_pass(folder):
    (folder / "shape.json").write_text("4")
    assert "shape.json changed after it was written" in replay(str(folder), allow=TOYS).difference


def test_an_unfinished_run_is_refused(folder):
    rewrite(folder / "manifest.json", lambda manifest: manifest.update(status="killed"))
    with pytest.raises(UserError, match="is killed"):
        replay(str(folder), allow=TOYS)


def test_a_user_s_module_loads_only_when_allowed_and_its_edit_is_named(tmp_path):
    source = "open('imported', 'w').close()\ndef answer() -> int:\n    return 1\n"
    (tmp_path / "mine.py").write_text(source)
    config = toy.with_nodes("runs", answer={"stage": "mine.answer"})
    run_id = summary_of(start(tmp_path, config))["run_id"]
    (tmp_path / "imported").unlink()
    refused = run(tmp_path, run_id, "allow=tests", command=REPLAY)
    assert (refused.returncode, "add allow=mine" in refused.stderr) == (1, True)
    assert not (tmp_path / "imported").exists()
    (tmp_path / "mine.py").write_text(source.replace("1", "2"))
    edited = run(tmp_path, run_id, "allow=tests,mine", command=REPLAY)
    assert edited.returncode == 1
    assert "stage answer is the first to differ.\n  code changed: mine.py\n" in edited.stdout


@pytest.mark.parametrize(
    ("place", "name"),
    [
        ("backend.factory", "tabnanny.check"),
        ("backend.factory", "stages.model.load_model"),
        ("nodes.final.stage", "stages_other.run"),
        ("nodes.final.stage", "stages.model.save_model"),
        ("nodes.final.stage", "stages.model.file.Path"),
        ("nodes.loop.body.seen.stage", "tabnanny.check"),
        ("nodes.loop.until.stage", "tabnanny.check"),
    ],
)
def test_a_record_may_name_only_the_package_s_stages(place, name, folder):
    with pytest.raises(UserError, match=f"pipeline.{place} names '{name}'"):
        replay(str(folder), {f"pipeline.{place}": name}, TOYS)
    assert "tabnanny" not in sys.modules


def test_a_record_s_writers_paths_and_machine_settings_are_not_used(folder, tmp_path):
    def change(config):
        config["pipeline"]["report"]["pages"] = {"page": "tabnanny.check"}
        config.update(summary=str(tmp_path / "copy"), home=str(tmp_path / "theirs"), device="tpu")

    rewrite(folder / "manifest.json", lambda manifest: manifest.pop("files"))
    rewrite(folder / "config.json", change)
    assert replay(str(folder), allow=TOYS).difference is None
    assert "tabnanny" not in sys.modules
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]


def test_a_run_is_found_by_folder_id_or_unambiguous_prefix(tmp_path):
    for name in ("ab12", "ab34"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").touch()
    for spelling in ("ab1", "ab12", str(tmp_path / "ab12")):
        assert locate_run(spelling, tmp_path) == tmp_path / "ab12"
    for spelling, message in {"ab": "2 runs start", "cd": "no run cd", "*": "neither"}.items():
        with pytest.raises(UserError, match=message):
            locate_run(spelling, tmp_path)


def test_training_replays_from_a_moved_folder_with_moved_data(tmp_path, tiny):
    run(
        tmp_path,
        tiny,
        UNTRACKED,
        "rounds=4",
        "sampling.subsample=0.7",
        "sampling.colsample_bynode=0.7",
    )
    elsewhere = tmp_path / "elsewhere"
    shutil.move(summaries(tmp_path)[0]["run_dir"], elsewhere / "kept")
    shutil.rmtree(tmp_path / "runs")

    def replayed(*words):
        return run(elsewhere, "kept", "device=cpu", *words, command=REPLAY)

    assert "4 rounds have equal digests" in replayed().stdout
    moved = Path(shutil.move(tmp_path / "tiny.txt", elsewhere / "moved.txt"))
    assert "there is no file at tiny.txt" in replayed().stderr
    assert replayed("data.train=moved.txt").returncode == 0
    moved.write_text(moved.read_text().replace(" 1:1 ", " 1:2 "))
    changed = replayed("data.train=moved.txt")
    assert changed.returncode == 1
    assert "stage train is the first to differ" in changed.stdout
    assert "data changed: moved.txt" in changed.stdout


def test_a_user_s_objective_counts_with_its_helpers_and_replays_only_when_allowed(tmp_path, tiny):
    (tmp_path / "knobs.py").write_text("open('imported', 'w').close()\nCURVATURE = 1\n")
    (tmp_path / "mine.py").write_text(
        "import knobs\n"
        "def loss(margins, targets):\n"
        "    return margins - targets.labels, 0 * margins + knobs.CURVATURE\n"
    )
    words = (tiny, UNTRACKED, "rounds=2", "objective.name=mine.loss")
    run(tmp_path, *words)
    [summary] = summaries(tmp_path)
    (tmp_path / "imported").unlink()
    assert "add allow=mine" in run(tmp_path, summary["run_id"], command=REPLAY).stderr
    assert not (tmp_path / "imported").exists()

    (tmp_path / "knobs.py").write_text("CURVATURE = 2\n")
    edited = run(tmp_path, summary["run_id"], "allow=mine", command=REPLAY).stdout
    assert "boost first differs in round 0 (trees).\n  code changed: knobs.py" in edited
    run(tmp_path, *words)
    assert len({summary["model_digest"] for summary in summaries(tmp_path)}) == 2


@pytest.mark.gpu
def test_a_run_on_the_gpu_replays_on_the_cpu(tmp_path):
    from pipelines.config import compose

    words = ["+experiment=ltr_ndcg", "device=cuda", f"home={tmp_path}", UNTRACKED, "rounds=10"]
    verdict = replay(run_pipeline(compose(words))["run_dir"], {"device": "cpu"})
    assert (verdict.difference, verdict.recorded_device, verdict.device) == (None, "cuda", "cpu")


@pytest.mark.parametrize("name", ["summary.json", "model/model.json"])
def test_the_files_written_last_are_checked_too(tmp_path, tiny, name):
    assert run(tmp_path, tiny, UNTRACKED, "rounds=2").returncode == 0
    folder = Path(summaries(tmp_path)[0]["run_dir"])
    (folder / name).write_text("{}")
    assert f"{name} changed after it was written" in replay(str(folder)).difference


@pytest.mark.parametrize("word", ["cluster=dask", "cluster.workers=2"])
def test_a_run_made_alone_takes_no_cluster(folder, word):
    done = run(folder, str(folder), word, command=REPLAY)
    assert f"Remove {word.removesuffix('=2')}." in done.stderr


@pytest.mark.parametrize("limits", [(None, "2kB"), ("2kB", None)])
def test_a_replay_holds_whichever_side_streamed(limits, tiny, tmp_path, monkeypatch):
    import rankline

    monkeypatch.chdir(tmp_path)
    settings = {"data.train": "tiny.txt", "data.test": "held_out.txt", "rounds": 2, "device": "cpu"}
    recorded = rankline.run(None, settings | {"memory.device_limit": limits[0]})
    assert (recorded.summary["memory_plan"]["mode"] == "in_memory") == (limits[0] is None)
    elsewhere = {"device": "cpu", "memory.device_limit": limits[1]}
    assert replay(str(recorded.folder), elsewhere).difference is None
    held_out = tmp_path / "held_out.txt"
    held_out.write_text(held_out.read_text().replace(" 3:1\n", " 3:1.0\n"))
    assert "streamed have changed" in replay(str(recorded.folder), elsewhere).difference
