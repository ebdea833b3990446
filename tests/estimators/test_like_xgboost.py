"""Arguments, methods and attributes that mean what XGBoost's do."""

import json
import pickle
import re
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost

import rankline
from rankline import Classifier, Ranker, Regressor, UserError, callback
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

FRAME = pd.DataFrame(X, columns=list("abcd"))
KINDS = [("Regressor", SIGNAL), ("Classifier", GRADES > 0), ("Classifier", GRADES)]


@pytest.mark.parametrize(("kind", "labels"), KINDS)
def test_rounds_leaves_and_intercept(kind, labels):
    ours, theirs = (each.fit(X, labels) for each in both(kind))
    assert_close(ours.intercept_, theirs.intercept_)
    for rounds in None, (0, 2), (2, 5), (0, 0):
        margins = (e.predict(X, output_margin=True, iteration_range=rounds) for e in (ours, theirs))
        assert_close(*margins)
    for rounds in None, (0, 2):
        np.testing.assert_array_equal(ours.apply(X, rounds), theirs.apply(X, rounds))
    shares = ours.contributions(X, iteration_range=(0, 2)).sum(-1)
    assert_close(shares, theirs.predict(X, output_margin=True, iteration_range=(0, 2)))
    assert ours.get_booster().get_score() == theirs.get_booster().get_score()


@pytest.mark.parametrize(
    ("kind", "labels", "parameters"),
    [
        ("Regressor", SIGNAL, {"max_delta_step": 0.1}),
        ("Regressor", GRADES / 2, {"objective": "reg:logistic"}),
        ("Regressor", SIGNAL, {"objective": "reg:pseudohubererror", "huber_slope": 3}),
        ("Regressor", GRADES, {"objective": "count:poisson"}),
        ("Regressor", GRADES, {"objective": "count:poisson", "max_delta_step": 0.2}),
        ("Regressor", GRADES, {"objective": "reg:tweedie", "tweedie_variance_power": 1.2}),
        ("Classifier", GRADES, {"objective": "multi:softmax"}),
    ],
)
def test_each_objective_and_its_options(kind, labels, parameters):
    ours, theirs = (each.fit(X, labels) for each in both(kind, **parameters))
    assert_close(ours.intercept_, theirs.intercept_)
    assert_close(ours.predict(X), theirs.predict(X))
    if kind == "Classifier":
        assert_close(ours.predict_proba(X), theirs.predict_proba(X))


def test_best_score_and_the_rounds_after_it():
    ours, theirs = both(n_estimators=60, early_stopping_rounds=3, eval_metric=["mae", "rmse"])
    for each in ours, theirs:
        each.fit(*SETS[0], eval_set=SETS, verbose=False)
    assert_same_logs(ours, theirs)
    assert_close(ours.best_score, theirs.best_score)
    assert ours.apply(X).shape == theirs.apply(X).shape
    whole = 0, ours.best_iteration + 4
    assert_close(ours.predict(X, iteration_range=whole), theirs.predict(X, iteration_range=whole))
    with pytest.raises(AttributeError, match="early stopping"):
        _ = ours.set_params(early_stopping_rounds=None, n_estimators=1).fit(X, SIGNAL).best_score


def test_the_trees_as_a_data_frame_and_an_export(tmp_path):
    frame = FRAME.assign(d=pd.Categorical(np.array(list("uvwxyz"))[GRADES * 2 + QID % 2]))
    fitted = both()[0].fit(frame, SIGNAL)
    with pytest.warns(UserWarning, match="Give such a column as text"):
        fitted.export(tmp_path / "model.json", "xgboost")
    booster = xgboost.Booster(model_file=tmp_path / "model.json")
    assert_close(booster.inplace_predict(frame), fitted.predict(frame))
    ours, theirs = fitted.trees_to_dataframe(), booster.trees_to_dataframe()
    numbers = ["Tree", "Node", "Split", "Gain", "Cover"]
    assert [*ours] == [*theirs]
    assert_close(ours[numbers].astype(float), theirs[numbers].astype(float))
    texts = ["ID", "Feature", "Yes", "No", "Missing"]
    assert ours[texts].fillna("").values.tolist() == theirs[texts].fillna("").values.tolist()
    named = [["uvwxyz"[int(code)] for code in codes] for codes in theirs["Category"].dropna()]
    assert ours["Category"].dropna().tolist() == named != []


def test_export_takes_the_commands_options(tmp_path):
    ranker = Ranker(n_estimators=2).fit(np.nan_to_num(X), GRADES, qid=QID)
    with warnings.catch_warnings(action="ignore"):
        ranker.export(tmp_path / "solr.json", "solr", name="ours", missing_as_zero=True)
    assert json.loads((tmp_path / "solr.json").read_text())["name"] == "ours"
    with pytest.raises(UserError, match=r"^feature_names has 1 names"):
        ranker.export(tmp_path / "tree.json", feature_names=["a"])
    with pytest.raises(UserError, match=r"^format must be one of xgboost"):
        ranker.export(tmp_path / "tree.json", "pmml")


@pytest.mark.parametrize(("kind", "labels"), KINDS)
def test_continuing_from_our_model_or_xgboosts(tmp_path, kind, labels):
    ours, theirs = (each.fit(FRAME, labels) for each in both(kind))
    ours.save_model(tmp_path / "model.json")
    expected = both(kind)[1].fit(FRAME[:300], labels[:300], xgb_model=theirs)
    for start in ours, ours.get_booster(), tmp_path / "model.json", theirs, theirs.get_booster():
        continued = both(kind)[0].fit(FRAME.iloc[:300, ::-1], labels[:300], xgb_model=start)
        assert continued.best_iteration == 11
        assert_close(*(e.predict(FRAME, output_margin=True) for e in (continued, expected)))
    assert ours.fit(FRAME, labels, xgb_model=ours).best_iteration == 11


@pytest.mark.parametrize(
    "stopping", [{"early_stopping_rounds": 2}, {"callbacks": [callback.EarlyStopping(rounds=2)]}]
)
def test_continuing_never_ends_worse_than_it_began(stopping):
    start = both()[0].fit(*SETS[0], eval_set=SETS[1:])
    with pytest.warns(UserWarning, match="scores as xgb_model does"):
        misled = both(**stopping)[0].fit(X, -SIGNAL, eval_set=SETS[1:], xgb_model=start)
    assert misled.model_digest == start.model_digest
    assert misled.best_score == start.evals_result()["validation_0"]["rmse"][-1]
    helped = both(**stopping)[0].fit(X, SIGNAL, eval_set=SETS[1:], xgb_model=start)
    assert helped.best_iteration == 11
    assert helped.best_score == helped.evals_result()["validation_0"]["rmse"][-1]


def test_continuing_keeps_the_meaning_of_categories():
    frame = pd.DataFrame({"kind": np.array(["a", "b", "c"])[GRADES]})
    start = both()[0].fit(frame, SIGNAL)
    later = both()[0].fit(frame[GRADES > 0], SIGNAL[GRADES > 0], xgb_model=start)
    np.testing.assert_array_equal(
        later.predict(frame, iteration_range=(0, 6)), start.predict(frame)
    )


def test_feature_weights_in_fit():
    ours, theirs = both(colsample_bynode=0.25)
    ours.fit(X, SIGNAL, feature_weights=np.array([0, 0, 1, 0]))
    theirs.set_params(feature_weights=[0, 0, 1, 0]).fit(X, SIGNAL)
    assert_close(ours.predict(X), theirs.predict(X))
    assert ours.feature_weights is None


def test_target_statistics_give_the_commands_model(tmp_path):
    frame = FRAME.assign(shop=[f"s{n}" for n in (GRADES * 13 + QID % 20)])
    settings = {"objective.name": "reg:squarederror", "rounds": 4, "device": "cpu"}
    for key, rows in {"data.train": slice(400), "data.valid": slice(400, None)}.items():
        frame.assign(label=SIGNAL)[rows].to_parquet(settings.setdefault(key, tmp_path / key))
    settings |= {"target_statistics.enabled": True, "data.format": "parquet", "home": tmp_path}
    run, fitted = rankline.run(None, settings), Regressor(n_estimators=4, target_statistics=True)
    fitted.fit(frame[:400], SIGNAL[:400], eval_set=[(frame[400:], SIGNAL[400:])])
    assert fitted.model_digest == run.model_digest
    assert fitted.evals_result()["validation_0"] == run.history["valid"]
    assert fitted.score(frame, SIGNAL) > 0.6
    assert (
        fitted.set_params(target_statistics=False).fit(frame[:400], SIGNAL[:400]).model_digest
        != run.model_digest
    )


@pytest.mark.parametrize(("argument", "key"), [("row_weight", "weight"), ("propensity",) * 2])
def test_a_rankers_row_weights_give_the_commands_model(tmp_path, argument, key):
    clicks, weights = GRADES // 2, WEIGHTS / 2
    FRAME.assign(label=clicks, qid=QID, w=weights).to_parquet(tmp_path / "rows.parquet")
    settings = {"data.train": tmp_path / "rows.parquet", f"data.{key}": "w", "home": tmp_path}
    run = rankline.run(None, settings | {"rounds": 3, "device": "cpu"})
    ranker = Ranker(n_estimators=3, device="cpu")
    assert (
        ranker.fit(FRAME, clicks, qid=QID, **{argument: weights}).model_digest == run.model_digest
    )
    assert ranker.fit(FRAME, clicks, qid=QID).model_digest != run.model_digest


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("name", ["qid", "query", "query_id", "Query ID", "group"])
def test_a_ranker_finds_the_query_column(library, name):
    frame = library.DataFrame({name: QID, **{key: FRAME[key].to_numpy() for key in FRAME}})
    expected = Ranker(n_estimators=2).fit(FRAME, GRADES, qid=QID)
    with warnings.catch_warnings(action="error"):
        ranker = Ranker(n_estimators=2).fit(frame, GRADES, eval_set=[(frame, GRADES)])
        assert ranker.model_digest == expected.model_digest
        assert ranker.score(frame, GRADES) == expected.score(FRAME, GRADES, qid=QID)


def test_an_arrow_table_is_read_by_name():
    frame = pl.from_pandas(FRAME.assign(qid=QID))
    ranker = Ranker(n_estimators=2).fit(frame.to_arrow(), GRADES)
    assert ranker.model_digest == Ranker(n_estimators=2).fit(frame, GRADES).model_digest
    for model in ranker, ranker.get_booster():
        assert model.predict(frame[:, ::-1].to_arrow()).tolist() == model.predict(X).tolist()


def test_a_ranker_says_what_it_makes_of_doubtful_queries():
    ranker = Ranker(n_estimators=1)
    with pytest.warns(UserWarning, match="fit got no queries"):
        ranker.fit(FRAME, GRADES)
    with pytest.warns(UserWarning, match="'group' is used as a feature"):
        ranker.fit(FRAME.assign(group=GRADES), GRADES, qid=QID)
    assert "group" in ranker.feature_names_in_
    with pytest.raises(UserError, match="Each of 'group', 'query' could hold"):
        ranker.fit(FRAME.assign(group=GRADES, query=QID), GRADES)


def test_a_warning_is_not_repeated_on_each_predict():
    fitted = pickle.loads(pickle.dumps(both()[0].fit(X, SIGNAL)))
    with warnings.catch_warnings(record=True, action="always") as caught:
        for call in range(3):
            fitted.predict(FRAME.assign(a=2**25 + 1 + 4 * call))
    assert [each.filename for each in caught] == [__file__] * 2


@pytest.mark.parametrize("kind", ["Ranker", "Regressor", "Classifier"])
def test_xgboosts_parameters_can_be_passed_as_they_are(kind):
    theirs = both(kind, verbosity=0, booster="gbtree", tree_method="hist")[1]
    queries = {"qid": QID} if kind == "Ranker" else {}
    ours = getattr(rankline, kind)(**theirs.get_params()).fit(X, GRADES, **queries)
    assert ours.best_iteration == 5
    assert ours.feature_importances_.sum() == pytest.approx(1)


def test_each_of_xgboosts_methods_is_there_or_names_the_nearest():
    fitted = both()[0].fit(X, SIGNAL)
    for ours, theirs in (fitted, xgboost.XGBRegressor), (fitted.get_booster(), xgboost.Booster):
        for name in (name for name in dir(theirs) if not name.startswith("_")):
            if not hasattr(ours, name) and name not in ("best_score", "feature_names_in_"):
                with pytest.raises(AttributeError, match=rf"'{name}'\. \w"):
                    getattr(ours, name)


@pytest.mark.parametrize(
    ("attempt", "complaint"),
    [
        (lambda: Regressor(eta=0.1), "no parameter eta. Use learning_rate"),
        (lambda: Ranker().set_params(rate_drop=0.1), "no dart booster"),
        (lambda: Regressor(booster="dart").fit(X, SIGNAL), "booster must be gbtree"),
        (lambda: Regressor(num_parallel_tree=2).fit(X, SIGNAL), "num_parallel_tree must be 1"),
        (lambda: Regressor(objective="reg:gamma").fit(X, SIGNAL), "nearest is reg:tweedie"),
        (lambda: Regressor(eval_metric="mape").fit(X, SIGNAL), "^eval_metric: 'mape' is unknown"),
        (lambda: Regressor().fit(X, X), "one column"),
        (lambda: Regressor(device="cuda:1").fit(X, SIGNAL), "CUDA_VISIBLE_DEVICES"),
        (lambda: Classifier().fit(X, GRADES, early_stopping_rounds=2), "constructor"),
        (lambda: Regressor().predict(X, pred_leaf=True), r"Use apply\(X\)"),
        (lambda: both()[0].fit(X, SIGNAL).predict(X, iteration_range=(0, 7)), "end <= 6"),
    ],
)
def test_what_is_left_out_is_refused_by_name(attempt, complaint):
    with pytest.raises(UserError, match=complaint):
        attempt()


def test_xgboosts_other_public_names_point_to_ours():
    with pytest.raises(AttributeError, match="Use Ranker"):
        _ = rankline.XGBRanker


@pytest.mark.parametrize(
    ("parameters", "arguments", "complaint"),
    [
        ({"gamma": -1}, {}, "^gamma must be 0 or more"),
        ({"max_depth": "deep"}, {}, "^max_depth must be a whole number"),
        ({"max_bin": 1}, {}, "^max_bin must"),
        ({"subsample": 2}, {}, "^subsample must"),
        ({"n_jobs": -3}, {}, "^n_jobs must"),
        ({"lambdarank_bias_norm": 1}, {}, "set lambdarank_unbiased=True"),
        ({}, {"sample_weight": WEIGHTS}, r"as row weights \(row_weight\)"),
        ({}, {"y": GRADES * 40}, "ndcg_exp_gain=False"),
        (
            {},
            {
                "X": FRAME.assign(
                    **{"tree.max_depth": QID.astype(str) + FRAME.index.astype(str) + "x"}
                )
            },
            "column 'tree.max_depth' looks like an id.* Leave it out, or declare it categorical to",
        ),
    ],
)
def test_errors_speak_of_arguments(parameters, arguments, complaint):
    with pytest.raises(UserError, match=complaint) as caught:
        Ranker(**parameters).fit(**{"X": X, "y": GRADES, "qid": QID} | arguments)
    assert not re.findall(r"(?<!')\b(?:data|objective|tree|sampling|cuts)\.\w", str(caught.value))
