import pytest

from stages.core.errors import UserError
from stages.evaluation import StoppingParams, best_round, early_stopping


def history(name, values):
    return [{name: value, "ndcg@1": round} for round, value in enumerate(values)]


@pytest.mark.parametrize(("name", "sign"), [("ndcg@5", 1), ("rmse", -1)])
@pytest.mark.parametrize("named", [True, False])
def test_stopping_falls_on_the_same_round_however_far_the_history_runs(name, sign, named):
    rounds = history(name, [sign * value for value in (1, 0, 3, 3, 2, 9, 10)])
    params = StoppingParams((name, "ndcg@1") if named else (), early_stopping_rounds=2)
    assert [early_stopping(rounds[:seen], params) for seen in range(8)] == [None] * 5 + [5] * 3
    assert [best_round(rounds[:seen], params) for seen in range(8)] == [None, 0, 0] + [2] * 5


def test_without_patience_or_history_there_is_no_best_round():
    rounds, params = history("rmse", [1, 2, 3]), StoppingParams(("rmse",))
    assert early_stopping(rounds, params) is None
    assert best_round(rounds, params) is None
    assert best_round(None, StoppingParams(("rmse",), 1)) is None


def test_patience_must_be_positive():
    with pytest.raises(UserError, match="early_stopping_rounds must be at least 1"):
        StoppingParams(("rmse",), 0)
