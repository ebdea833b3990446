"""A model with relative features, as Python code scores and explains it."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas
import polars as pl
import pytest
import sklearn
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from rankline import Classifier, LoadedModel, Ranker, Regressor, UserError, compare, plot_tree
from rankline.callback import TrainingCallback
from stages.core.types import Schema, Task, Tree
from stages.ingest import from_arrays
from stages.model import save_model
from stages.model.aligning import align
from stages.model.loaded import model as loaded_module
from stages.model.predict import predict
from stages.model.relative import sources_of
from stages.model.trees import split_forest
from stages.relative import batches
from tests.reference import shapley
from tests.relative.shop import FEATURES, columns_by_hand, scores_by_hand, searches

TRAIN, TEST = searches(80, 1), searches()
X, Y, QID = TEST.select(FEATURES).to_numpy(), TEST["label"].to_numpy(), TEST["search"].to_numpy()
FRAME = TEST.select(*FEATURES, qid="search")
SETTINGS = {"n_estimators": 5, "max_depth": 4, "min_child_weight": 0, "device": "cpu"}
RELATIVE = SETTINGS | {"relative": True, "relative_forms": ["z", "minmax", "rank"]}


def fitted(settings=RELATIVE, X=None, **arguments):
    X = TRAIN.select(FEATURES) if X is None else X
    return Ranker(**settings).fit(X, TRAIN["label"], qid=TRAIN["search"], **arguments)


@pytest.fixture(scope="module")
def ranker():
    return fitted()


@pytest.fixture(scope="module")
def expected(ranker):
    assert {each.form for each in ranker.model_.relative} == {"z", "minmax", "rank"}
    return scores_by_hand(ranker.model_, TEST)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(loaded_module, "_MOST_CELLS", 0)
    monkeypatch.setattr(batches, "_FEWEST_CELLS", 600)


def test_scores_come_in_input_order(ranker, expected, backend):
    model = LoadedModel(ranker.model_, backend)
    assert model.needs_queries
    assert model.predict(X, qid=QID).tolist() == expected
    assert model.predict(sparse.csr_matrix(X), qid=QID).tolist() == expected
    margins = np.arange(len(X), dtype="f4")
    moved = model.predict(X, qid=QID, base_margin=margins) + model.model.task.intercept
    np.testing.assert_allclose(moved - margins, expected, atol=1e-4)


def test_many_rows_go_a_batch_at_a_time(ranker, expected, request):
    whole = ranker.contributions(FRAME)
    request.getfixturevalue("small_batches")
    assert ranker.predict(FRAME).tolist() == expected
    assert ranker.contributions(FRAME).tobytes() == whole.tobytes()


def test_ids_are_of_any_kind_or_a_frame_s_own(ranker, expected):
    numbers = np.unique(QID, return_inverse=True)[1]
    days, categories = numbers.astype("M8[D]"), pandas.Series(QID, dtype="category")
    for qid in [*QID], numbers, numbers / 2, numbers[:, None], days, categories, TEST["search"]:
        assert ranker.predict(X, qid=qid).tolist() == expected
    for frame in FRAME, FRAME.to_arrow(), FRAME.to_pandas().rename(columns={"qid": "Query ID"}):
        assert ranker.predict(frame).tolist() == expected
    assert ranker.predict(FRAME.lazy()).tolist() == expected
    assert ranker.predict(FRAME.with_columns(qid=0), qid=QID).tolist() == expected
    order = QID.argsort(kind="stable")
    by_size = ranker.predict(X[order], group=np.bincount(numbers))
    assert by_size.tolist() == np.array(expected)[order].tolist()
    assert pickle.loads(pickle.dumps(ranker)).predict(FRAME).tolist() == expected
    assert pickle.loads(pickle.dumps(ranker.get_booster())).predict(FRAME).tolist() == expected


def test_the_column_that_training_had_comes_before_the_usual_names(ranker, expected, cpu):
    schema = replace(ranker.model_.schema, roles={"query": "search"})
    model = LoadedModel(replace(ranker.model_, schema=schema), cpu)
    for frame in TEST.with_columns(qid=0), TEST.rename({"search": "Search"}), FRAME:
        assert model.predict(frame).tolist() == expected
    with pytest.raises(UserError, match="the column 'search'"):
        model.predict(X)


def test_a_model_of_an_array_takes_a_frame_with_ids(expected):
    ranker = fitted(X=TRAIN.select(FEATURES).to_numpy())
    assert ranker.predict(pandas.DataFrame(X).assign(qid=QID)).tolist() == expected


def test_threads_score_a_list_each(ranker, expected):
    def agrees(name):
        rows, model = name == QID, ranker.get_booster()
        ways = {"group": [int(rows.sum())]}, {"qid": QID[rows]}, {"qid": [7] * rows.sum()}
        own = np.array(expected)[rows].tolist()
        return all(model.predict(X[rows], **way).tolist() == own for way in ways)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(agrees, [*set(QID)] * 3))


@pytest.mark.parametrize("method", ["predict", "apply", "contributions", "score"])
def test_rows_without_queries_are_refused(ranker, method):
    for rows in X, X[:1], TEST.select(FEATURES):
        with pytest.raises(UserError, match=r"Give qid=.*'qid'.*group=\[len\(X\)\]"):
            getattr(ranker, method)(rows, *[Y[: len(rows)]] * (method == "score"))


@pytest.mark.parametrize(
    ("given", "fault"),
    [
        ({"qid": [1, 1]}, "qid has shape"),
        ({"qid": "abc"}, "qid has shape"),
        ({"qid": 1}, "qid has shape"),
        ({"qid": [None] * 3}, "query id is missing"),
        ({"qid": [""] * 3}, "query id is missing"),
        ({"qid": np.full(3, np.nan)}, "query id is missing"),
        ({"qid": pandas.Series([1, None, 1], dtype="Int64")}, "query id is missing"),
        ({"qid": np.ma.array([1, 1, 1], mask=[0, 1, 0])}, "query id is missing"),
        ({"group": [2]}, "add up to the 3 rows"),
        ({"group": [3], "qid": [1] * 3}, "not both"),
    ],
)
def test_queries_that_do_not_fit_the_rows_are_refused(ranker, given, fault):
    with pytest.raises(UserError, match=fault):
        ranker.predict(X[:3], **given)


def test_a_model_of_single_rows_ignores_queries():
    plain = fitted(SETTINGS)
    assert not plain.needs_queries
    for method in plain.predict, plain.apply, plain.contributions:
        assert method(X, qid=[None], group=[1]).tobytes() == method(X).tobytes()


def test_a_fit_without_queries_is_refused(ranker, tmp_path):
    with pytest.raises(UserError, match="fit got no queries, which relative features need"):
        Ranker(**RELATIVE).fit(X, Y)
    with pytest.raises(UserError, match="xgb_model's relative features need"):
        Ranker(**SETTINGS).fit(X, Y, xgb_model=ranker)
    with pytest.raises(UserError, match="eval_set needs its queries"):
        fitted(eval_set=[(X, Y)])
    earlier = replace(ranker.model_, task=Task("reg:squarederror", np.zeros(1, "f4")))
    with pytest.raises(UserError, match="a Regressor is fitted without queries"):
        Regressor(**SETTINGS).fit(X, Y, xgb_model=earlier)


def test_a_classifier_that_the_command_trained_takes_queries(ranker, expected, tmp_path):
    task = Task("binary:logistic", ranker.model_.task.intercept)
    save_model(replace(ranker.model_, task=task), tmp_path / "model.json")
    classifier = Classifier(device="cpu").load_model(tmp_path / "model.json")
    assert classifier.predict(X, qid=QID).tolist() == [score > 0 for score in expected]
    chances = classifier.predict_proba(X, qid=QID)[:, 1]
    np.testing.assert_allclose(chances, 1 / (1 + np.exp(-np.array(expected))), rtol=1e-5)


def test_eval_sets_callbacks_and_score_agree(ranker):
    class Scoring(TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            seen.append(model.predict(X, qid=QID).tolist())

    seen = []
    watched = fitted(RELATIVE | {"callbacks": [Scoring()]}, eval_set=[(FRAME, Y)])
    for end, scores in enumerate(seen, 1):
        assert ranker.predict(FRAME, iteration_range=(0, end)).tolist() == scores
    (curve,) = watched.evals_result()["validation_0"].values()
    assert ranker.score(X, Y, qid=QID) == ranker.score(FRAME, Y) == curve[len(seen) - 1]


def test_a_pipeline_routes_the_ids_to_predict(expected):
    steps = make_pipeline(FunctionTransformer(), Ranker(**RELATIVE))
    with sklearn.config_context(enable_metadata_routing=True):
        steps.fit(TRAIN.select(FEATURES).to_numpy(), TRAIN["label"], qid=TRAIN["search"])
        assert steps.predict(X, qid=QID).tolist() == expected


def test_leaves_tables_and_plots_name_the_forms(ranker, expected):
    table, leaves = ranker.trees_to_dataframe(), ranker.apply(X, qid=QID)
    values = table.set_index(["Tree", "Node"])["Gain"]
    sums = sum(values[tree].to_numpy()[own] for tree, own in enumerate(leaves.T))
    np.testing.assert_allclose(sums + ranker.model_.task.intercept, expected, atol=1e-6)
    names = {each.name_in(ranker.model_.schema) for each in ranker.model_.relative}
    assert names <= {*table["Feature"]} <= {*names, *FEATURES, "Leaf"}
    from matplotlib.figure import Figure

    texts = plot_tree(ranker, ax=Figure().subplots()).texts
    assert names & {text.get_text().partition(" <")[0] for text in texts}


def test_a_feature_and_its_forms_are_one_player(ranker, expected, backend, monkeypatch):
    model, sources = ranker.model_, sources_of(ranker.model_)
    values = LoadedModel(model, backend).contributions(X, qid=QID)
    assert values.shape == (len(X), len(FEATURES) + 1)
    np.testing.assert_allclose(values.sum(axis=1), expected, atol=1e-5)
    # The reference knows a split by its source, and decides it by its own column.
    trees = [Tree(tree.nodes.copy(), tree.categories) for tree in split_forest(model.forest)]
    for nodes in (tree.nodes for tree in trees):
        nodes["category_start"] = nodes["feature"]
        nodes["feature"] = np.append(sources, -1)[nodes["feature"]]
    goes_right = shapley.goes_right
    monkeypatch.setattr(
        shapley,
        "goes_right",
        lambda tree, node, row: goes_right(tree, node, [row[node["category_start"]]] * len(row)),
    )
    for row, own in zip(columns_by_hand(model, TEST)[:6], values, strict=False):
        (exact,) = shapley.contributions(trees, row, model.task.intercept)
        np.testing.assert_allclose(own, exact[[0, 1, 2, -1]], atol=1e-6)


def test_shap_s_plots_get_the_raw_features(ranker):
    explanation = ranker.shap_explanation(X, qid=QID)
    assert explanation.values.tolist() == ranker.contributions(FRAME)[:, :-1].tolist()
    np.testing.assert_array_equal(explanation.data, X)
    assert [*ranker.get_booster().importance()] == explanation.feature_names == FEATURES


def test_a_comparison_scores_and_explains_whole_queries(ranker, expected):
    table, best = FRAME.with_columns(doc=pl.int_range(pl.len())), Y + X[:, 2] / 10
    found = compare(ranker, best, table, Y, doc=table["doc"], device="cpu")
    given = compare(expected, best, y=Y, qid=QID, device="cpu")
    assert found.metrics["ndcg@10"] == given.metrics["ndcg@10"]
    values, checked = ranker.contributions(FRAME), 0
    for result in (result for query in found.top_losses for result in query.model_top):
        for reason in result.rival.reasons if result.rival else ():
            own = values[:, FEATURES.index(reason.feature)]
            assert np.float32(reason.lead) == own[int(result.rival.doc)] - own[int(result.doc)]
            checked += 1
    assert checked
    with pytest.raises(UserError, match="compare needs queries"):
        compare(ranker, best, X, Y, metrics="rmse", device="cpu")


def test_a_model_is_carried_to_other_columns_and_offsets(ranker, expected, cpu):
    schema = Schema(("age", "new", "stars", "price"), offsets={3: 16.0})
    moved = align(ranker.model_, schema, "init_model")
    cells = np.c_[X[:, 2], X[:, 2], X[:, 1], X[:, 0]].astype(float)
    assert LoadedModel(moved, cpu).predict(cells, qid=QID).tolist() == expected
    data = from_arrays(cells, backend=cpu, qid=QID, schema=schema)
    assert sorted(predict(moved, data, cpu).margins[0].tolist()) == sorted(expected)
    with pytest.raises(UserError, match="splits on 'price', which the data lacks"):
        align(ranker.model_, Schema(("age", "stars")), "init_model")
    with pytest.raises(UserError, match="reads 'price' as numbers"):
        align(ranker.model_, Schema(tuple(FEATURES), {0: ("a", "b")}), "init_model")


def test_a_fit_goes_on_from_a_model_with_relative_features(ranker):
    five = fitted(xgb_model=ranker)
    assert five.model_digest == fitted(RELATIVE | {"n_estimators": 10}).model_digest
    turned = fitted(SETTINGS, TRAIN.select(FEATURES[::-1]), xgb_model=ranker)
    start = turned.predict(FRAME, iteration_range=(0, 5))
    assert start.tolist() == ranker.predict(FRAME).tolist()
