import numpy as np
import pytest

from stages.core.errors import UserError
from stages.core.ranking import Relevance, lay_out, order_by
from tests.core.ranking.samples import Rows, run


def rows_of(labels, starts=None, query_weights=None):
    starts = None if starts is None else np.array(starts)
    weights = None if query_weights is None else np.array(query_weights, np.float32)
    return Rows(np.zeros(len(labels)), np.array(labels), starts, None, weights)


def layout_of(backend, *arguments):
    return lay_out(rows_of(*arguments).targets(backend), backend)


def relevance_of(backend, labels, starts, exponential=True):
    targets = rows_of(labels, starts).targets(backend)
    return Relevance(targets.labels, exponential, lay_out(targets, backend), backend)


def test_without_groups_all_rows_form_one(backend):
    layout = layout_of(backend, [0] * 5)
    assert (backend.to_host(layout.starts).tolist(), layout.largest) == ([0, 5], 5)
    assert layout_of(backend, [0] * 5, [0, 1, 4, 5]).largest == 3


@pytest.mark.parametrize(
    ("starts", "weights", "message"),
    [([0, 3], None, "cover"), ([0, 3, 2, 4], None, "in order"), ([0, 4], [1] * 4, "one weight")],
)
def test_groups_cover_the_rows_and_have_one_weight_each(cpu, starts, weights, message):
    with pytest.raises(UserError, match=message):
        layout_of(cpu, [0] * 4, starts, weights)


def test_the_weight_norm_brings_the_mean_weight_to_one(cpu):
    assert layout_of(cpu, [0] * 3, [0, 1, 3], [1, 7]).weight_norm == 0.25
    assert layout_of(cpu, [0] * 3, [0, 1, 3]).weight_norm == 1


def test_each_group_is_ranked_by_score_with_ties_in_input_order(backend):
    scores = backend.to_device(np.array([1, 3, 1, -0.0, 0.0, 9], np.float32))
    order = run(order_by(scores, layout_of(backend, [0] * 6, [0, 3, 6]), backend))
    assert (backend.to_host(order) - [0, 0, 0, 3, 3, 3]).tolist() == [1, 0, 2, 2, 0, 1]


@pytest.mark.parametrize(("exponential", "gains"), [(True, [7, 2**31 - 1]), (False, [3, 31])])
def test_discounts_and_gains(backend, exponential, gains):
    relevance = relevance_of(backend, [3, 0, 0, 31], [0, 3, 4], exponential)
    assert backend.to_host(relevance.discounts) == pytest.approx(1 / np.log2([2, 3, 4]), rel=1e-12)
    assert backend.to_host(relevance.ideal_dcg(1)) == pytest.approx(gains, rel=1e-12)


def test_the_ideal_dcg_is_truncated_and_its_inverse_may_be_zero(backend):
    relevance = relevance_of(backend, [1, 2, 1, 0, 0], [0, 3, 5])
    ideal = 3 + 1 / np.log2(3)
    assert backend.to_host(relevance.ideal_dcg(2)) == pytest.approx([ideal, 0])
    gains = backend.to_host(relevance.normalised_gains(2))
    assert gains == pytest.approx(np.array([1, 3, 1, 0, 0]) / ideal)


def test_each_gain_and_metric_has_its_labels(backend):
    with pytest.raises(UserError, match=r"Row 2 .* 0 to 31 .*objective\.ndcg_exp_gain"):
        rows_of([0, 32]).evaluate(backend, "ndcg")
    linear = rows_of([0.5, 1000]).evaluate(backend, "ndcg@1", ndcg_exp_gain=False)
    assert linear.means["ndcg@1"] == pytest.approx(0.0005)
    for metric in ("map", "pre@1"):
        for label in (0.5, 2):
            with pytest.raises(UserError, match=rf"Row 2 .* {metric} .*relevance_threshold"):
                rows_of([0, label]).evaluate(backend, metric)
        assert rows_of([1 - 3e-7, 3e-7]).evaluate(backend, metric).means == {metric: 1}
    with pytest.raises(UserError, match="rank:map needs labels of 0 or 1"):
        rows_of([0, 2]).task(backend, name="rank:map")
