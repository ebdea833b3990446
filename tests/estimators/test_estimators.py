from dataclasses import fields
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from rankline.estimators import Classifier, Ranker, Regressor, load
from rankline.estimators.parameters import SECTIONS
from stages.core.errors import UserError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4)).astype("f4")
SIGNAL = X[:, 0] - X[:, 1] + RNG.normal(size=300)
GRADES = np.digitize(SIGNAL, [0, 1.5])
QID = RNG.integers(20, size=300)


@parametrize_with_checks(
    [Regressor(n_estimators=8, device="cpu"), Classifier(n_estimators=8, device="cpu")],
)
def test_scikit_learns_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or one check skips
    check(estimator)


@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_a_weight_is_a_repeat(kind):
    weights, rows = np.arange(300) % 4, X.round(1)
    estimator = kind(n_estimators=5, max_depth=2, precision="wide")
    weighted = clone(estimator).fit(rows, GRADES, sample_weight=weights)
    repeated = estimator.fit(rows.repeat(weights, axis=0), GRADES.repeat(weights))
    margins = [each.predict(rows, output_margin=True) for each in (weighted, repeated)]
    np.testing.assert_allclose(*margins, atol=1e-5)


def test_every_setting_of_training_is_a_parameter():
    parameters = {name for kind in (Ranker, Regressor, Classifier) for name in kind().get_params()}
    settings = {field.name for kind in SECTIONS.values() for field in fields(kind)}
    assert settings - parameters == {
        *("name", "arguments", "metrics", "min_split_loss"),
        *("enabled", "min_categories", "smoothing", "within_queries", "folds", "segments", "units"),
        *("constraint_base", "constrain_refits", "features"),
    }
    assert parameters - settings == {
        *("objective", "eval_metric", "gamma", "n_estimators", "early_stopping_rounds"),
        *("random_state", "device", "n_jobs", "tree_method", "missing", "absent"),
        *("enable_categorical", "feature_types", "importance_type", "objective_arguments"),
        *("callbacks", "booster", "num_parallel_tree", "multi_strategy", "verbosity"),
        *("validate_parameters", "target_statistics", "target_min_categories", "target_smoothing"),
        *("target_within_queries", "target_folds"),
        *("relative", "relative_forms", "relative_features", "relative_max_features"),
    }


def test_stops_on_the_last_metric_of_the_last_set():
    ranker = Ranker(eval_metric=["ndcg@1", "ndcg@5"], early_stopping_rounds=3)
    halves = [(X[part], GRADES[part]) for part in (QID < 10, QID >= 10)]
    ids = [QID[QID < 10], QID[QID >= 10]]
    ranker.fit(*halves[0], qid=ids[0], eval_set=[*halves, halves[1]], eval_qid=[*ids, ids[1]])
    own, replayed, watched = ranker.evals_result().values()
    assert replayed == watched != own
    assert ranker.best_iteration == np.argmax(watched["ndcg@5"]) == len(watched["ndcg@5"]) - 4
    assert ranker.score(*halves[1], qid=ids[1]) == max(watched["ndcg@5"])


def test_queries_by_id_by_size_and_in_a_frame_give_one_model():
    import polars as pl

    _, firsts, query = np.unique(QID, return_index=True, return_inverse=True)
    order = np.argsort(firsts[query], kind="stable")
    sizes = np.bincount(query)[firsts.argsort()]
    frame = pl.DataFrame(X).with_columns(qid=QID)
    by_id = Ranker(n_estimators=4).fit(X, GRADES, qid=[f"q{query}" for query in QID])
    by_size = Ranker(n_estimators=4).fit(X[order], GRADES[order], group=sizes)
    in_frame = Ranker(n_estimators=4).fit(frame, GRADES)
    assert by_id.model_digest == by_size.model_digest == in_frame.model_digest
    assert by_id.model_digest != Ranker(n_estimators=4).fit(X, GRADES).model_digest
    np.testing.assert_array_equal(in_frame.predict(frame[:, ::-1]), by_id.predict(X))


def test_a_search_over_a_ranker():
    import pandas as pd

    frame = pd.DataFrame(X, columns=list("abcd")).assign(qid=QID)
    grid = {"learning_rate": np.array([0, 0.3], "f4"), "max_depth": np.array([2])}
    search = GridSearchCV(Ranker(n_estimators=5), grid, cv=GroupKFold(2), error_score="raise")
    assert search.fit(frame, GRADES, groups=QID).best_params_["learning_rate"] > 0


@pytest.mark.parametrize(
    "facts",
    [{}, {"sample_weight": 1.0 + QID}, {"base_margin": X[:, 2]}],
    ids=lambda facts: str([*facts]),
)
def test_a_search_over_a_pipeline_scores_each_fold_by_its_routed_queries(facts):
    ranker, scaled = Ranker(n_estimators=3, device="cpu", ties="average"), StandardScaler()
    with config_context(enable_metadata_routing=True):
        ranker.set_fit_request(**dict.fromkeys(facts, True))
        steps = make_pipeline(scaled.set_fit_request(sample_weight=False), ranker)
        search = GridSearchCV(steps, {"ranker__max_depth": [2]}, cv=GroupKFold(2))
        search.fit(X, GRADES, qid=QID, groups=QID, **facts)
    train, test = next(GroupKFold(2).split(X, groups=QID))
    ranker.set_params(max_depth=2).fit(
        scaled.fit_transform(X[train]),
        GRADES[train],
        qid=QID[train],
        **{name: values[train] for name, values in facts.items()},
    )
    margins = facts["base_margin"][test] if "base_margin" in facts else None
    scores = ranker.predict(scaled.transform(X[test]), base_margin=margins)
    queries = {query: QID[test] == query for query in np.unique(QID[test])}
    each = [ndcg_score([2 ** GRADES[test][at] - 1], [scores[at]]) for at in queries.values()]
    weights = 1.0 + np.array([*queries]) if "sample_weight" in facts else None
    expected = np.average(each, weights=weights)
    assert search.cv_results_["split0_test_score"][0] == pytest.approx(expected)


def test_frames_bring_categories_and_names_for_constraints(tmp_path):
    import polars as pl

    frame = pl.DataFrame({"a": X[:, 0], "kind": np.array(["x", "y", "z"])[GRADES], "b": X[:, 1]})
    named = Regressor(n_estimators=4, monotone_constraints={"b": 1}).fit(frame, SIGNAL)
    coded = Regressor(n_estimators=4, monotone_constraints="(0,0,1)", feature_types="qcq")
    assert coded.fit(np.c_[X[:, 0], GRADES, X[:, 1]], SIGNAL).model_digest == named.model_digest
    assert named.feature_importances_.argmax() == 1
    named.save_model(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.predict(frame[:, ::-1]), named.predict(frame))
    np.testing.assert_allclose(loaded.contributions(frame).sum(1), named.predict(frame), atol=1e-5)
    with pytest.raises(UserError, match="lacks the training data's column 'b'"):
        loaded.predict(frame.drop("b"))
    with pytest.warns(UserWarning, match="'new' is not in the training data"):
        loaded.predict(frame.with_columns(kind=pl.lit("new")))


@pytest.mark.parametrize("classes", [("no", "yes"), (-1, 5, 10), (0, 1), ("01", "1", "2")])
def test_a_classifier_keeps_its_classes_in_its_file(tmp_path, classes):
    labels = np.array(classes)[GRADES % len(classes)]
    fitted = Classifier(n_estimators=3).fit(X, labels, eval_set=[(X[:9], labels[:9])])
    fitted.save_model(tmp_path / "model.json")
    loaded = Classifier().load_model(tmp_path / "model.json")
    assert loaded.classes_.tolist() == list(classes)
    np.testing.assert_array_equal(loaded.predict(X), fitted.predict(X))
    with pytest.raises(UserError, match="must be one of rank:ndcg"):
        Ranker().load_model(tmp_path / "model.json")


@pytest.mark.parametrize("kind", [Ranker, Regressor, Classifier])
@pytest.mark.parametrize("form", [np.array, list], ids=["array", "list"])
def test_objects_are_read_as_the_numbers_and_nulls_that_they_are(kind, form):
    def fitted(rows, labels):
        queries = {"qid": QID} if kind is Ranker else {}
        watched = {"eval_set": [(rows, labels)], **({"eval_qid": [QID]} if queries else {})}
        own = kind(n_estimators=2, device="cpu").fit(rows, labels, **queries, **watched)
        return own.model_digest, own.evals_result(), own.score(rows, labels, **queries)

    numbers = np.where(X > 1, np.nan, X.astype(float).round(2))
    objects = [[pd.NA if np.isnan(x) else Decimal(str(x)) for x in row] for row in numbers]
    grades = [*map(Decimal, GRADES.tolist())]
    assert fitted(form(objects), form(grades)) == fitted(numbers, GRADES)


def test_a_missing_value_can_be_a_number():
    gaps = RNG.random(X.shape) < 0.2
    marked = np.where(gaps, -999, X)
    by_number = Regressor(n_estimators=3, missing=-999).fit(marked, SIGNAL)
    by_nan = Regressor(n_estimators=3).fit(np.where(gaps, np.nan, X), SIGNAL)
    assert by_number.model_digest == by_nan.model_digest
    np.testing.assert_array_equal(
        by_number.predict(marked), by_nan.predict(np.ma.array(X, mask=gaps))
    )
    assert (marked[gaps] == -999).all()


@pytest.mark.parametrize(
    ("estimator", "arguments", "complaint"),
    [
        (Regressor(max_depth=2.5), {}, "max_depth must be a whole number"),
        (Regressor(sampling_method="gradient_based"), {}, "Set subsample below 1"),
        (Regressor(feature_weights=[1, 2, 3, 4], subsample=0.5), {}, "Set colsample_bytree"),
        (Regressor(), {"feature_weights": [1, 2, 3, 4]}, "^feature_weights has no effect"),
        (Regressor(target_smoothing=3), {}, "Set target_statistics=True"),
        (Regressor(n_estimators=0), {}, "n_estimators"),
        (Regressor(tree_method="exact"), {}, "tree_method must be hist"),
        (Regressor(objective="rank:ndcg"), {}, "must be one of reg:squarederror"),
        (Regressor(monotone_constraints={"f9": 1}), {}, "there is no feature f9"),
        (Regressor(early_stopping_rounds=2), {}, "eval_set"),
        (Regressor(), {"eval_set": (X, GRADES)}, r"list of \(X, y\) pairs"),
        (Classifier(), {"eval_set": [(X, GRADES + 1)]}, "the class 3 is not in y"),
        (Ranker(), {"qid": QID, "eval_set": [(X, GRADES)]}, "eval_qid"),
        (Ranker(), {"qid": QID, "eval_set": [(X, GRADES)], "eval_qid": QID}, "one item for each"),
    ],
)
def test_mistakes_are_named(estimator, arguments, complaint):
    with pytest.raises(UserError, match=complaint):
        estimator.fit(X, GRADES, **arguments)


def test_a_search_may_try_a_sampling_method_on_all_the_rows():
    tried = Regressor(n_estimators=1, sampling_method="gradient_based", subsample=1)
    with pytest.warns(UserWarning, match="has no effect while every row is kept"):
        tried.fit(X, SIGNAL)
    assert tried.model_digest == Regressor(n_estimators=1).fit(X, SIGNAL).model_digest


@pytest.mark.gpu
@pytest.mark.parametrize("kind", [Ranker, Regressor, Classifier])
def test_arrays_on_the_gpu_give_the_cpus_model(cuda, kind):
    rows, labels = cuda.to_device(X), cuda.to_device(GRADES)
    on_gpu = kind(n_estimators=5, device="cuda").fit(rows, labels, eval_set=[(rows, labels)] * 2)
    on_cpu = kind(n_estimators=5, device="cpu").fit(X, GRADES, eval_set=[(X, GRADES)] * 2)
    assert on_gpu.model_digest == on_cpu.model_digest
    assert on_gpu.evals_result() == on_cpu.evals_result()
    np.testing.assert_array_equal(on_gpu.predict(rows), on_cpu.predict(X))
    np.testing.assert_array_equal(on_gpu.contributions(rows), on_cpu.contributions(X))


@pytest.mark.parametrize("shops", [[30, 10, 20], [3.0, 1.0, 2.5], [False, True, False]])
def test_a_pandas_category_of_numbers_stays_a_category(shops):
    import pandas

    frame = pandas.DataFrame({"x": X[:, 0], "shop": pandas.Categorical(np.take(shops, QID % 3))})
    labels = QID % 3 == 1
    stump = Regressor(n_estimators=1, max_depth=1, learning_rate=1, reg_lambda=0, device="cpu")
    assert list(stump.fit(frame, labels).model_.schema.categories) == [1]
    np.testing.assert_allclose(stump.predict(frame), labels, atol=1e-5)


def test_an_array_is_refused_where_categories_are_other_numbers():
    import pandas

    frame = pandas.DataFrame({"x": X[:, 0], "shop": pandas.Categorical(QID % 3 + 1)})
    regressor, rows = Regressor(n_estimators=2, device="cpu"), frame.to_numpy(np.float32)
    with pytest.raises(UserError, match="1 could be a category of 'shop' or a category's code"):
        regressor.fit(frame, SIGNAL).predict(rows)
    with pytest.raises(UserError, match="Give a data frame"):
        regressor.fit(frame, SIGNAL, eval_set=[(rows, SIGNAL)])
    frame["shop"] = pandas.Categorical(QID % 3)
    regressor.fit(frame, QID % 3)
    assert regressor.predict(frame.to_numpy("f4")).tolist() == regressor.predict(frame).tolist()


def test_a_ranker_scores_rows_without_queries_only_if_they_could_be_one():
    ranker = Ranker(n_estimators=2, device="cpu").fit(X, GRADES, qid=QID)
    one = X[QID == 0], GRADES[QID == 0]
    with pytest.warns(UserWarning, match="ranks all the rows as one list"):
        assert ranker.score(*one) == ranker.score(*one, group=[len(one[0])])
    with pytest.raises(UserError, match="300 rows are more than any query"):
        ranker.score(X, GRADES)


def test_a_saved_model_keeps_its_missing_value(tmp_path):
    marked = np.where(np.arange(300)[:, None] % 5 == 0, -1, X)
    fitted = Regressor(n_estimators=5, missing=-1).fit(marked, SIGNAL + 9 * (marked[:, 0] == -1))
    fitted.save_model(tmp_path / "model.json")
    expected = fitted.predict(np.where(marked == -1, np.nan, marked))
    for loaded in load(tmp_path / "model.json"), Regressor().load_model(tmp_path / "model.json"):
        np.testing.assert_array_equal(loaded.predict(marked), expected)


def test_a_model_without_names_takes_a_frame_in_order_and_says_so():
    import polars as pl

    fitted = Ranker(n_estimators=2).fit(X, GRADES, qid=QID)
    frame = pl.DataFrame(X, schema=list("abcd")).insert_column(0, pl.Series("qid", QID))
    with pytest.warns(UserWarning, match="taken in order"):
        np.testing.assert_array_equal(fitted.predict(frame), fitted.predict(X))


def test_an_unknown_feature_type_is_refused():
    with pytest.raises(UserError, match='"c" or "q"'):
        Regressor(feature_types=["cat", "q", "q", "q"]).fit(X, SIGNAL)


@pytest.mark.parametrize("columns", [[1, 0], ["b", 0]])
def test_a_frame_taken_in_order_warns_whatever_its_column_index(columns):
    fitted = Regressor(n_estimators=1).fit(X[:, :2], SIGNAL)
    with pytest.warns(UserWarning, match="taken in order"):
        fitted.predict(pd.DataFrame(X[:, :2], columns=columns))


def test_a_marker_set_after_the_fit_warns_once():
    fitted = Regressor(n_estimators=1).fit(X, SIGNAL).set_params(missing=-999)
    with pytest.warns(UserWarning, match="missing=-999 has no effect") as caught:
        fitted.predict(X), fitted.apply(X)
    assert len(caught) == 1


def test_a_list_of_labelled_rows_is_read_by_name(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd"))
    fitted = Regressor(n_estimators=3, device="cpu").fit(frame, SIGNAL)
    fitted.save_model(tmp_path / "model.json")
    rows = [row[::-1] for _, row in frame[:20].iterrows()]
    for model in fitted, load(tmp_path / "model.json", "cpu"):
        np.testing.assert_array_equal(model.predict(rows), fitted.predict(frame[:20]))
