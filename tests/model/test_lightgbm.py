import json
import pickle
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest

import rankline
from stages.core.errors import UserError
from stages.model import read_model, save_model
from stages.model.export import ImportParams, import_model
from stages.model.loaded import LoadedModel

ROWS = 600
pytestmark = pytest.mark.filterwarnings("ignore:.*is not in the training data")


def numbers(seed, holes=0.0):
    """Rounded, so that unseen values fall exactly on thresholds."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(ROWS, 4)).round(2)
    X[rng.random(X.shape) < 0.15] = 0
    X[rng.random(X.shape) < holes] = np.nan
    return X


def target(X):
    X = np.nan_to_num(X, nan=2.0)
    return X[:, 0] * X[:, 1] + 2 * (X[:, 2] == 0) + X[:, 3]


def saved(path, X, y, rounds=10, categorical="auto", **settings):
    data = lightgbm.Dataset(X, y, group=[20] * (ROWS // 20), categorical_feature=categorical)
    quiet = {"verbose": -1, "num_threads": 1, "min_data_in_leaf": 3, "min_data_per_group": 3}
    booster = lightgbm.train(quiet | settings, data, rounds)
    booster.save_model(path / "model.txt")
    return booster


def assert_same_predictions(path, booster, X):
    ours = rankline.load(path / "model.txt", "cpu").predict(X)
    np.testing.assert_allclose(ours, booster.predict(X, num_threads=1), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("holes", "settings"),
    [(0, {}), (0.2, {}), (0.2, {"use_missing": False}), (0.2, {"zero_as_missing": True})],
)
def test_missing_values_and_thresholds_go_where_lightgbm_sends_them(
    holes, settings, dtype, tmp_path
):
    X = numbers(0, holes).astype(dtype)
    booster = saved(tmp_path, X, target(X), 30, **settings)
    assert_same_predictions(tmp_path, booster, numbers(1, 0.2).astype(dtype))


@pytest.mark.parametrize(
    ("classes", "settings"),
    [
        (3, {"objective": "lambdarank"}),
        (3, {"objective": "rank_xendcg"}),
        (2, {"objective": "binary", "sigmoid": 0.7}),
        (2, {"objective": "cross_entropy"}),
        (3, {"objective": "multiclass", "num_class": 3}),
        (3, {"objective": "quantile", "alpha": 0.8}),
        (3, {"objective": "poisson"}),
        (3, {"objective": "tweedie"}),
        (3, {"objective": "l1", "boosting": "dart"}),
        (2, {"objective": "binary", "boosting": "rf", "bagging_fraction": 0.6, "bagging_freq": 1}),
        (3, {"min_gain_to_split": 1e9}),
    ],
)
def test_each_objective_predicts_as_lightgbm_does(classes, settings, tmp_path):
    X = numbers(0)
    booster = saved(tmp_path, X, np.digitize(target(X), [0, 1][: classes - 1]), **settings)
    assert_same_predictions(tmp_path, booster, numbers(1))


def shops(seed, names):
    rng = np.random.default_rng(seed)
    places = rng.integers(len(names), size=ROWS)
    frame = pd.DataFrame({"price range": numbers(seed)[:, 0], "shop": np.array(names)[places]})
    return frame, places % 3 + frame["price range"]


@pytest.mark.parametrize("names", [[f"shop é{n}" for n in range(40)], [*range(5, 400, 10)]])
def test_pandas_categories_are_matched_by_name(names, tmp_path):
    X, y = shops(0, names[:-4])
    booster = saved(tmp_path, X.astype({"shop": "category"}), y)
    later = shops(1, names[::-1])[0].astype({"shop": "category"})
    later.loc[:20, "shop"] = np.nan
    assert_same_predictions(tmp_path, booster, later)


@pytest.mark.parametrize("step", [1, 5000])
def test_whole_numbers_are_categories_where_lightgbm_was_told_so(step, tmp_path):
    X, y = shops(0, [*range(0, 36 * step, step)])
    booster = saved(tmp_path, X, y, categorical=["shop"])
    assert_same_predictions(tmp_path, booster, shops(1, [-1, *range(0, 40 * step, step)])[0])


def test_an_imported_model_scores_a_file_and_explains_as_lightgbm_does(tmp_path):
    X = pd.DataFrame(numbers(0, 0.1), columns=[*"abcd"])
    booster = saved(tmp_path, X, target(X.to_numpy()))
    X[[*"dcba"]].to_csv(tmp_path / "rows.csv", index=False)
    usual = {"home": tmp_path, "device": "cpu"}
    run = rankline.run(None, usual | {"pipeline": "import", "model": tmp_path / "model.txt"})
    files = {"data.test": tmp_path / "rows.csv", "output": tmp_path / "scores.csv"}
    rankline.run(None, usual | {"pipeline": "predict", "model": run} | files)
    scores = pd.read_csv(files["output"])["score"]
    np.testing.assert_allclose(scores, booster.predict(X), atol=1e-5)
    shares = rankline.load(run, "cpu").contributions(X)
    np.testing.assert_allclose(shares, booster.predict(X, pred_contrib=True), atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"linear_tree": True}, "leaves are linear"),
        ({"objective": "cross_entropy_lambda"}, "its objective is cross_entropy_lambda"),
        ({"reg_sqrt": True}, "its objective is regression sqrt"),
    ],
)
def test_a_model_without_an_equal_is_refused(settings, reason, tmp_path):
    saved(tmp_path, numbers(0), target(numbers(0)) > 0, **settings)
    with pytest.raises(UserError, match=reason):
        rankline.load(tmp_path / "model.txt", "cpu")


def with_categories(path, X, cpu):
    """The model, imported with the file that its refusal asks for."""
    given = {name: X[name].cat.categories.tolist() for name in X.select_dtypes("category")}
    (path / "categories.json").write_text(json.dumps(given))
    params = ImportParams(path / "model.txt", categories=path / "categories.json")
    return LoadedModel(import_model(params), cpu)


def mixed_columns(rng):
    """Columns of every kind, in any order, and those that LightGBM is to split by sets."""
    columns, by_sets, y = {}, [], rng.normal(size=ROWS)
    for place, kind in enumerate(rng.choice(["number", "count", "words", "ids"], 4)):
        name, size = f"column {place}", rng.integers(3, 7)
        codes = rng.integers(size, size=ROWS)
        y += rng.normal(size=size)[codes]
        if kind in ("number", "count"):
            columns[name] = codes + (rng.random(ROWS) if kind == "number" else 0)
        else:
            names = [*"qwertyu"][:size] if kind == "words" else rng.permutation(9)[:size] + 1
            columns[name] = pd.Categorical.from_codes(codes, names, ordered=rng.random() < 0.3)
        by_sets += [name] * bool(kind != "number" and rng.random() < 0.6)
    return pd.DataFrame(columns), y, by_sets


def test_any_mix_of_category_kinds_scores_right_or_is_refused_with_a_remedy(tmp_path, cpu):
    rng, refusals = np.random.default_rng(0), []
    for _ in range(40):
        X, y, by_sets = mixed_columns(rng)
        booster = saved(tmp_path, X, y, 3, by_sets)
        expected = booster.predict(X, num_threads=1)
        told = with_categories(tmp_path, X, cpu)
        np.testing.assert_allclose(told.predict(X), expected, atol=1e-5)
        try:
            assert_same_predictions(tmp_path, booster, X)
        except UserError as error:
            refusals.append(str(error))
    assert 0 < len(refusals) < 30
    # Where words fit two columns equally well, a wrong choice shows once they are read.
    late = [refusal for refusal in refusals if "import.categories=FILE" not in refusal]
    assert len(late) <= 2
    assert all("is not a number" in refusal for refusal in late)


def test_an_ordered_category_is_found_where_only_one_column_could_be_it(tmp_path):
    X, y = shops(0, [*"fedcba"])
    X["shop"] = pd.Categorical(X.shop, [*"fedcba"], ordered=True)
    booster = saved(tmp_path, X, y)
    X.loc[:20, "shop"] = np.nan
    assert_same_predictions(tmp_path, booster, X)


def test_counts_and_flags_beside_ordinary_categories_raise_no_doubt(tmp_path):
    X, y = shops(0, ["north", "north ", "south"])
    rows = np.arange(ROWS)
    X = X.assign(flag=rows % 2, count=rows % 3, floor=rows % 7 + 10)
    X = X.astype({"shop": "category", "floor": "category"})
    assert_same_predictions(tmp_path, saved(tmp_path, X, y + X.flag + (rows % 7 == 2)), X)


@pytest.mark.parametrize(
    "names",
    [[True, False], [7.0, 8.0, 9.5], np.float32([0.1, 0.2, 0.7]), ["1.0", "NA", " a", "01"]],
    ids=["booleans", "floats", "float32", "text"],
)
def test_categories_of_any_type_are_found(names, tmp_path):
    X, y = shops(0, names)
    booster = saved(tmp_path, X.astype({"shop": "category"}), y)
    expected = booster.predict(X.astype({"shop": "category"}))
    model = rankline.load(tmp_path / "model.txt", "cpu")
    for frame in X, X.astype({"shop": "category"}), X.astype({"shop": str}):
        np.testing.assert_allclose(model.predict(frame), expected, atol=1e-5)


def test_given_categories_that_do_not_fit_are_refused(tmp_path, cpu):
    X, y = shops(0, [*"abcdef"])
    saved(tmp_path, X.astype({"shop": "category"}), y)
    for wrong, reason in [
        (X[:2].astype({"shop": "category"}), "'shop' was not trained on codes of"),
        (X.rename(columns={"shop": "store"}).astype({"store": "category"}), "names 'store'"),
    ]:
        with pytest.raises(UserError, match=reason):
            with_categories(tmp_path, wrong, cpu)


def close_values(seed):
    """Columns whose neighbouring values are one float32, or lie right on a threshold."""
    steps = np.random.default_rng(seed).integers(12, size=(4, ROWS))
    columns = {
        "seconds": 1_700_000_000 + steps[0],
        "cosine": np.where(steps[1] < 4, steps[1] / 4, 1 - (steps[1] - 4) * 1e-9),
        "negative": -5e9 - steps[2] * 100.0,
        "share": (steps[3] // 2 * 2 + seed) / 21,
    }
    return pd.DataFrame(columns), (steps % 4).sum(axis=0)


@pytest.mark.filterwarnings("error")
def test_thresholds_between_float32s_hold_for_every_kind_of_input(tmp_path):
    from scipy.sparse import csr_matrix

    booster = saved(tmp_path, *close_values(0), 20)
    X = close_values(1)[0]
    assert abs(booster.predict(X) - booster.predict(X.astype(np.float32))).max() > 1
    for rows in X, X.astype(np.float32), X.to_numpy(), csr_matrix(X.to_numpy()):
        assert_same_predictions(tmp_path, booster, rows)
    small = X.assign(seconds=np.nan, negative=0.0)
    assert_same_predictions(tmp_path, booster, small)
    assert_same_predictions(tmp_path, booster, small.to_numpy())

    save_model(read_model(tmp_path / "model.txt"), tmp_path / "ours.json")
    X.to_csv(tmp_path / "rows.csv", index=False)
    files = {"model": "ours.json", "data.test": "rows.csv", "output": "scores.csv", "home": ""}
    settings = {key: tmp_path / name for key, name in files.items()}
    rankline.run(None, settings | {"pipeline": "predict", "device": "cpu"})
    scores = pd.read_csv(tmp_path / "scores.csv")["score"]
    np.testing.assert_allclose(scores, booster.predict(X), atol=1e-5)


def test_the_doubles_on_each_side_of_every_threshold(tmp_path):
    X = numbers(0, 0.1) * [1, 1e-9, 1e12, 1 / 3]
    booster = saved(tmp_path, X, target(numbers(0)))
    splits = booster.trees_to_dataframe().dropna(subset="threshold").query("threshold < 1e30")
    rows = X[: len(splits)].copy()
    cells = np.arange(len(splits)), splits.split_feature.str[-1].astype(int)
    for direction in splits.threshold, np.inf:
        # LightGBM reads a value that is just 1e-35 in size as 0.
        rows[cells] = np.nextafter(splits.threshold, direction) * (abs(splits.threshold) > 1e-30)
        assert_same_predictions(tmp_path, booster, rows)


def test_a_model_that_float32_cannot_hold_is_not_exported(tmp_path):
    saved(tmp_path, *close_values(0))
    with pytest.raises(UserError, match="splits 'seconds', 'cosine', 'negative' between values"):
        rankline.load(tmp_path / "model.txt", "cpu").export(tmp_path / "out.json")


@pytest.mark.parametrize("target", ["xgboost", "onnx"])
def test_an_import_with_given_categories_exports_lightgbms_scores(target, tmp_path):
    """With a split of missing values from all others, and thresholds on an ordered category."""
    from tests.model.export.test_runtimes import in_onnx, in_xgboost

    X, y = shops(0, [*"abcdef"])
    X = X.assign(shop=pd.Categorical(X.shop, ordered=True), gaps=numbers(1, 0.3)[:, 0])
    booster = saved(tmp_path, X, y + 9 * X.gaps.isna())
    (tmp_path / "categories.json").write_text(json.dumps({"shop": [*"abcdef"]}))
    usual = {"home": tmp_path, "device": "cpu", "tracking.enabled": False}
    files = {"model": tmp_path / "model.txt", "import.categories": tmp_path / "categories.json"}
    model = rankline.load(rankline.run(None, usual | files | {"pipeline": "import"}), "cpu")
    assert np.isinf(model.model.forest.nodes["threshold"]).any()
    with pytest.warns(UserWarning, match="unseen category"):
        model.export(file := str(tmp_path / "out.json"), target)
    rows = X.assign(shop=X.shop.cat.codes).to_numpy(np.float32)
    scores = (in_onnx if target == "onnx" else in_xgboost)(file, rows)
    np.testing.assert_allclose(scores, booster.predict(X), atol=1e-5)


def test_continuing_starts_from_lightgbms_scores_on_large_numbers(tmp_path):
    X, y = close_values(0)
    booster = saved(tmp_path, X[["seconds"]], y)
    model = rankline.Regressor(n_estimators=1, device="cpu")
    model.fit(X[["seconds"]], y, xgb_model=tmp_path / "model.txt")
    scores = model.predict(X[["seconds"]], iteration_range=(0, 10))
    np.testing.assert_allclose(scores, booster.predict(X[["seconds"]]), atol=1e-5)


@pytest.mark.parametrize("form", ["named", "unnamed", "libsvm"])
def test_a_baseline_on_epoch_seconds_gets_its_true_metric(form, tmp_path):
    X = close_values(0)[0][["share", "seconds"]]
    y = (X.seconds % 4 == 1) * 1
    saved(tmp_path, X if form == "named" else X.to_numpy(), y)
    for name, first in ("train", 0), ("test", 100):
        rows = X.assign(label=y, qid=first + np.arange(ROWS) // 20)
        lines = (f"{r.label} qid:{r.qid} 1:{r.share} 2:{r.seconds}\n" for r in rows.itertuples())
        text = "".join(lines) if form == "libsvm" else rows.to_csv(index=False)
        (tmp_path / f"{name}.txt").write_text(text)
    files = {"data.train": "train.txt", "data.test": "test.txt", "baseline": "model.txt"}
    settings = {key: tmp_path / name for key, name in (files | {"home": ""}).items()}
    settings |= {"device": "cpu", "rounds": 1, "objective.name": "rank:ndcg"}
    summary = rankline.run(None, settings | {"metrics": ["ndcg@10"]}).summary
    assert summary["comparison"]["metrics"]["ndcg@10"]["baseline"] == pytest.approx(1)


def test_a_file_of_lightgbm_2(tmp_path):
    """It has no `end of trees` and no parameters, and marks its splits by set with type 5."""
    text = Path(__file__).with_name("lightgbm_2.1.2.txt").read_text()
    (tmp_path / "model.txt").write_text(text)
    X = np.column_stack([np.arange(ROWS) % 9, numbers(0, 0.1)[:, :2]])
    X[::11, 0] = np.nan
    assert_same_predictions(tmp_path, lightgbm.Booster(model_str=text), X)
    (tmp_path / "model.txt").write_text(text[: text.index("Tree=2")])
    with pytest.raises(UserError, match="stops before the end"):
        rankline.load(tmp_path / "model.txt", "cpu")


def test_a_dump_and_a_pickle_are_called_what_they_are(tmp_path):
    booster = saved(tmp_path, numbers(0), target(numbers(0)), 1)
    for content, reason in [
        (json.dumps(booster.dump_model()).encode(), "save_model: what dump_model writes"),
        (pickle.dumps(booster), "is a pickle.*save_model"),
    ]:
        (tmp_path / "model").write_bytes(content)
        with pytest.raises(UserError, match=reason):
            rankline.load(tmp_path / "model", "cpu")


def test_a_file_from_windows_is_read_and_a_cut_one_is_refused(tmp_path):
    booster = saved(tmp_path, numbers(0), target(numbers(0)))
    path = tmp_path / "model.txt"
    whole = path.read_bytes()
    path.write_bytes(b"\xef\xbb\xbf" + whole.replace(b"\n", b" \r\n"))
    assert_same_predictions(tmp_path, booster, numbers(1))
    path.write_bytes(whole[: whole.index(b"Tree=7")])
    with pytest.raises(UserError, match="stops before the end"):
        rankline.load(path, "cpu")
