import lightgbm
import numpy as np
import pandas as pd
import pytest

import rankline
from stages.core.errors import UserError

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


def test_categories_that_cannot_be_placed_are_refused(tmp_path):
    X, y = shops(0, [*"abcdef"])
    X = X.astype({"shop": "category"}).assign(floor=np.arange(ROWS) % 4)
    saved(tmp_path, X, y, categorical=["shop", "floor"])
    with pytest.raises(UserError, match="2 categorical features and the names of 1"):
        rankline.load(tmp_path / "model.txt", "cpu")


def test_a_file_from_windows_is_read_and_a_cut_one_is_refused(tmp_path):
    booster = saved(tmp_path, numbers(0), target(numbers(0)))
    path = tmp_path / "model.txt"
    whole = path.read_bytes()
    path.write_bytes(b"\xef\xbb\xbf" + whole.replace(b"\n", b"\r\n"))
    assert_same_predictions(tmp_path, booster, numbers(1))
    path.write_bytes(whole[: whole.index(b"Tree=7")])
    with pytest.raises(UserError, match="stops before the end"):
        rankline.load(path, "cpu")
