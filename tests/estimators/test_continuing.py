"""A continued fit is the fit that it continues, and a fit that fails costs nothing."""

import pickle
import signal
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import rankline
from rankline import Classifier, Ranker, Regressor, UserError, callback
from rankline.estimators.fitting import Fit
from tests.estimators.peers import GRADES, QID, SIGNAL, X

QUICK = {"max_depth": 3, "device": "cpu", "n_jobs": 1}
FRAME = pd.DataFrame(X, columns=list("abcd"))
KINDS = [Ranker, Regressor, Classifier]


def fit(estimator, X=X, y=GRADES, **arguments):
    queries = {"qid": QID} if isinstance(estimator, Ranker) else {}
    return estimator.fit(X, y, **queries, **arguments)


class Calls(callback.TrainingCallback):
    """Calls `action` before training, after it, or after the round of that number."""

    def __init__(self, when, action):
        self.when, self.action = when, action

    def before_training(self, model):
        return self.at("before", model)

    def after_iteration(self, model, epoch, evals_log):
        return self.at(epoch, False)

    def after_training(self, model):
        return self.at("after", model)

    def at(self, moment, result):
        if moment == self.when:
            self.action()
        return result


def press():
    signal.raise_signal(signal.SIGINT)


def press_in_a_finalizer():
    type("Finalized", (), {"__del__": lambda _: press()})()


def press_where_it_is_caught():
    with suppress(KeyboardInterrupt):
        press()


def press_where_it_becomes_an_error():
    press_where_it_is_caught()
    raise RuntimeError("no compiled object yet")


@pytest.mark.parametrize(
    "estimator",
    [
        Ranker(subsample=0.6),
        Ranker(subsample=0.6, sampling_method="query"),
        Ranker(subsample=0.6, sampling_method="gradient_based"),
        Ranker(colsample_bytree=0.75, colsample_bylevel=0.7, colsample_bynode=0.5),
        Ranker(lambdarank_pair_method="mean", lambdarank_num_pair_per_sample=1),
        Ranker(objective="rank:yetirank"),
        Ranker(objective="rank:xendcg"),
        Ranker(lambdarank_unbiased=True),
        Ranker(extra_trees=True),
        Regressor(precision="narrow"),
        Regressor(subsample=0.6, objective="reg:absoluteerror"),
        Classifier(subsample=0.6, colsample_bytree=0.5),
    ],
    ids=str,
)
def test_some_rounds_and_some_more_are_the_whole(estimator):
    def grown(rounds, earlier=None, **more):
        own = clone(estimator).set_params(n_estimators=rounds, **QUICK, **more)
        return fit(own, xgb_model=earlier)

    stepped = grown(2, grown(3), callbacks=[callback.TrainingCallback()])
    assert grown(4, stepped).model_digest == grown(9).model_digest


def test_a_schedule_that_binds_the_round_anew_keeps_its_count():
    def grown(rounds, earlier=None):
        schedule = callback.LearningRateScheduler(lambda _: 0.1)
        own = Regressor(n_estimators=rounds, objective="reg:absoluteerror", subsample=0.5, **QUICK)
        return fit(own.set_params(callbacks=[schedule]), xgb_model=earlier)

    earlier = grown(2)
    continued = grown(3, earlier)
    expected = fit(clone(earlier).set_params(n_estimators=1), xgb_model=earlier)
    rest = clone(earlier).set_params(learning_rate=0.1, callbacks=None)
    assert fit(rest, xgb_model=expected).model_digest == continued.model_digest


def test_a_checkpoint_and_a_best_round_go_on_as_the_fit_did(tmp_path):
    class Best(callback.TrainingCallback):
        def after_training(self, model):
            model.best_iteration = 2
            return model

    ranker = Ranker(n_estimators=6, subsample=0.6, lambdarank_unbiased=True, **QUICK)
    saver = callback.TrainingCheckPoint(tmp_path, interval=2)
    stopped = fit(clone(ranker).set_params(callbacks=[saver, Best()]))
    for earlier in stopped, tmp_path / "model_2.json":
        continued = fit(clone(ranker).set_params(n_estimators=3), xgb_model=earlier)
        assert continued.model_digest == fit(ranker).model_digest


def test_init_model_goes_on_as_the_run_did_and_from_the_cache(tmp_path):
    FRAME.assign(label=GRADES, qid=QID).to_parquet(tmp_path / "rows.parquet")
    usual = {"data.train": tmp_path / "rows.parquet", "home": tmp_path, "device": "cpu"}
    usual |= {"sampling.subsample": 0.6, "objective.lambdarank_unbiased": True}

    def run(rounds, earlier=None):
        more = {"objective.name": "rank:ndcg", "rounds": rounds, "init_model": earlier}
        return rankline.run(None, usual | more)

    earlier = run(3)
    run(2, earlier)
    longer = run(4, earlier)
    assert longer.summary["stages"]["boost"]["resumed_rounds"] == 2
    assert longer.model_digest == run(7).model_digest
    for idle in {"sampling.sampling_method": "query"}, {"sampling.feature_weights": [1, 2, 3, 4]}:
        with pytest.raises(UserError, match="has no effect while every"):
            rankline.run(None, usual | {"sampling.subsample": None} | idle)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("continues", [False, True])
@pytest.mark.parametrize(
    ("parameters", "arguments"),
    [
        ({}, {"y": np.where(QID == 3, np.nan, GRADES)}),
        ({"monotone_constraints": {"z": 1}}, {"X": FRAME.assign(e=1.0), "y": GRADES % 2 * 2}),
        ({"callbacks": [callback.LearningRateScheduler([0.1])]}, {}),
        ({"callbacks": [Calls("before", press)]}, {}),
    ],
)
def test_a_fit_that_fails_leaves_the_estimator_as_it_was(
    kind, continues, parameters, arguments, interruptible
):
    estimator = fit(kind(n_estimators=3, **QUICK), FRAME).set_params(**parameters)
    before, scores = dict(vars(estimator)), estimator.predict(FRAME)
    with pytest.raises((ValueError, KeyboardInterrupt)):
        fit(estimator, **{"X": FRAME} | arguments, xgb_model=estimator if continues else None)
    assert vars(estimator).keys() == before.keys()
    assert all(vars(estimator)[name] is value for name, value in before.items())
    np.testing.assert_array_equal(estimator.predict(FRAME), scores)


def test_a_first_fit_that_fails_leaves_it_unfitted():
    classifier = Classifier(monotone_constraints={"z": 1})
    with pytest.raises(UserError):
        fit(classifier)
    assert not [name for name in vars(classifier) if name.endswith("_")]
    with pytest.raises(NotFittedError):
        classifier.predict(X)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    "action",
    [press, press_in_a_finalizer, press_where_it_is_caught, press_where_it_becomes_an_error],
)
@pytest.mark.parametrize(("when", "rounds"), [("before", 3), (0, 4), ("after", 6)])
def test_ctrl_c_is_never_lost_and_keeps_every_finished_round(action, when, rounds, interruptible):
    ranker = fit(Ranker(n_estimators=3, subsample=0.6, **QUICK))
    whole = fit(clone(ranker).set_params(n_estimators=rounds))
    with pytest.raises(KeyboardInterrupt):
        fit(ranker.set_params(callbacks=[Calls(when, action)]), xgb_model=ranker)
    assert ranker.model_digest == whole.model_digest
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_waits_while_a_finished_fit_is_stored(monkeypatch, interruptible):
    whole, estimator = (Regressor(n_estimators=3, **QUICK) for _ in range(2))
    fit(whole)
    monkeypatch.setattr(Fit, "best_score", lambda _: press())
    with pytest.raises(KeyboardInterrupt):
        fit(estimator)
    assert estimator.model_digest == whole.model_digest


def test_ctrl_c_is_not_lost_in_a_prediction(interruptible):
    class Rows:
        def __array__(self, dtype=None, copy=None):
            press_where_it_is_caught()
            return X

    with pytest.raises(KeyboardInterrupt):
        fit(Regressor(n_estimators=1, **QUICK)).predict(Rows())


def test_a_programs_own_handler_is_left_alone(interruptible):
    heard = []
    signal.signal(signal.SIGINT, lambda *_: heard.append(True))
    fitted = fit(Regressor(n_estimators=3, callbacks=[Calls(0, press)], **QUICK))
    assert (heard, fitted.best_iteration) == ([True], 2)


@pytest.mark.parametrize("kind", KINDS)
def test_a_continued_estimator_remembers_the_rows_of_both_fits(kind):
    earlier = pickle.loads(pickle.dumps(fit(kind(n_estimators=2, **QUICK))))
    later = fit(clone(earlier), X[::-1] + 0.5, xgb_model=earlier)
    assert len(later.seen_rows_) == 2
    assert later.seen_rows_[1] is earlier.seen_rows_[0]


def test_the_set_that_a_callback_stopped_on_is_the_one_remembered():
    sets = [(X[:50], SIGNAL[:50]), (X[50:], SIGNAL[50:])]
    stopper = callback.EarlyStopping(rounds=2, data_name="validation_0")
    fitted = Regressor(n_estimators=3, callbacks=[stopper], **QUICK).fit(X, SIGNAL, eval_set=sets)
    assert [len(seen.marks) for seen in fitted.seen_rows_] == [600, 50]
