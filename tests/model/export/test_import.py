"""Models that the real XGBoost trained give its scores here."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from stages.core.errors import UserError
from stages.core.types import Schema
from stages.ingest import DataParams, read_test
from stages.model import model_digest, read_model
from stages.model.aligning import align
from stages.model.export.importing import ImportParams, import_model
from stages.model.loaded import LoadedModel
from stages.model.xgboost import from_xgboost, to_xgboost
from stages.model.xgboost.ubjson import parse_ubjson
from tests.model.export.models import assert_close, predictions, small_model

xgboost = pytest.importorskip("xgboost")

RNG = np.random.default_rng(0)
ROWS = np.where(RNG.random((600, 4)) < 0.15, np.nan, RNG.normal(size=(600, 4))).astype("f4")
GRADES = np.digitize(np.nansum(ROWS[:, :2], axis=1) + RNG.normal(size=600), [-1, 1])


def trained(labels=GRADES, **params):
    matrix = xgboost.DMatrix(ROWS, labels)
    if params.get("objective", "").startswith("rank:"):
        matrix.set_group([20] * 30)
    return xgboost.train({"nthread": 1, **params}, matrix, 5)


def saved(booster):
    return json.loads(booster.save_raw("json"))


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "rank:ndcg"},
        {"objective": "rank:pairwise"},
        {"objective": "rank:map", "labels": GRADES > 0},
        {"objective": "reg:absoluteerror"},
        {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]},
        {"objective": "binary:logistic", "labels": GRADES > 0},
        {"objective": "reg:logistic", "labels": GRADES / 2},
        {"objective": "multi:softprob", "num_class": 3},
        {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2, "subsample": 0.7},
        {"objective": "reg:pseudohubererror", "huber_slope": 2},
        {"objective": "count:poisson"},
        {"objective": "reg:tweedie", "tweedie_variance_power": 1.3},
        {"booster": "dart", "rate_drop": 0.5},
        {"tree_method": "exact", "gamma": 2},
        {"grow_policy": "lossguide", "max_leaves": 20},
    ],
    ids=lambda params: "-".join(str(v) for key, v in params.items() if key != "labels"),
)
def test_scores_match(params, cpu):
    booster = trained(**params)
    model = from_xgboost(saved(booster))
    assert_close(predictions(model, ROWS, cpu), booster.predict(xgboost.DMatrix(ROWS)))
    binary = from_xgboost(parse_ubjson(bytes(booster.save_raw("ubj"))))
    assert model_digest(binary) == model_digest(model)


def test_categories_are_matched_by_their_text(cpu):
    import pandas

    shop = pandas.Categorical(np.array(["north", "east", "south"])[GRADES])
    size = pandas.Categorical(RNG.choice([40, 7, 12], 600))
    frame = pandas.DataFrame({"x": ROWS[:, 0], "shop": shop, "size": size})
    labels = GRADES % 2 + (size == 7)
    booster = xgboost.train({}, xgboost.DMatrix(frame, labels, enable_categorical=True), 3)
    plain = frame.astype({"shop": str, "size": int})[["size", "shop", "x"]]
    scores = LoadedModel(from_xgboost(saved(booster)), cpu).predict(plain)
    assert_close(scores, booster.inplace_predict(frame))

    frame["shop"] = shop.rename_categories({"east": "öst"})
    booster = xgboost.train({}, xgboost.DMatrix(frame, labels, enable_categorical=True), 1)
    with pytest.raises(UserError, match=r"not ASCII.*shop"):
        from_xgboost(saved(booster))
    model = from_xgboost(saved(booster), categories={"shop": frame.shop.cat.categories.tolist()})
    assert_close(LoadedModel(model, cpu).predict(frame), booster.inplace_predict(frame))


@pytest.mark.parametrize("form", ["json", "ubj"])
@pytest.mark.parametrize("kind", ["i1", "u1", "i2", "i4", "i8"])
def test_numbered_categories_of_any_width(kind, form, cpu, tmp_path):
    import pandas

    ends = np.iinfo(kind)
    frame = pandas.DataFrame({"id": np.array([ends.min, 5, ends.max], kind)[GRADES]})
    typed = frame.astype("category")
    booster = xgboost.train({}, xgboost.DMatrix(typed, GRADES, enable_categorical=True), 1)
    booster.save_model(tmp_path / f"model.{form}")
    scores = LoadedModel(read_model(tmp_path / f"model.{form}"), cpu).predict(frame)
    assert_close(scores, booster.inplace_predict(typed))


def test_categories_before_3_1_must_be_given(cpu, tmp_path):
    """The file is of a frame whose shops 1 to 6 were a pandas category, so shop 1 is code 0."""
    import pandas

    file, given = Path(__file__).with_name("xgboost_2.1.4.ubj"), tmp_path / "categories.json"
    codes = pandas.DataFrame({"shop": np.arange(600) % 6, "x": ROWS[:, 0]})
    expected = xgboost.Booster(model_file=file).inplace_predict(codes.to_numpy())
    with pytest.raises(UserError, match=r"only codes for the categories of 'shop'.*categories="):
        read_model(file)

    def imported(categories):
        given.write_text(json.dumps(categories))
        return LoadedModel(import_model(ImportParams(file, categories=given)), cpu)

    shops = codes.assign(shop=codes.shop + 1)
    assert_close(imported({"shop": [1, 2, 3, 4, 5, 6]}).predict(shops), expected)
    assert_close(imported({}).predict(codes), expected)
    for wrong, reason in [
        ({"shop": [1, 2]}, "at least . categories"),
        ({"x": [1, 2]}, "'x' holds numbers"),
        ({"shop": [1, "1", 3, 4, 5, 6]}, "both written 1"),
        (["shop"], "must map columns"),
    ]:
        with pytest.raises(UserError, match=reason):
            imported(wrong)


@pytest.mark.parametrize("names", [None, ["grade", "x"]])
def test_an_arrays_categories_are_their_own_codes(names, cpu):
    """Among them are codes above any in a set, which XGBoost does not take for missing."""
    import pandas

    rows = np.column_stack([np.where(np.isnan(ROWS[:, 1]), np.nan, GRADES * 2 + 1), ROWS[:, 0]])
    kinds = {"feature_names": names, "feature_types": ["c", "q"], "enable_categorical": True}
    booster = xgboost.train({}, xgboost.DMatrix(rows, GRADES % 2, **kinds), 2)
    rows[:9, 0] = np.arange(9) * 5
    model = from_xgboost(saved(booster))
    for given in rows, pandas.DataFrame(rows, columns=list(model.schema.names)):
        assert_close(LoadedModel(model, cpu).predict(given), booster.inplace_predict(rows))
    reversed_codes = Schema(model.schema.names, {0: tuple(map(str, range(40, -1, -1)))})
    recoded = np.float32([40, 0]) + np.float32([-1, 1]) * rows.astype(np.float32)
    scores = predictions(align(model, reversed_codes, "init_model"), recoded, cpu)
    assert_close(scores, booster.inplace_predict(rows))


def test_the_best_iteration_counts_where_xgboost_would_use_it(cpu, tmp_path):
    estimator = xgboost.XGBRegressor(n_estimators=50, early_stopping_rounds=3, n_jobs=1)
    estimator.fit(ROWS[:300], GRADES[:300], eval_set=[(ROWS[300:], GRADES[300:])], verbose=False)
    booster = estimator.get_booster()
    estimator.save_model(tmp_path / "estimator.json")
    booster.save_model(tmp_path / "booster.json")
    stopped, whole = (read_model(tmp_path / f"{n}.json") for n in ("estimator", "booster"))
    assert stopped.best_round == estimator.best_iteration < booster.num_boosted_rounds() - 1
    assert_close(predictions(stopped, ROWS, cpu), estimator.predict(ROWS))
    assert_close(predictions(whole, ROWS, cpu), booster.inplace_predict(ROWS))


def test_tree_weights_count_where_xgboost_3_4_keeps_them(cpu):
    booster = trained(booster="dart", rate_drop=0.5)
    document = saved(booster)
    dart = document["learner"]["gradient_booster"]
    if "gbtree" in dart:
        dart["gbtree"]["model"]["weight_drop"] = dart["weight_drop"]
        document["learner"]["gradient_booster"] = dart["gbtree"]
    assert min(document["learner"]["gradient_booster"]["model"]["weight_drop"]) < 1
    scores = predictions(from_xgboost(document), ROWS, cpu)
    assert_close(scores, booster.predict(xgboost.DMatrix(ROWS)))


@pytest.mark.parametrize(
    "place",
    [
        "learner",
        "learner.learner_model_param",
        "learner.objective",
        "learner.gradient_booster",
        "learner.gradient_booster.model",
        "learner.gradient_booster.model.gbtree_model_param",
        "learner.gradient_booster.model.trees",
        "learner.gradient_booster.model.trees.tree_param",
    ],
)
def test_an_unknown_field_is_refused_by_name(place):
    document = holder = saved(trained())
    for key in place.split("."):
        holder = holder[key][-1] if key == "trees" else holder[key]
    holder["scale"] = "2"
    with pytest.raises(UserError, match=rf"field {place}\.scale, which may change its scores"):
        from_xgboost(document)


def test_quantiles_that_xgboost_would_sort_are_refused():
    document = saved(trained(objective="reg:quantileerror", quantile_alpha=[0.4, 0.6]))
    with pytest.raises(UserError, match="sorts each row's quantiles"):
        from_xgboost(document | {"version": [3, 4, 0]})


def test_several_intercepts_come_back_out_of_the_first_round(cpu):
    model = from_xgboost(saved(trained(objective="multi:softprob", num_class=3)))
    model = replace(model, task=replace(model.task, intercept=np.float32([-1.5, 0.1, 2])))
    document = to_xgboost(model)
    assert float(document["learner"]["learner_model_param"]["base_score"]) == 0
    booster = xgboost.Booster(model_file=bytearray(json.dumps(document).encode()))
    assert model_digest(from_xgboost(saved(booster))) == model_digest(model)
    assert_close(booster.inplace_predict(ROWS), predictions(model, ROWS, cpu))
    later_rounds = from_xgboost(saved(booster[1:]))
    assert_close(predictions(later_rounds, ROWS, cpu), booster[1:].inplace_predict(ROWS))


@pytest.mark.parametrize("objective", ["reg:squarederror", "binary:logistic"])
def test_a_trip_through_xgboost_keeps_the_digest_and_schema(objective, cpu):
    model, _ = small_model(cpu, ("größe", "<b>", "c"), gaps=True, objective=objective)
    booster = xgboost.Booster(model_file=bytearray(json.dumps(to_xgboost(model)).encode()))
    returned = from_xgboost(saved(booster))
    assert (model_digest(returned), returned.schema) == (model_digest(model), model.schema)


def test_an_export_of_the_first_release_still_reads(cpu):
    model = read_model(Path(__file__).with_name("xgboost_v1.json"))
    assert model.schema.names == ("x",)
    assert predictions(model, np.float32([[0], [0.5], [np.nan]]), cpu).tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"booster": "gblinear"}, "no trees"),
        ({"objective": "reg:squaredlogerror"}, "objective is reg:squaredlogerror"),
        ({"labels": np.column_stack([GRADES, GRADES])}, "predicts 2 labels"),
        (
            {"objective": "multi:softprob", "num_class": 3, "multi_strategy": "multi_output_tree"},
            "leaves are vectors",
        ),
    ],
)
def test_what_has_no_equal_is_refused(params, reason):
    with pytest.raises(UserError, match=f"cannot be imported.*{reason}"):
        from_xgboost(saved(trained(**params)))


@pytest.mark.parametrize(
    ("field", "value"),
    [("left_children", 0), ("right_children", 10**6), ("split_indices", 99), ("sum_hessian", "x")],
)
def test_a_damaged_tree_is_refused(field, value):
    document = saved(trained())
    document["learner"]["gradient_booster"]["model"]["trees"][1][field][0] = value
    with pytest.raises(UserError, match="is damaged"):
        from_xgboost(document)


def test_other_files_are_refused_with_the_remedy(tmp_path):
    trained().dump_model(tmp_path / "dump.json", dump_format="json")
    (tmp_path / "old.model").write_bytes(b"binf\0\0\0?")
    for name, reason in ("dump.json", "save_model"), ("old.model", "old binary format"):
        with pytest.raises(UserError, match=rf"{name}.*{reason}"):
            read_model(tmp_path / name)


def test_a_cut_binary_file_is_called_damaged(tmp_path):
    whole = bytes(trained(max_depth=1).save_raw("ubj"))
    for length in range(2, len(whole), 37):
        (tmp_path / "model.ubj").write_bytes(whole[:length])
        with pytest.raises(UserError, match="is damaged"):
            read_model(tmp_path / "model.ubj")


def test_xgboosts_missing_value_can_be_given(tmp_path, cpu):
    marked = np.nan_to_num(ROWS, nan=-1)
    matrix = xgboost.DMatrix(marked, GRADES, missing=-1)
    booster = xgboost.train({"nthread": 1}, matrix, 5)
    booster.save_model(tmp_path / "model.json")
    model = import_model(ImportParams(tmp_path / "model.json", missing_value=-1.0))
    assert_close(LoadedModel(model, cpu).predict(marked), booster.predict(matrix))


@pytest.mark.parametrize("index_base", [0, 1])
def test_a_file_read_one_column_off_gets_a_warning(tmp_path, cpu, index_base):
    """XGBoost's own reader puts an empty column 0 before a file's index 1."""
    trained().save_model(tmp_path / "model.json")
    (tmp_path / "test.txt").write_text("1 1:0.5 2:1 3:2\n")
    model = import_model(ImportParams(tmp_path / "model.json", index_base=index_base))
    data = read_test(model.schema, DataParams(test=str(tmp_path / "test.txt")), cpu, None)
    assert ["one column off" in warning for warning in data.warnings] == [True] * index_base
