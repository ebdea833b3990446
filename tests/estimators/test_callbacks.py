import pickle
import signal
import threading

import numpy as np
import pytest
import xgboost.callback
from sklearn.base import clone

from rankline import Ranker, Regressor, UserError, callback, load
from stages.growth.policy import POLICIES
from stages.training import Training
from tests.estimators.peers import (
    GRADES,
    QID,
    SETS,
    SIGNAL,
    X,
    assert_close,
    assert_same_logs,
    both,
)

RATES = [0.9, 0.1, 0.0, 0.5, 0.5, 0.2]
either_library = pytest.mark.parametrize("module", [callback, xgboost.callback])


class After(callback.TrainingCallback):
    def __init__(self, action):
        self.after_iteration = action


@either_library
@pytest.mark.parametrize("rates", [RATES, RATES.__getitem__])
def test_a_schedule_gives_xgboosts_model(module, rates):
    ours, theirs = both()
    ours.set_params(callbacks=[module.LearningRateScheduler(rates)]).fit(X, SIGNAL)
    theirs.set_params(callbacks=[xgboost.callback.LearningRateScheduler(rates)]).fit(X, SIGNAL)
    assert_close(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize(
    "parameters",
    [*({"grow_policy": name} for name in POLICIES), {"objective": "reg:absoluteerror"}],
)
def test_a_scheduled_rate_is_the_setting_on_either_device(backend, monkeypatch, parameters):
    plain = Regressor(n_estimators=1, max_depth=2, device="cpu", **parameters)
    expected = None
    for rate in 0.3, 0.7, 0.1:
        expected = clone(plain).set_params(learning_rate=rate).fit(X, SIGNAL, xgb_model=expected)
    monkeypatch.setattr(Regressor, "_backend", lambda _: backend)
    plain.set_params(n_estimators=3, callbacks=[callback.LearningRateScheduler([0.7, 0.1, 1])])
    scheduled = plain.fit(X, SIGNAL)
    assert_close(scheduled.predict(X), expected.predict(X))
    monkeypatch.undo()
    assert clone(plain).fit(X, SIGNAL).model_digest == scheduled.model_digest


def test_a_callback_that_only_looks_changes_nothing():
    seen = []

    def look(model, epoch, log):
        seen.append((model.num_boosted_rounds(), model.predict(X), len(log["validation_0"]["map"])))

    plain = Ranker(n_estimators=40, subsample=0.7, early_stopping_rounds=2, eval_metric="map")
    arguments = {"qid": QID, "eval_set": [(X, GRADES > 1)], "eval_qid": [QID % 7]}
    watched = clone(plain).set_params(callbacks=[After(look)]).fit(X, GRADES, **arguments)
    assert watched.model_digest == plain.fit(X, GRADES, **arguments).model_digest
    assert (watched.evals_result(), watched.best_score) == (plain.evals_result(), plain.best_score)
    assert 2 < len(seen) < 40
    assert seen[0][::2] == (1, 1)
    np.testing.assert_array_equal(seen[0][1], plain.predict(X, iteration_range=(0, 1)))


def test_a_plain_fit_does_not_wait_for_each_round(monkeypatch, capsys):
    monkeypatch.delattr(Training, "step")
    fitted = both(n_estimators=5)[0].fit(*SETS[0], eval_set=SETS, verbose=3, progress=True)
    said = capsys.readouterr()
    assert [line.split("\t")[0] for line in said.out.splitlines()] == ["[0]", "[3]", "[4]"]
    assert "5/5" in said.err
    assert f"rmse {fitted.evals_result()['validation_1']['rmse'][-1]:.5f}" in said.err


@either_library
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"min_delta": 0.02},
        {"metric_name": "rmse", "save_best": True},
        {"data_name": "validation_0", "maximize": True},
    ],
)
def test_early_stopping_stops_where_xgboosts_does(module, options):
    ours, theirs = both(n_estimators=60, learning_rate=0.6, eval_metric=["rmse", "mae"])
    for estimator, own in (ours, module), (theirs, xgboost.callback):
        estimator.set_params(callbacks=[own.EarlyStopping(rounds=3, **options)])
        estimator.fit(*SETS[0], eval_set=SETS, verbose=False)
    assert_same_logs(ours, theirs)
    assert ours.best_iteration == theirs.best_iteration < 50
    assert ours.get_booster().num_boosted_rounds() == theirs.get_booster().num_boosted_rounds()
    assert_close(ours.best_score, theirs.best_score)
    assert_close(ours.predict(X), theirs.predict(X))


def test_our_early_stopping_can_be_used_again():
    ours = both(n_estimators=60, callbacks=[callback.EarlyStopping(rounds=2)])[0]
    first = ours.fit(*SETS[0], eval_set=SETS).model_digest
    assert ours.fit(*SETS[0], eval_set=SETS).model_digest == first


def test_the_monitor_prints_xgboosts_lines():
    lines = [], []
    for estimator, module, own in zip(both(), (callback, xgboost.callback), lines, strict=True):
        estimator.set_params(callbacks=[module.EvaluationMonitor(period=4, logger=own.append)])
        estimator.fit(*SETS[0], eval_set=SETS, verbose=False)
    assert lines[0] == [line.strip() for line in lines[1]]


@pytest.mark.parametrize("as_pickle", [False, True])
def test_checkpoints_fall_where_xgboosts_do(tmp_path, as_pickle):
    ours, theirs = both()
    for estimator, module in (ours, callback), (theirs, xgboost.callback):
        saver = module.TrainingCheckPoint(tmp_path, module.__name__[:3], as_pickle, interval=2)
        estimator.set_params(callbacks=[saver]).fit(X, SIGNAL)
    stems = sorted(path.stem for path in tmp_path.iterdir())
    assert stems == ["ran_2", "ran_4", "xgb_2", "xgb_4"]
    (path,) = tmp_path.glob("ran_4.*")
    saved = pickle.loads(path.read_bytes()) if as_pickle else load(path)
    np.testing.assert_array_equal(saved.predict(X), ours.predict(X, iteration_range=(0, 5)))


def test_ctrl_c_stops_a_fit_and_keeps_its_finished_rounds(monkeypatch, interruptible):
    estimator = Regressor(n_estimators=10**6, max_depth=2, device="cpu", n_jobs=2)
    run = Training.run

    def run_until_interrupted(training):
        pauses = run(training)
        yield next(pauses)
        main = threading.main_thread().ident
        threading.Timer(0.05, signal.pthread_kill, [main, signal.SIGINT]).start()
        yield from pauses

    monkeypatch.setattr(Training, "run", run_until_interrupted)
    with pytest.raises(KeyboardInterrupt, match="keeps the"):
        estimator.fit(*SETS[0], eval_set=SETS[1:])
    monkeypatch.undo()
    whole = clone(estimator).set_params(n_estimators=estimator.best_iteration + 1)
    assert whole.fit(*SETS[0], eval_set=SETS[1:]).model_digest == estimator.model_digest
    assert whole.evals_result() == estimator.evals_result()


@pytest.mark.parametrize(
    ("callbacks", "complaint"),
    [
        ([print], "must be a list of"),
        ([callback.EarlyStopping(rounds=2, metric_name="rsme")], "Did you mean rmse"),
        ([callback.LearningRateScheduler([0.1])], "ends after 1 rounds"),
        ([callback.LearningRateScheduler([-1] * 9)], "^learning_rate must be 0 or more"),
        ([After(lambda model, *_: model.set_param({"max_depth": 3}))], "not max_depth"),
    ],
)
def test_a_callbacks_mistake_is_named(callbacks, complaint):
    with pytest.raises(UserError, match=complaint):
        both(callbacks=callbacks)[0].fit(*SETS[0], eval_set=SETS)
