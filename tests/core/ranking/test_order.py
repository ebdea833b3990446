import numpy as np
import pytest

from stages.core.errors import UserError
from stages.core.ranking import Relevance, lay_out, order, order_by
from tests.core.ranking.samples import Rows, graded, run
from tests.reference import ranking as reference


def ordered(rows, backend):
    layout = lay_out(rows.targets(backend), backend)
    return backend.to_host(run(order_by(backend.to_device(rows.scores), layout, backend)))


def expected(rows):
    queries = np.repeat(np.arange(len(rows.starts) - 1), np.diff(rows.starts))
    return np.lexsort((-rows.scores, queries))


@pytest.mark.parametrize("sizes", [(1, 0, 31, 32, 33, 200, 0), (3, 2048), (2049, 40)])
def test_rows_are_ranked_by_score_and_then_input_order(backend, sizes):
    rows = graded(sizes)
    np.testing.assert_array_equal(ordered(rows, backend), expected(rows))


@pytest.mark.parametrize("largest", [128, 129, 256, 257, 700])
def test_any_number_of_merges_ends_in_the_output(backend, monkeypatch, largest):
    monkeypatch.setattr(order, "RUN_ROWS", 64)
    rows = graded((10, 65, largest, 64, 100))
    np.testing.assert_array_equal(ordered(rows, backend), expected(rows))


def test_subnormals_are_ordered_and_signed_zeros_tie(backend):
    scores = np.array([-0.0, 1e-42, -np.inf, 0.0, 2e-42, np.inf, -1e-42, -0.0], np.float32)
    assert ordered(Rows(scores, np.zeros(8)), backend).tolist() == [5, 4, 1, 0, 3, 7, 6, 2]


def test_without_queries_all_rows_form_one(backend):
    layout = lay_out(Rows(np.zeros(70), np.zeros(70)).targets(backend), backend)
    assert backend.to_host(layout.starts).tolist() == [0, 70]
    assert (layout.queries, layout.largest, layout.weight_norm) == (1, 70, 1.0)


def test_weight_norm_is_queries_over_total_weight(cpu):
    rows = graded((2, 3))
    rows.query_weights = np.array([1, 7], np.float32)
    assert lay_out(rows.targets(cpu), cpu).weight_norm == 0.25


@pytest.mark.parametrize(
    ("starts", "weights", "message"),
    [
        ([0, 2, 4], None, "must cover its 5 rows"),
        ([0, 4, 2, 5], None, "must cover its 5 rows"),
        ([0, 2, 5], [1] * 5, "2 queries and 5 query weights"),
        ([0, 2, 5], [1, -1], "data.query_weight"),
        ([0, 2, 5], [0, 0], "not all 0"),
    ],
)
def test_bad_queries_are_refused(cpu, starts, weights, message):
    weights = weights and np.array(weights, np.float32)
    rows = Rows(np.zeros(5), np.zeros(5), np.array(starts), query_weights=weights)
    with pytest.raises(UserError, match=message):
        lay_out(rows.targets(cpu), cpu)


@pytest.mark.parametrize("exponential", [True, False])
def test_discounts_and_ideal_dcg(backend, exponential):
    rows = graded()
    rows.labels[::7] += 0.5
    rows.labels[-1] = 31
    targets = rows.targets(backend)
    relevance = Relevance(targets.labels, exponential, lay_out(targets, backend), backend)
    np.testing.assert_allclose(
        backend.to_host(relevance.discounts), reference.discounts(150), rtol=1e-12
    )
    ideal = reference.by_query(
        reference.dcg, rows.starts, rows.labels, rows.labels, cutoff=40, exponential=exponential
    )
    np.testing.assert_allclose(backend.to_host(relevance.ideal_dcg(40)), ideal, rtol=1e-11)
