import pytest

from stages.core.errors import UserError
from stages.evaluation import METRICS, EvaluationParams, parse_metric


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
def test_names_are_read_as_in_xgboost(text, parsed):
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


def test_a_name_shows_its_cutoff_and_then_its_minus():
    shown = [parse_metric(text).text for text in ("map@", "map@7", "map@-", "map@7-")]
    assert shown == ["map", "map@7", "map-", "map@7-"]


def test_every_metric_declares_its_direction():
    rising = {name for name, metric in METRICS.items() if metric.higher_is_better}
    assert rising == {"ndcg", "dcg", "judged", "map", "pre", "recall", "mrr", "err", "auc"}


@pytest.mark.parametrize(
    "rules",
    [
        {"ties": "best"},
        {"relevance_threshold": 0},
        {"relevance_threshold": 2},
        {"err_max_grade": 0},
    ],
)
def test_bad_rules_name_their_key(rules):
    with pytest.raises(UserError, match=rf"evaluation\.{next(iter(rules))}"):
        EvaluationParams(("ndcg",), **rules)
