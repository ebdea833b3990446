"""Verdicts from clicks, on logs whose true gain is known."""

import numpy as np
import polars as pl
import pytest

import rankline
from experiments.benchmarks.verdict.world import DISCOUNTS, appeal, drawn, rankers, ranks
from stages.core.errors import UserError

CURVE = [1 / rank for rank in range(1, 11)]
GAIN = "corrected_dcg@10"


def click_log(case, searches=12_000):
    rng = np.random.default_rng(0)
    worth, ours, live = rankers(rng, case, searches)
    columns = {"label": drawn(rng, appeal(worth) / (1 + ranks(live))), "position": ranks(live)}
    columns |= {"ours": ours, "live": live}
    log = pl.DataFrame({name: each.ravel() for name, each in columns.items()})
    return log.with_columns(qid=pl.int_range(pl.len()) // 10).sample(
        fraction=1, shuffle=True, seed=0
    )


BETTER = click_log("better")


def compared(log=BETTER, baseline="column:live", **more):
    settings = {"position": log["position"], "require": "better", "device": "cpu"} | more
    return rankline.compare("column:ours", baseline, log, log["label"], **settings)


def test_near_ties_give_the_attention_and_the_true_gain():
    found = compared()
    assert (found.position_bias.source, found.gate.holds) == ("near ties", True)
    assert found.position_bias.attention[:5] == pytest.approx(CURVE[:5], rel=0.2)
    low, high = found.metrics[GAIN].interval
    assert low < 0.09 < high
    assert high - low > 1.5 * np.ptp(compared(position_bias=CURVE).metrics[GAIN].interval)
    assert compared(position_bias="none").verdict.outcome == "worse"
    assert compared(click_log("worse")).verdict.outcome == "worse"


def test_neither_the_scores_scale_nor_the_first_position_s_number_matters():
    other = BETTER.with_columns(pl.col("live").exp(), pl.col("position") + 1)
    expected = compared().metrics[GAIN].interval
    assert compared(other).metrics[GAIN].interval == pytest.approx(expected, abs=1e-3)


def test_a_given_curve_and_propensities_weigh_each_click():
    log = BETTER.sort("qid")
    weighted = (log["label"] * (1 + log["position"])).to_numpy().reshape(-1, 10)
    ours, live = (ranks(log[side].to_numpy().reshape(-1, 10)) for side in ("ours", "live"))
    expected = (weighted * DISCOUNTS[ours]).sum() / (weighted * DISCOUNTS[live]).sum() - 1
    chances = {"position": None, "propensity": 1 / (1 + BETTER["position"])}
    for told in chances, {"position_bias": CURVE}:
        assert compared(**told).metrics[GAIN].difference == pytest.approx(expected, abs=1e-6)
    with pytest.raises(UserError, match="has 3 values, and the data has 10 positions"):
        compared(position_bias=CURVE[:3])


@pytest.mark.parametrize(
    ("live", "obstacle"),
    [
        (-pl.col("position"), "ranks"),
        (-pl.col("position") * (1 + pl.col("qid") % 97), "ranks"),
        (pl.col("live").round(), "too coarse"),
        (pl.col("live") + pl.col("ours") / 3, "no score at hand is in the order shown"),
    ],
)
def test_a_log_that_cannot_tell_keeps_the_gate_shut(live, obstacle):
    found = compared(BETTER.with_columns(live=live))
    assert obstacle in found.basis
    assert (found.verdict.outcome, found.gate.holds) == ("unclear", False)
    assert found.verdict.text.startswith("It depends on position bias.")
    assert 0 < found.position_bias.turns_at < 1


def test_lists_that_were_cut_below_their_last_click_keep_the_gate_shut():
    last = (pl.col("position") * pl.col("label")).max().over("qid")
    (reason,) = compared(BETTER.filter(pl.col("position") <= last + 1)).gate.failures
    assert "just below their last click" in reason
    assert compared(BETTER.filter(pl.col("position") < 5 + pl.col("qid") % 6)).gate.holds


def test_a_model_that_wins_at_any_bias_passes_without_a_curve():
    perfect = BETTER.with_columns(ours=pl.col("label") + pl.col("ours") / 100)
    found = compared(perfect, "rank:position")
    assert (found.position_bias.source, found.gate.holds) == ("bounds", True)


def test_segments_and_guardrails_are_corrected_too():
    log = BETTER.with_columns(revenue=pl.col("label") * 20.0)
    found = compared(log, segments={"half": log["qid"] % 2}, guardrails={"revenue": None})
    assert [segment.outcome for segment in found.segments] == ["better", "better"]
    assert found.guardrails["revenue"][GAIN].interval == pytest.approx(found.metrics[GAIN].interval)


def test_the_log_s_own_score_corrects_a_comparison_of_two_models(tmp_path):
    BETTER.write_parquet(tmp_path / "log.parquet")
    usual = {"home": tmp_path, "device": "cpu", "threads": 1, "metrics": ["ndcg@10"]}
    usual |= {"data.train": tmp_path / "log.parquet", "data.test_fraction": 0.7}
    usual |= {"data.position": "position", "rounds": 10, "tree.max_depth": 3}
    old = rankline.run(None, usual | {"data.features": ["live"]})
    gated = {"baseline": old, "compare.require": "better"}
    new = rankline.run(None, usual | gated | {"data.baseline": "live"})
    assert new.summary["comparison"]["position_bias"]["source"] == "near ties"
    assert new.summary["gate"]["holds"]
    sides = {"pipeline": "compare", "model": new, "home": tmp_path, "device": "cpu"}
    recorded = rankline.run(None, sides | gated | {"compare.other_features": True}).summary
    assert recorded["comparison"]["verdict"]["text"].startswith("It depends on position bias.")
    assert not recorded["gate"]["holds"]
