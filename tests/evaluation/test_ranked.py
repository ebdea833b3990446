from itertools import pairwise, permutations

import numpy as np
import pytest

from stages.core.errors import UserError
from stages.evaluation import tie_warnings
from tests.core.ranking.samples import Rows, graded, some_weights
from tests.evaluation.test_measure import xgboost_means
from tests.reference import ranking as reference

THRESHOLD = {"relevance_threshold": 2}
OF_RANKED_LABELS = {
    "ndcg": lambda labels, k: reference.ndcg(-np.arange(len(labels)), labels, k),
    "map": lambda labels, k: reference.average_precision(labels >= 2, k),
    "pre": lambda labels, k: reference.precision(labels >= 2, k),
    "recall": lambda labels, k: reference.recall(labels >= 2, k),
    "mrr": lambda labels, k: reference.reciprocal_rank(labels >= 2, k),
    "err": reference.expected_reciprocal_rank,
}
NAMES = {f"{base}@{k or ''}".strip("@"): (base, k) for base in OF_RANKED_LABELS for k in (2, None)}


def orders(scores, labels, ties):
    if ties == "average":
        every = map(list, permutations(range(len(scores))))
        return [order for order in every if (np.diff(scores[order]) <= 0).all()]
    return [np.lexsort((labels if ties == "worst" else np.arange(len(labels)), -scores))]


@pytest.mark.parametrize("ties", ["input", "average", "worst"])
def test_each_tie_rule_matches_trying_every_order(cpu, cuda, ties):
    random, sizes = np.random.default_rng(0), [1, 2, 3, 4, 5, 5] * 6
    scores, labels = random.integers(0, 3, sum(sizes)) / 2, random.integers(0, 5, sum(sizes))
    rows = Rows(scores, labels, np.cumsum([0, *sizes]))
    found, on_cuda = (
        rows.evaluate(b, *NAMES, rules={"ties": ties, **THRESHOLD}) for b in (cpu, cuda)
    )
    assert (on_cuda.means, on_cuda.by_tie_rule) == (found.means, found.by_tie_rule)
    for query, (start, end) in enumerate(pairwise(rows.starts)):
        own = labels[start:end]
        allowed = orders(scores[start:end], own, ties)
        for name, (base, k) in NAMES.items():
            wanted = np.mean([OF_RANKED_LABELS[base](own[order], k) for order in allowed])
            assert found.by_query[name][query] == pytest.approx(wanted, abs=1e-11), name
            assert on_cuda.by_query[name][query] == found.by_query[name][query]


def test_err_over_a_long_tie_matches_its_closed_form(backend):
    rows, ranks = Rows(np.zeros(2500), np.full(2500, 2)), np.arange(1, 2501)
    found = rows.evaluate(backend, "err", rules={"ties": "average"}).means["err"]
    assert found == pytest.approx((3 / 16 * (13 / 16) ** (ranks - 1) / ranks).sum())


@pytest.mark.parametrize("weighted", [False, True])
def test_map_and_precision_match_xgboost(cpu, weighted):
    rows, metrics = graded(), ["map@3", "map@40-", "map@1000", "pre@1", "pre@40"]
    rows.labels = (rows.labels >= 2).astype(np.float32)
    rows.labels[:3] = 0
    rows.query_weights = some_weights(len(rows.starts) - 1) if weighted else None
    wanted = xgboost_means(rows, metrics, objective="rank:map")
    assert rows.evaluate(cpu, *metrics).means == pytest.approx(wanted, rel=1e-6)


def test_ranking_metrics_match_trec_eval(cpu):
    pytrec_eval = pytest.importorskip("pytrec_eval")
    names = {"ndcg@10-": "ndcg_cut_10", "ndcg-": "ndcg", "map-": "map", "pre@5": "P_5"}
    names |= {"recall@10-": "recall_10", "mrr": "recip_rank"}
    rows = graded((5, 8, 31, 33, 150) * 4)
    rows.scores = np.random.default_rng(0).permutation(len(rows.labels)).astype(np.float32)
    found = rows.evaluate(cpu, *names, rules=THRESHOLD, ndcg_exp_gain=False).by_query
    judged, scored = (
        {
            str(query): {str(row): kind(values[row]) for row in range(start, end)}
            for query, (start, end) in enumerate(pairwise(rows.starts))
        }
        for kind, values in ((int, rows.labels), (float, rows.scores))
    )
    wanted = pytrec_eval.RelevanceEvaluator(judged, set(names.values()), 2).evaluate(scored)
    for ours, theirs in names.items():
        assert found[ours] == pytest.approx([wanted[query][theirs] for query in judged]), ours


@pytest.mark.parametrize(("labels", "in_input_order"), [((2, 1, 0), 1.0), ((0, 1, 2), 0.5869)])
def test_ties_that_move_the_headline_metric_are_a_warning(backend, labels, in_input_order):
    found = Rows(np.zeros(3), np.array(labels)).evaluate(backend, "ndcg@3")
    wanted = {"input": in_input_order, "average": 0.7825, "worst": 0.5869}
    assert found.by_tie_rule == pytest.approx(wanted, abs=5e-5)
    (warning,) = tie_warnings(found, "test")
    assert "test ndcg@3" in warning
    assert "evaluation.ties" in warning
    assert not tie_warnings(Rows(np.arange(3), np.array(labels)).evaluate(backend), "test")


def test_queries_with_no_relevant_row_follow_each_rule_and_are_counted(backend):
    rows = Rows(np.zeros(5), np.array([0, 0, 1, 0, 3]), np.array([0, 2, 4, 5]))
    rules = {"map": 1, "map-": 0, "ndcg": 1, "ndcg-": 0, "recall": 1, "recall-": 0}
    rules |= {"pre": 0, "pre-": 0, "mrr": 0, "err": 0}
    found = rows.evaluate(backend, *rules, rules=THRESHOLD)
    assert {name: values[0] for name, values in found.by_query.items()} == rules
    assert found.queries_without_relevant == 2
    assert rows.evaluate(backend, "ndcg").queries_without_relevant == 1


def test_a_query_without_rows_has_no_precision(backend):
    rows = Rows(np.zeros(2), np.array([0, 1]), np.array([0, 0, 2]))
    assert rows.evaluate(backend, "map").by_query["map"].tolist() == [1, 0.5]
    with pytest.raises(UserError, match="pre@1 is undefined on a query without rows"):
        rows.evaluate(backend, "pre@1")


def test_dcg_is_ndcg_before_it_is_normalised(backend):
    rows = Rows(np.array([3, 2, 1, 0, 0]), np.array([0, 2, 1, 0, 1]), np.array([0, 3, 5]))
    found = rows.evaluate(backend, "dcg@2", rules={"ties": "average"})
    second = 1 / np.log2(3)
    assert found.by_query["dcg@2"] == pytest.approx([3 * second, (1 + second) / 2])
    assert found.at_random == pytest.approx([4 / 3 * (1 + second), (1 + second) / 2])


def test_a_users_metric_gains_nothing_from_the_order_of_tied_rows(backend):
    best_first = Rows(np.zeros(4000), np.tile([1, 0, 0, 0], 1000), np.arange(1001) * 4)
    found = best_first.evaluate(backend, "tests.objective.parts.share@1", rules={"ties": "average"})
    assert found.means["tests.objective.parts.share@1"] == pytest.approx(0.25, abs=0.04)
