from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stages.core.errors import UserError
from stages.core.rng import Streams
from stages.ingest import from_arrays
from stages.objective import LabelRules
from stages.target_statistics import TargetStatisticsParams, means, target_statistics

ON = TargetStatisticsParams(enabled=True, min_categories=5, smoothing=2.0)
QUERIES, SIZE = 30, 8
RANDOM = np.random.default_rng(0)
IDS = np.where(
    RANDOM.random(QUERIES * SIZE) < 0.1, np.nan, RANDOM.integers(12, size=QUERIES * SIZE)
)
LABELS = RANDOM.integers(4, size=QUERIES * SIZE)
WEIGHTS = RANDOM.integers(3, size=QUERIES * SIZE) / 2


@pytest.fixture
def small_folds(monkeypatch):
    monkeypatch.setattr(means, "_FEWEST_FOR_FOLDS", 12)


def statistics(backend, labels=LABELS, objective="rank:ndcg", params=ON, **facts):
    X = np.column_stack([IDS, np.arange(len(IDS)) % 3])
    facts = {"group": [SIZE] * QUERIES} | facts
    data = from_arrays(X, labels, categorical=[0, 1], backend=backend, **facts)
    return target_statistics(data, LabelRules(objective), params, backend, Streams(0))


@pytest.mark.parametrize("objective", ["rank:ndcg", "reg:squarederror"])
def test_the_table_is_each_categorys_smoothed_mean_of_centred_labels(backend, objective):
    weights = np.maximum(WEIGHTS, 0.5)
    found = statistics(backend, objective=objective, weights=weights)
    weights = weights / weights.mean()
    lists = (QUERIES if objective == "rank:ndcg" else 1, -1)
    usual = np.average(LABELS.reshape(lists), 1, weights.reshape(lists), keepdims=True)
    terms = weights * (LABELS.reshape(lists) - usual).ravel()
    expected = [terms[code == IDS].sum() / (weights[code == IDS].sum() + 2) for code in range(12)]
    assert found.tables.keys() == {0}
    assert_allclose(found.tables[0], expected, atol=1e-6)


def test_a_ranker_may_count_labels_from_the_mean_of_the_data(cpu):
    found = statistics(cpu, params=replace(ON, within_queries=False))
    plain = statistics(cpu, objective="reg:squarederror")
    assert_array_equal(found.tables[0], plain.tables[0])
    assert_array_equal(found.rows[0], plain.rows[0])
    assert not np.allclose(found.tables[0], statistics(cpu).tables[0])


def test_a_row_sees_the_queries_before_its_own_in_one_order(cpu):
    found = statistics(cpu).rows[0].reshape(QUERIES, SIZE)
    ids, labels = IDS.reshape(QUERIES, SIZE), LABELS.reshape(QUERIES, SIZE)
    centred = labels - labels.mean(1, keepdims=True)

    def expected(query, earlier):
        same = ids[query][:, None, None] == ids[earlier]
        return (same * centred[earlier]).sum((1, 2)) / (same.sum((1, 2)) + 2)

    # Of the queries that fit next, the right one is that which lets the whole order be found.
    def order_from(earlier):
        left = [query for query in range(QUERIES) if query not in earlier]
        fitting = (q for q in left if np.allclose(found[q], expected(q, earlier), atol=1e-6))
        return (
            next(filter(None, (order_from([*earlier, q]) for q in fitting)), None)
            if left
            else earlier
        )

    order = order_from([])
    assert order is not None
    assert order != sorted(order)


@pytest.mark.parametrize("folds", [3, QUERIES, 10**30])
def test_with_folds_a_row_sees_every_query_outside_its_own(cpu, small_folds, folds):
    params, query = replace(ON, folds=folds, within_queries=False), np.arange(len(IDS)) // SIZE
    found = statistics(cpu, params=params).rows[0]
    for own in range(QUERIES):
        moved = statistics(cpu, LABELS + (query == own), params=params).rows[0]
        fold = np.bincount(query, moved != found)[query] == 0
        assert fold.sum() == len(IDS) // min(folds, QUERIES)
        same = IDS[query == own, None] == IDS[~fold]
        expected = same @ (LABELS[~fold] - LABELS[~fold].mean()) / (same.sum(1) + 2)
        assert_allclose(found[query == own], expected, atol=1e-6)


@pytest.mark.parametrize(("count", "has_folds"), [(255, False), (256, True)])
def test_only_a_column_with_more_categories_than_bins_has_folds(cpu, count, has_folds):
    ids, labels = np.arange(2400)[:, None] % count, np.tile(LABELS, 10)
    data = from_arrays(ids, labels, categorical=[0], group=[8] * 300, backend=cpu)
    folded, ordered = (
        target_statistics(data, LabelRules("rank:ndcg"), params, cpu, Streams(0)).rows[0]
        for params in (replace(ON, folds=5), ON)
    )
    assert (folded != ordered).any() == has_folds


def test_one_fold_is_refused():
    with pytest.raises(UserError, match="folds must be 2 or more"):
        TargetStatisticsParams(folds=1)


@pytest.mark.parametrize("params", [ON, replace(ON, folds=5)])
@pytest.mark.parametrize("objective", ["rank:ndcg", "reg:squarederror"])
def test_a_querys_own_labels_never_reach_its_rows(cpu, small_folds, objective, params):
    before, moved = statistics(cpu, LABELS, objective, params, weights=WEIGHTS).rows[0], 0
    for query in range(QUERIES):
        own, labels = slice(query * SIZE, (query + 1) * SIZE), LABELS.copy()
        labels[own] = 3 - labels[own]
        after = statistics(cpu, labels, objective, params, weights=WEIGHTS).rows[0]
        assert_array_equal(after[own], before[own])
        moved += (after != before).any()
    assert moved >= QUERIES - 2


def test_without_queries_a_rows_own_label_never_reaches_it(cpu):
    before = statistics(cpu, objective="reg:squarederror", group=None).rows[0]
    for row in range(0, len(LABELS), 17):
        labels = LABELS.copy()
        labels[row] = 3 - labels[row]
        assert statistics(cpu, labels, "reg:squarederror", group=None).rows[0][row] == before[row]


def test_there_are_none_when_off_or_without_a_large_column(cpu):
    assert statistics(cpu, params=TargetStatisticsParams()) is None
    assert statistics(cpu, params=replace(ON, min_categories=13)) is None


def test_classes_have_no_mean(cpu):
    with pytest.raises(UserError, match=r"multi:softprob are classes.*enabled=false"):
        statistics(cpu, objective="multi:softprob")
