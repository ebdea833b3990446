import pytest

from pipelines.errors import UserError
from stages.evaluation import EvaluationParams, parse_metric


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("ndcg", ("ndcg", None, False)),
        ("ndcg@", ("ndcg", None, False)),
        ("ndcg-", ("ndcg-", None, True)),
        ("ndcg@-", ("ndcg-", None, True)),
        ("ndcg@03", ("ndcg@03", 3, False)),
        ("ndcg@10-", ("ndcg@10-", 10, True)),
    ],
)
def test_names_are_read_and_shown_as_in_xgboost(text, parsed):
    name = parse_metric(text)
    assert (name.text, name.cutoff, name.minus) == parsed


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        (("ndcg@0",), "at least 1"),
        (("ndcg@abc",), "whole number"),
        (("ndcg@1.5",), "whole number"),
        (("ndgc@5",), "unknown. Choose from ndcg"),
        (("rmse@5",), "only ranking metrics"),
        (("ndcg-", "ndcg@-"), "twice"),
        ("ndcg", "must be a list"),
    ],
)
def test_bad_names_are_refused_before_any_work(metrics, message):
    with pytest.raises(UserError, match=message):
        EvaluationParams(metrics)
