"""e50b7a3/compared is that release's comparison of its `trained` run with stump.json."""

import shutil
from pathlib import Path

import pytest

import rankline
from pipelines.replay import replay
from stages.analysis.comparison import describe, load_comparison

SETTINGS = {"data.train": "train.csv", "data.valid": "valid.csv", "rounds": 4, "device": "cpu"}


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("e50b7a3"), tmp_path / "copy"))


def compared(model, more=None):
    sides = {"pipeline": "compare", "model": model, "baseline": "trained", "device": "cpu"}
    return rankline.run(None, sides | (more or {})).summary["comparison"]


def test_a_stored_comparison_opens_and_replays():
    stored = load_comparison(Path("compared/comparison.json"))
    assert describe(stored) == rankline.open_run("compared").summary["result"]
    verdict = replay("compared", {"device": "cpu"})
    assert verdict.difference is None, str(verdict)


def test_against_a_stored_run_only_chosen_settings_are_listed():
    new = rankline.run("ltr_ndcg", SETTINGS | {"tree.max_depth": 1})
    assert compared(new)["config"] == {"tree.max_depth": {"model": 1, "baseline": 2}}


def test_a_key_that_the_stored_run_lacks_is_listed_once_it_is_set():
    new = rankline.run(
        "ltr_ndcg", SETTINGS | {"tree.max_depth": 2, "objective.label_gain": [0, 1, 9]}
    )
    found = compared(new, {"data.test": "valid.csv"})
    assert found["config"] == {"objective.label_gain": {"model": [0, 1, 9], "baseline": None}}
    # One model's gains measure both.
    stored = rankline.open_run("trained").metrics["valid"]["ndcg@10"]
    assert found["metrics"]["ndcg@10"]["baseline"] != pytest.approx(stored)


def test_a_stored_run_s_training_file_gets_a_warning():
    notes = compared("stump.json", {"data.test": "train.csv"})["notes"]
    assert any("the baseline trained on this data" in note for note in notes)
