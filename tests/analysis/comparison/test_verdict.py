"""The verdict on two arrays of scores, with no run."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from stages.analysis.comparison import (
    CompareParams,
    describe,
    judge,
    load_comparison,
    paired_test,
    save_comparison,
    segment_metrics,
)
from stages.analysis.comparison.contenders import Contender, Contenders
from stages.analysis.comparison.differences import metric_differences
from stages.analysis.comparison.given_scores import (
    PLAIN_METRICS,
    PLAIN_RANKER,
    as_scores,
    in_grouped_order,
)
from stages.analysis.comparison.paired import holm
from stages.analysis.comparison.rescoring import Rescored, Scored
from stages.core.errors import UserError
from stages.core.rng import Streams
from stages.core.types import Evaluation, Queries, Targets, Task
from stages.evaluation import EvaluationParams, evaluate

SIZE = 6
SHOPS = np.array(["de"] * 120 + ["fr"] * 40 + ["is"] * 3)


def log(segments=None):
    queries = len(SHOPS)
    labels = np.random.default_rng(0).permuted(np.tile([0, 0, 0, 1, 1, 2], (queries, 1)), axis=1)
    lists = Queries(np.arange(queries + 1) * SIZE, np.arange(queries) + 100, segments=segments)
    docs = np.array([f"d{row}" for row in range(labels.size)])
    return Targets(labels.size, labels.ravel().astype(np.float32), lists, doc_ids=docs)


def noisy(targets, noise, seed):
    return targets.labels + np.random.default_rng(seed).normal(size=targets.rows) * noise


def compare_scores(model, baseline, targets, cpu, evaluation=None, params=None, task=PLAIN_RANKER):
    evaluation = evaluation or EvaluationParams(PLAIN_METRICS)
    sides = {"model": model, "baseline": baseline}
    scores = tuple(
        as_scores(in_grouped_order(np.asarray(values), targets, key), targets, task, key, cpu)
        for key, values in sides.items()
    )
    ours, theirs = (evaluate(own, targets, task, evaluation, cpu) for own in scores)
    return judge(
        Contenders(*(Contender(key, None, {}, {}) for key in sides)),
        Scored(scores, targets, ()),
        Rescored(ours, theirs, (), "the given rows"),
        params or CompareParams(),
        Streams(0),
        cpu,
    )


@pytest.fixture
def compared(cpu):
    def call(model, baseline, targets, **settings):
        params = CompareParams(draws=1000, **settings)
        return compare_scores(model, baseline, targets, cpu, params=params)

    return call


def test_the_verdict_comes_first_and_names_the_better(compared):
    targets = log()
    good, bad = noisy(targets, 0.5, 1), noisy(targets, 2, 2)
    pairs = {"better": (good, bad), "worse": (bad, good), "same": (good, 2 * good)}
    pairs["unclear"] = bad, noisy(targets, 2, 3)
    for outcome, pair in pairs.items():
        found = compared(*pair, targets)
        assert (found.verdict.outcome, found.gate) == (outcome, None)
        assert describe(found).startswith(found.verdict.text)


def test_the_gate_goes_by_the_unfavourable_end_of_the_interval(compared):
    targets = log()
    good, bad = noisy(targets, 0.5, 1), noisy(targets, 2, 2)
    low, high = compared(good, bad, targets).metrics["ndcg@10"].interval
    for pair, require, margin, holds in [
        ((good, bad), "better", 0, True),
        ((good, bad), "better", low - 0.001, True),
        ((good, bad), "better", low + 0.001, False),
        ((good, good), "better", 0, False),
        ((good, good), "no_worse", 0, True),
        ((bad, good), "no_worse", high - 0.001, False),
        ((bad, good), "no_worse", high + 0.001, True),
    ]:
        assert compared(*pair, targets, require=require, margin=margin).gate.holds == holds


def test_two_lucky_queries_are_not_better(compared):
    targets = Targets(4, np.float32([0, 1, 0, 1]), Queries(np.array([0, 2, 4])))
    found = compared([0, 1, 0, 1], [1, 0, 1, 0], targets, require="better")
    assert (found.verdict.outcome, found.gate.holds) == ("unclear", False)


@pytest.mark.parametrize(("queries", "holds"), [(1, False), (2, False), (5, False), (6, True)])
def test_a_few_lucky_queries_do_not_show_that_a_model_is_no_worse(queries, holds, compared):
    labels = np.float32([0, 1] * queries)
    targets = Targets(len(labels), labels, Queries(np.arange(queries + 1) * 2))
    assert compared(labels, 1 - labels, targets, require="no_worse").gate.holds == holds


def test_a_loss_passes_the_gate_by_falling(cpu):
    targets = Targets(3, np.float32([1, 2, 3]))
    measure = EvaluationParams(("rmse",)), CompareParams(require="better")
    task = Task("reg:squarederror", np.zeros(1, np.float32))
    near, far = [1, 2, 4], [1, 2, 9]
    assert compare_scores(near, far, targets, cpu, *measure, task=task).gate.holds
    assert not compare_scores(far, near, targets, cpu, *measure, task=task).gate.holds


@pytest.mark.parametrize("objective", ["binary:logistic", "count:poisson", "reg:squarederror"])
def test_scores_are_taken_as_predictions(objective, cpu):
    targets, task = Targets(2, np.float32([0, 1])), Task(objective, np.zeros(1, np.float32))
    found = compare_scores([0.25, 0.5], [0, 1], targets, cpu, EvaluationParams(("mae",)), task=task)
    assert found.metrics["mae"].difference == pytest.approx(0.375, abs=1e-6)


def test_a_segment_that_loses_is_found_and_fails_the_gate(compared, tmp_path):
    targets = log({"shop": SHOPS})
    model = noisy(targets, np.where(SHOPS == "fr", 6, 0.2).repeat(SIZE), 1)
    sides = model, noisy(targets, 1.5, 2), targets
    found = compared(*sides, require="better", segment_require="no_worse", segment_margin=0.02)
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
    assert compared(*sides, segment_require="no_worse", segment_margin=0.5).gate.holds
    assert not compared(*sides, segment_require="no_worse", margin=0.5, min_queries=999).gate.holds
    save_comparison(found, tmp_path / "comparison.json")
    assert load_comparison(tmp_path / "comparison.json") == found


def test_a_gate_on_segments_needs_some(compared):
    with pytest.raises(UserError, match=r"evaluation\.segments"):
        compared(noisy(log(), 1, 1), noisy(log(), 1, 2), log(), segment_require="no_worse")


def test_holm_s_correction():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
    assert holm([]) == []


def test_segment_means_take_query_weights():
    weights, segments = np.float32([1, 3, 5]), {"shop": np.array(["a", "a", "b"])}
    by_query = {"map": np.array([1, 0.5, 0.25])}
    found = segment_metrics({"test": Evaluation({}, by_query, None, weights, segments=segments)})
    shops = {"a": {"queries": 2, "map": 0.625}, "b": {"queries": 1, "map": 0.25}}
    assert found == {"test": {"shop": shops}}


def test_results_lie_side_by_side_though_grouping_moved_the_rows(compared):
    # In input order the rows are of queries x, y, x, y, x, and y has nothing to find.
    lists = Queries(np.array([0, 3, 5]), np.array(["x", "y"]))
    moved = {"input_rows": np.array([0, 2, 4, 1, 3]), "doc_ids": np.array([*"abcde"])}
    targets = Targets(5, np.float32([2, 0, 1, 0, 0]), lists, **moved)
    found = compared([1, 0, 3, 0, 2], [3, 0, 1, 0, 2], targets, depth=2)
    (loss,) = found.top_losses
    assert [tuple(vars(r).values()) for r in loss.model_top] == [("c", 0, 3, 3), ("e", 1, 2, 2)]
    assert [tuple(vars(r).values()) for r in loss.baseline_top] == [("a", 2, 3, 3), ("e", 1, 2, 2)]
    assert found.worst == (loss,)


@pytest.mark.parametrize(
    "alike", [lambda s: 1.7e9 + s / 100, lambda s: s * 1e-60, lambda s: s * 1e200]
)
def test_scores_keep_an_order_that_float32_would_lose(alike, compared):
    scores = noisy(log(), 2, 1)
    assert compared(alike(scores), scores, log()).verdict.outcome == "same"


def test_scores_that_do_not_cover_the_rows_are_refused(compared):
    scores = noisy(log(), 1, 1)
    with pytest.raises(UserError, match="baseline has 977 scores, and the data has 978 rows"):
        compared(scores, scores[1:], log())
    with pytest.raises(UserError, match=r"model has no score for 1 .* row 8"):
        compared(np.where(np.arange(978) == 7, np.nan, scores), scores, log())


def evaluations(queries, changed, lift):
    rng = np.random.default_rng(1)
    change = np.where(np.arange(queries) < changed, rng.normal(lift, 0.1, queries), 0)
    weights = rng.integers(1, 4, queries).astype(np.float32)
    return [
        Evaluation({"m": np.average(own, weights=weights)}, {"m": own}, query_weights=weights)
        for own in (0.5 + change, np.full(queries, 0.5))
    ]


@pytest.mark.parametrize(("changed", "lift"), [(2000, 0.003), (4, 0.3), (0, 0)])
def test_over_many_queries_the_normal_curve_stands_in_for_resampling(changed, lift):
    sides, params = evaluations(2000, changed, lift), CompareParams(draws=3000)
    quick, slow = (metric_differences(*sides, params, Streams(0), most)["m"] for most in (0, 2000))
    assert quick.p_value == pytest.approx(slow.p_value, abs=0.03)
    assert quick.interval == pytest.approx(slow.interval, abs=0.15 * np.ptp(slow.interval))


def test_a_paired_test_agrees_with_student_s():
    model, baseline = (replace(side, query_weights=None) for side in evaluations(400, 400, 0.012))
    expected = stats.ttest_rel(model.by_query["m"], baseline.by_query["m"])
    found = paired_test(model, baseline, draws=4000)
    assert found.p_value == pytest.approx(expected.pvalue, abs=0.03)
    assert found.interval == pytest.approx(tuple(expected.confidence_interval()), abs=0.001)
    with pytest.raises(UserError, match="same queries"):
        paired_test(model, replace(baseline, data_digest="other"))
