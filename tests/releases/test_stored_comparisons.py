from pathlib import Path

import polars as pl
import pytest

import rankline
from pipelines.replay import replay
from stages.analysis.comparison import describe, load_comparison

SETTINGS = {"data.train": "train.csv", "data.valid": "valid.csv", "rounds": 4, "device": "cpu"}


def compared(model, more=None):
    sides = {"pipeline": "compare", "model": model, "baseline": "trained", "device": "cpu"}
    return rankline.run(None, sides | (more or {})).summary["comparison"]


@pytest.mark.parametrize(("release", "file"), [("e50b7a3", "valid.csv"), ("3be3562", "log.csv")])
def test_a_stored_comparison_opens_and_is_held_to_each_side_s_metrics(release, file, in_a_copy_of):
    in_a_copy_of(release)
    stored = load_comparison(Path("compared/comparison.json"))
    assert f"{stored.metrics['ndcg@10'].difference:+.4f}" in describe(stored)
    verdict = replay("compared", {"device": "cpu"})
    assert verdict.difference is None, str(verdict)
    pl.read_csv(file).with_columns(-pl.col("a")).write_csv(file)
    assert replay("compared", {"device": "cpu"}).difference.startswith("metrics.model.ndcg@10 was")


def test_a_stored_gate_opens(in_a_copy_of):
    in_a_copy_of("3be3562")
    assert "The gate holds" in describe(load_comparison(Path("gated/comparison.json")))


def test_against_a_stored_run_only_chosen_settings_are_listed(in_a_copy_of):
    in_a_copy_of("e50b7a3")
    new = rankline.run("ltr_ndcg", SETTINGS | {"tree.max_depth": 1, "evaluation.ties": "input"})
    assert compared(new)["config"] == {"tree.max_depth": {"model": 1, "baseline": 2}}


def test_recorded_metrics_under_another_rule_for_ties_are_not_compared(in_a_copy_of):
    in_a_copy_of("e50b7a3")
    with pytest.raises(rankline.UserError, match=r"evaluation\.ties is average for model"):
        compared(rankline.run("ltr_ndcg", SETTINGS))


def test_a_key_that_the_stored_run_lacks_is_listed_once_it_is_set(in_a_copy_of):
    in_a_copy_of("e50b7a3")
    new = rankline.run(
        "ltr_ndcg", SETTINGS | {"tree.max_depth": 2, "objective.label_gain": [0, 1, 9]}
    )
    found = compared(new, {"data.test": "valid.csv"})
    assert found["config"] == {"objective.label_gain": {"model": [0, 1, 9], "baseline": None}}
    # One model's gains measure both.
    stored = rankline.open_run("trained").metrics["valid"]["ndcg@10"]
    assert found["metrics"]["ndcg@10"]["baseline"] != pytest.approx(stored)


def test_a_stored_run_s_training_file_gets_a_warning(in_a_copy_of):
    in_a_copy_of("e50b7a3")
    notes = compared("stump.json", {"data.test": "train.csv"})["notes"]
    assert any("the baseline trained on this data" in note for note in notes)
