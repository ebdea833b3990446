from pathlib import Path

import pytest

from stages.core.errors import UserError
from stages.evaluation import EvaluationParams, StoppingParams
from stages.model import model_digest
from stages.objective import ObjectiveParams
from stages.training import Settings, train
from tests.core.ranking.samples import graded
from tests.golden.cases import Case, dataset

PARTS = "tests.objective.parts"


def test_a_users_squared_error_and_metric_train_as_the_built_in_ones(backend):
    data = dataset(Case({"name": "reg"}, rows=300, features=4, weighted=True), backend)

    def trained(name, metric):
        objective = ObjectiveParams(name, base_score=0.0)
        settings = Settings(2, objective=objective, evaluation=EvaluationParams((metric,)))
        result = train(data, settings, backend, valid=data)
        return model_digest(result.model), [means[metric] for means in result.history]

    digest, history = trained(f"{PARTS}.squared", f"{PARTS}.distance")
    assert (digest, pytest.approx(history)) == trained("reg:squarederror", "mae")


@pytest.mark.parametrize("ties", ["input", "worst"])
def test_a_users_ranking_metric_obeys_the_tie_rule(backend, ties):
    rules = {"ties": ties, "relevance_threshold": 1}
    found = graded().evaluate(backend, f"{PARTS}.share@4", "pre@4", rules=rules).by_query
    assert found[f"{PARTS}.share@4"] == pytest.approx(found["pre@4"])


def test_the_cache_is_told_of_a_users_code():
    metrics, source = (f"{PARTS}.share@3", "ndcg"), Path(__file__).with_name("parts.py")
    users = ObjectiveParams(f"{PARTS}.squared"), EvaluationParams(metrics), StoppingParams(metrics)
    assert all(source in params.input_files() for params in users)
    assert ObjectiveParams().input_files() == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": f"{PARTS}.absent"}, r"objective\.name: cannot import"),
        ({"name": "no_such_module.loss"}, r"objective\.name: cannot import"),
        ({"name": f"{PARTS}.too_short"}, "each of shape"),
        ({"name": f"{PARTS}.not_finite"}, "not a finite"),
        ({"name": f"{PARTS}.squared", "arguments": {"slope": 1}}, r"objective\.arguments.*slope"),
    ],
)
def test_a_faulty_objective_is_explained(cpu, options, message):
    with pytest.raises(UserError, match=message):
        graded().gradients(cpu, **options)


@pytest.mark.parametrize(
    ("name", "rules", "message"),
    [
        ("squared", {}, "which way is better"),
        ("forgets_to_return", {}, "must return a number"),
        ("share-", {}, "Drop the final -"),
    ],
)
def test_a_faulty_metric_is_explained(cpu, name, rules, message):
    with pytest.raises(UserError, match=message):
        graded().evaluate(cpu, f"{PARTS}.{name}", rules=rules)
