"""The verdict on two arrays of scores, with no run."""

from dataclasses import astuple

import numpy as np
import pytest
from sklearn.metrics import ndcg_score

import rankline
from stages.analysis.comparison import describe, load_comparison, save_comparison, segment_metrics
from stages.analysis.comparison.given_scores import as_scores
from stages.analysis.comparison.paired import holm
from stages.core.errors import UserError
from stages.core.types import Evaluation, Targets, Task
from stages.evaluation import EvaluationParams, evaluate

SIZE = 6
SHOPS = np.array(["de"] * 120 + ["fr"] * 40 + ["is"] * 3)
LABELS = (
    np.random.default_rng(0).permuted(np.tile([0, 0, 0, 1, 1, 2], (len(SHOPS), 1)), axis=1).ravel()
)
QID = np.arange(len(LABELS)) // SIZE


def noisy(noise, seed, labels=LABELS):
    return labels + np.random.default_rng(seed).normal(size=len(labels)) * noise


GOOD, BAD = noisy(0.5, 1), noisy(2, 2)


def compared(model, baseline, labels=LABELS, qid=QID, **settings):
    return rankline.compare(
        model, baseline, y=labels, qid=qid, draws=1000, device="cpu", **settings
    )


def test_the_verdict_comes_first_and_names_the_better():
    pairs = {"better": (GOOD, BAD), "worse": (BAD, GOOD), "same": (GOOD, 2 * GOOD)}
    for outcome, pair in (pairs | {"unclear": (BAD, noisy(2, 3))}).items():
        found = compared(*pair)
        assert (found.verdict.outcome, found.gate) == (outcome, None)
        assert describe(found).startswith(f"{found.verdict.text}\nIt rests on 163 queries.\n")


def test_the_gate_goes_by_the_unfavourable_end_of_the_interval():
    low, high = compared(GOOD, BAD).metrics["ndcg@10"].interval
    for pair, require, margin, holds in [
        ((GOOD, BAD), "better", 0, True),
        ((GOOD, BAD), "better", low - 0.001, True),
        ((GOOD, BAD), "better", low + 0.001, False),
        ((GOOD, GOOD), "better", 0, False),
        ((GOOD, GOOD), "no_worse", 0, True),
        ((BAD, GOOD), "no_worse", high - 0.001, False),
        ((BAD, GOOD), "no_worse", high + 0.001, True),
    ]:
        assert compared(*pair, require=require, margin=margin).gate.holds == holds


@pytest.mark.parametrize("require", ["better", "no_worse"])
@pytest.mark.parametrize(("queries", "holds"), [(1, False), (2, False), (5, False), (7, True)])
def test_a_few_lucky_queries_show_nothing(queries, holds, require):
    labels, qid = np.array([0, 1] * queries), np.arange(2 * queries) // 2
    assert compared(labels + qid, 0 * qid, labels, qid, require=require).gate.holds == holds


def test_ties_gain_nothing_from_a_file_that_is_sorted_by_label():
    labels = np.tile([2, 1, 1, 0, 0, 0], len(SHOPS))
    found = compared(0 * labels, noisy(2, 1, labels), labels, require="no_worse", margin=0.9)
    assert found.verdict.outcome == "worse"
    assert found.metrics["ndcg@10"].model == pytest.approx(found.at_random)
    assert found.gate.failures == ("the model is not clearly better than a random order.",)


def test_queries_with_nothing_relevant_are_left_out_and_counted():
    labels, shops = LABELS * (QID % 4 == 0), {"shop": SHOPS[QID]}
    found, kept = compared(BAD, GOOD, labels, segments=shops), QID % 4 == 0
    alone = compared(
        BAD[kept], GOOD[kept], labels[kept], QID[kept], segments={"shop": SHOPS[QID[kept]]}
    )
    assert (found.queries, found.queries_without_relevant) == (41, 122)
    assert found.metrics["ndcg@10"].interval == pytest.approx(alone.metrics["ndcg@10"].interval)
    assert [s.metrics for s in found.segments] == [s.metrics for s in alone.segments]
    assert [s.queries_without_relevant for s in found.segments] == [90, 30, 2]
    assert [each.query for each in found.worst] == [each.query for each in alone.worst]


@pytest.mark.parametrize("clue", ["scores", "documents", "units", "user_id"])
def test_repeats_of_a_search_count_once(clue):
    import polars as pl

    once, rows = compared(BAD, noisy(2, 3)).metrics["ndcg@10"], np.tile(np.arange(len(QID)), 9)
    # This drift changes no order.
    drift = np.arange(len(rows)) // len(QID) * (clue != "scores")
    clues = {"documents": {"doc": rows}, "units": {"units": QID[rows]}, "scores": {}}
    told = clues.get(clue, {"X": pl.DataFrame({"user_id": QID[rows]})})
    sides = BAD[rows] + drift, noisy(2, 3)[rows]
    found = compared(*sides, LABELS[rows], np.arange(len(rows)) // SIZE, **told)
    assert found.metrics["ndcg@10"].interval == pytest.approx(once.interval, abs=1e-6)
    assert "1,467 queries, as 163" in found.basis
    assert clue in found.basis


def test_lists_that_are_alike_only_in_length_are_independent():
    kept = (np.arange(len(QID)) % SIZE > 0) | (QID % 2 == 0)
    local_ids = np.arange(len(QID)) % SIZE
    found = compared(GOOD[kept], BAD[kept], LABELS[kept], QID[kept], doc=local_ids[kept])
    assert found.metrics["ndcg@10"].grouping is None


def test_queries_in_which_no_order_matters_do_not_stretch_a_margin():
    loss, ones = -compared(BAD, GOOD).metrics["ndcg@10"].difference, np.ones(900)
    sides = (np.append(each, np.arange(900)) for each in (BAD, GOOD))
    rows = np.append(LABELS, ones), np.append(QID, 1000 + np.arange(900))
    (reason,) = compared(*sides, *rows, require="no_worse", margin=loss / 2).gate.failures
    assert reason.startswith("overall: where the order matters")


def test_ties_in_input_order_cannot_win_the_gate():
    labels = np.tile([2, 1, 1, 0, 0, 0], len(SHOPS))
    found = compared(0 * labels, noisy(2, 1, labels), labels, require="better", ties="input")
    assert (found.verdict.outcome, found.gate.holds) == ("better", False)


def test_a_search_without_a_user_is_a_unit_of_its_own():
    users = np.where(QID < 100, np.nan, QID // 3)
    assert compared(GOOD, BAD, units=users).metrics["ndcg@10"].units in (163, 122)
    assert compared(GOOD, BAD, units=0 * QID, require="better").gate.holds is False


def test_a_guardrail_shuts_the_gate_on_a_model_that_loses_revenue():
    rng = np.random.default_rng(5)
    follows, apart = LABELS * 149.5, rng.permuted(LABELS.reshape(-1, SIZE), axis=1).ravel() * 9.9
    rails = {"require": "better", "guardrails": {"revenue": {"margin": 0.01, "metric": "ndcg@3"}}}
    baseline = BAD + apart / 10
    safe = compared(
        GOOD, baseline, outcomes={"revenue": np.where(follows, follows, np.nan)}, **rails
    )
    assert safe.gate.holds
    expected = ndcg_score(*(each.reshape(-1, SIZE) for each in (follows, GOOD)), k=3)
    assert safe.guardrails["revenue"]["ndcg@3"].model == pytest.approx(expected)
    found = compared(GOOD, baseline, outcomes={"revenue": apart}, **rails)
    assert found.verdict.outcome == "better"
    assert [failure.partition(":")[0] for failure in found.gate.failures] == ["revenue"]


def test_a_metric_of_rows_passes_the_gate_only_beyond_chance():
    rng = np.random.default_rng(0)
    truth, settings = rng.normal(size=2000), {"metrics": "rmse", "require": "better"}

    def holds(ours, theirs):
        sides = (truth + noise * rng.normal(size=2000) for noise in (ours, theirs))
        return compared(*sides, truth, None, **settings).gate.holds

    assert holds(1, 1.3)
    assert sum(holds(1, 1) for _ in range(12)) <= 1


@pytest.mark.parametrize("objective", ["binary:logistic", "count:poisson", "reg:squarederror"])
def test_scores_are_taken_as_predictions(objective, cpu):
    targets, task = Targets(2, np.float32([0, 1])), Task(objective, np.zeros(1, np.float32))
    scores = as_scores(np.array([0.25, 0.5]), targets, task, "model", cpu)
    found = evaluate(scores, targets, task, EvaluationParams(("mae",)), cpu)
    assert found.means["mae"] == pytest.approx(0.375, abs=1e-6)


def test_a_segment_that_loses_is_found_and_fails_the_gate(tmp_path):
    sides = noisy(np.where(SHOPS == "fr", 6, 0.2).repeat(SIZE), 1), noisy(1.5, 2)
    shops = {"segments": {"shop": SHOPS[QID]}, "segment_require": "no_worse"}
    found = compared(*sides, require="better", segment_margin=0.02, **shops)
    assert found.verdict.outcome == "better"
    listed = [(s.value, s.queries, s.outcome) for s in found.segments]
    assert listed == [("de", 120, "better"), ("fr", 40, "worse"), ("is", 3, "too_few")]
    raw = [s.metrics["ndcg@10"].p_value for s in found.segments[:2]]
    assert [s.adjusted_p_value for s in found.segments] == [*holm(raw), None]
    pooled = sum(s.queries * s.metrics["ndcg@10"].difference for s in found.segments) / len(SHOPS)
    assert pooled == pytest.approx(found.metrics["ndcg@10"].difference)
    assert [failure.partition(":")[0] for failure in found.gate.failures] == ["shop 'fr'"]
    assert "but the 1 with under 20 queries" in found.gate.text
    assert describe(found).index("shop = fr") < describe(found).index("shop = de")
    assert compared(*sides, segment_margin=0.5, **shops).gate.holds
    assert not compared(*sides, margin=0.5, min_queries=999, **shops).gate.holds
    save_comparison(found, tmp_path / "comparison.json")
    assert vars(load_comparison(tmp_path / "comparison.json")) == vars(found)


def test_a_gate_on_segments_needs_some():
    with pytest.raises(UserError, match="needs segments"):
        compared(GOOD, BAD, segment_require="no_worse")


def test_segment_means_take_query_weights():
    weights, segments = np.float32([1, 3, 5]), {"shop": np.array(["a", "a", "b"])}
    by_query = {"map": np.array([1, 0.5, 0.25])}
    whole = Evaluation({"map": 0.4}, by_query, None, weights, segments=segments)
    shops = {"a": {"queries": 2, "map": 0.625}, "b": {"queries": 1, "map": 0.25}}
    assert segment_metrics({"test": whole}) == {"test": {"shop": shops}}


def test_results_lie_side_by_side_though_grouping_moved_the_rows():
    rows = {"labels": np.array([2, 0, 0, 0, 1]), "qid": [*"xyxyx"], "doc": [*"abcde"]}
    found = compared([1, 0, 3, 0, 2], [3, 0, 1, 0, 2], depth=2, **rows)
    (loss,) = found.top_losses
    assert [astuple(r)[:4] for r in loss.model_top] == [("c", 0, 3, 3), ("e", 1, 2, 2)]
    assert [astuple(r)[:4] for r in loss.baseline_top] == [("a", 2, 3, 3), ("e", 1, 2, 2)]
    assert found.worst == (loss,)


@pytest.mark.parametrize(
    "alike", [lambda s: 1.7e9 + s / 100, lambda s: s * 1e-60, lambda s: s * 1e200]
)
def test_scores_keep_an_order_that_float32_would_lose(alike):
    assert compared(alike(BAD), BAD).verdict.outcome == "same"


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"baseline": BAD[1:]}, "has 977 scores, and y has 978 rows"),
        ({"model": np.where(np.arange(978) == 7, np.nan, BAD)}, r"no score for 1 .* row 8"),
        ({"baseline": -GOOD}, "worse than a random order"),
        ({"position_bias": [1, 0.5]}, "needs the shown positions"),
        ({"guardrails": {"revenue": None}}, "names the column 'revenue'"),
        ({"units": np.arange(978)}, "the same on every row of a query"),
    ],
)
def test_mistakes_are_refused(given, reason):
    with pytest.raises(UserError, match=reason):
        compared(**{"model": GOOD, "baseline": BAD} | given)


def test_too_many_draws_are_refused():
    with pytest.raises(UserError, match="at most 1,000,000"):
        rankline.compare(GOOD, BAD, y=LABELS, qid=QID, draws=10**10)
