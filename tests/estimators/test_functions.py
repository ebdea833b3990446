"""Functions as the objective and the metric."""

import numpy as np
import pytest
from sklearn.metrics import log_loss, mean_absolute_error, ndcg_score, r2_score

from rankline import Ranker, Regressor, UserError, load
from tests.estimators.peers import (
    GRADES,
    QID,
    SETS,
    SIGNAL,
    WEIGHTS,
    X,
    assert_close,
    assert_same_logs,
    both,
)


def squared(y_true, y_pred):
    return y_pred - y_true, np.ones(len(y_true))


def weighted(y_true, y_pred, sample_weight):
    return (y_pred - y_true) * sample_weight, sample_weight


def logistic(y_true, y_pred):
    chance = 1 / (1 + np.exp(-y_pred))
    return chance - y_true, chance * (1 - chance)


def softmax(y_true, y_pred):
    chances = np.exp(y_pred) / np.exp(y_pred).sum(1, keepdims=True)
    return chances - np.eye(3)[y_true.astype(int)], 2 * chances * (1 - chances)


def mean_prediction(y_true, y_pred):
    return float(y_pred.mean())


@pytest.mark.parametrize(
    ("kind", "objective", "labels", "weights"),
    [
        ("Regressor", squared, SIGNAL, None),
        ("Regressor", weighted, SIGNAL, WEIGHTS),
        ("Classifier", logistic, GRADES > 0, None),
        ("Classifier", softmax, GRADES, None),
    ],
)
def test_an_objective_gives_xgboosts_model(tmp_path, kind, objective, labels, weights):
    ours, theirs = both(kind, objective=objective, eval_metric=mean_prediction)
    for each in ours, theirs:
        each.fit(X, labels, sample_weight=weights, eval_set=[(X, labels)], verbose=False)
    assert_same_logs(ours, theirs)
    ours.save_model(tmp_path / "model.json")
    margins = load(tmp_path / "model.json").predict(X, output_margin=True)
    assert_close(margins, theirs.predict(X, output_margin=True))
    assert_close(ours.predict(X), theirs.predict(X))


def test_an_objective_without_a_weight_argument_is_weighted_on_either_device(backend, monkeypatch):
    expected = both(objective=weighted)[0].fit(X, SIGNAL, sample_weight=WEIGHTS).predict(X)
    monkeypatch.setattr(Regressor, "_backend", lambda _: backend)
    fitted = both(objective=squared)[0].fit(X, SIGNAL, sample_weight=WEIGHTS)
    assert_close(fitted.predict(X), expected)


def test_a_rankers_objective_sees_rows_in_input_order():
    scattered = QID * 7 % 60 + np.arange(600) % 3 * 100

    def by_closure(y_true, y_pred, qid):
        np.testing.assert_array_equal([y_true, qid], [GRADES, scattered])
        return squared(SIGNAL, y_pred)

    ranker = both("Ranker")[0].set_params(objective=by_closure).fit(X, GRADES, qid=scattered)
    assert_close(ranker.predict(X), both(base_score=0.5)[0].fit(X, SIGNAL).predict(X))


def test_a_metric_is_weighted_and_stops_training_as_in_xgboost():
    ours, theirs = both(n_estimators=60, eval_metric=mean_absolute_error, early_stopping_rounds=2)
    for each in ours, theirs:
        weights = [WEIGHTS[:400], WEIGHTS[400:]]
        each.fit(*SETS[0], eval_set=SETS, sample_weight_eval_set=weights, verbose=False)
    assert_same_logs(ours, theirs)
    assert ours.best_iteration == theirs.best_iteration < 50
    assert_close(ours.best_score, theirs.best_score)


@pytest.mark.parametrize("labels", [GRADES > 0, GRADES])
def test_a_classifiers_metric_is_given_probabilities(labels):
    ours, theirs = both("Classifier", eval_metric=log_loss)
    for each in ours, theirs:
        each.fit(X, labels, eval_set=[(X, labels)], verbose=False)
    assert_same_logs(ours, theirs)


def test_a_rankers_metric_is_a_mean_over_queries():
    def ndcg(y_true, y_score):
        return ndcg_score([y_true], [y_score]) if y_true.any() else 1.0

    rows = {"qid": QID, "eval_set": [(X[:100], GRADES[:100])], "eval_qid": [QID[:100]]}
    ranker = Ranker(n_estimators=2, eval_metric=["ndcg@10", ndcg], ndcg_exp_gain=False)
    (log,) = ranker.set_params(ties="average").fit(X, GRADES, **rows).evals_result().values()
    assert_close(log["ndcg"], log["ndcg@10"])
    assert ranker.score(X[:100], GRADES[:100], qid=QID[:100]) == log["ndcg"][-1]


def named(name, function):
    def metric(y_true, y_pred):
        return function(y_true, y_pred)

    metric.__name__ = name
    return metric


@pytest.mark.parametrize(
    ("kind", "metric", "best"),
    [
        ("Regressor", r2_score, max),
        ("Regressor", named("my_score", mean_absolute_error), min),
        ("Regressor", named("prediction_error", mean_absolute_error), min),
        ("Classifier", named("accuracy", lambda y, p: np.mean(p.argmax(1) == y)), max),
        ("Classifier", named("brier_score", log_loss), min),
        ("Ranker", named("recall_at_2", lambda y, s: y[np.argsort(-s)[:2]].sum()), max),
    ],
)
def test_early_stopping_keeps_the_best_round_whatever_a_function_is_named(kind, metric, best):
    labels = SIGNAL if kind == "Regressor" else GRADES
    queries = {"qid": QID[:400], "eval_qid": [QID[400:]]} if kind == "Ranker" else {}
    fitted = both(kind, eval_metric=metric, early_stopping_rounds=9)[0]
    fitted.fit(X[:400], labels[:400], eval_set=[(X[400:], labels[400:])], **queries)
    curve = fitted.evals_result()["validation_0"][metric.__name__]
    assert fitted.best_score == best(curve)
    assert min(curve) < max(curve)


def test_a_rankers_score_negates_a_function_that_is_a_loss():
    missed = named("top_loss", lambda y, scores: y.max() - y[scores.argmax()])
    ranker = both("Ranker", eval_metric=missed)[0]
    ranker.fit(X, GRADES, qid=QID, eval_set=[(X, GRADES)], eval_qid=[QID])
    loss = ranker.evals_result()["validation_0"]["top_loss"][-1]
    assert ranker.score(X, GRADES, qid=QID) == -loss < 0


@pytest.mark.parametrize(
    ("parameters", "complaint"),
    [
        ({"objective": lambda y, margins: margins}, r"each of shape \(400,\)"),
        ({"objective": lambda y, margins: (y * np.nan, y)}, "not a finite"),
        ({"objective": squared, "quantile_alpha": 0.5}, "quantile_alpha has no effect"),
        ({"eval_metric": lambda y, scores: scores}, "must return one number"),
        ({"eval_metric": [lambda *_: 0, lambda *_: 1]}, "two functions of one name"),
    ],
)
def test_a_functions_mistake_is_named(parameters, complaint):
    with pytest.raises(UserError, match=complaint):
        Regressor(n_estimators=1, **parameters).fit(*SETS[0], eval_set=SETS)
