"""Exports of models whose features are relative to the query."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from stages.core.errors import UserError
from stages.core.types import Dataset, Queries, RelativeFeature, Schema, Targets
from stages.growth import TreeParams
from stages.ingest import DataParams, from_arrays, read_train
from stages.model import read_model
from stages.model.loaded import LoadedModel
from stages.model.predict import predict
from stages.model.xgboost import to_xgboost
from stages.objective import LabelRules
from stages.relative import RelativeParams
from stages.relative.grid import _grids
from stages.training import Settings, train
from tests.analysis.comparison.runs import run
from tests.model.export import engines
from tests.model.export.models import assert_close, exported, predictions, stumps
from tests.model.predict.forests import NUMBERS, random_model
from tests.reference.relative import relative_to_query

FORMS = ("z", "minmax", "rank")
VESPA = "vespa_expression"
CAPABLE = [("onnx", FORMS), (VESPA, FORMS[1:])]
LARGEST = np.finfo(np.float32).max


def ladder(*forms, bins=31):
    """Scores the bin of each form of one feature, a missing value as the last bin."""
    grids = _grids(bins, bins)
    model = stumps(np.concatenate([grids[form] for form in forms]))
    nodes = model.forest.nodes
    nodes["feature"][::3] = np.arange(len(forms)).repeat(bins - 1) + 1
    nodes["value"][2::3] = bins ** (nodes["feature"][::3] - 1)
    return replace(model, relative=tuple(RelativeFeature(0, form) for form in forms))


def awkward_lists(rng, features=1):
    """Shuffled rows and their ids."""
    pools = [
        *([value] for value in (np.nan, 0.1, np.inf)),
        [np.nan, 3],
        [-0.0, 0],
        [np.nan, -np.inf, np.inf],
        [0, 1, 2],
        [-0.0, 0, 1e-40, -1e-45],
        [0, 1e-39, 1.2e-38, 2e-38],
        [np.inf, LARGEST],
        [np.nan, -np.inf, -LARGEST],
        [*NUMBERS, np.nan],
        2**24 - np.arange(4),
        [*rng.normal(size=40), np.nan],
        rng.lognormal(0, 20, 40).clip(max=1e38),
    ]
    lengths = [1, 2, 3, 6, 30]
    columns = [
        np.concatenate(
            [rng.choice(pools[p], n) for p in rng.permutation(len(pools)) for n in lengths]
        )
        for _ in range(features)
    ]
    ids = 2**62 * rng.choice([-1, 1], 5 * len(pools)) + np.arange(5 * len(pools))
    order = rng.permutation(len(columns[0]))
    return np.float32(columns).T[order], ids.repeat(lengths * len(pools))[order]


def ours(model, rows, qid, cpu):
    order, scores = np.argsort(qid, kind="stable"), np.empty(len(rows))
    starts = np.append(0, np.unique(qid, return_counts=True)[1].cumsum())
    data = Dataset(np.float32(rows[order]), Targets(len(rows), None, Queries(starts)), model.schema)
    scores[order] = predict(model, data, cpu).margins[0]
    return scores


def theirs(result, check, rows, qid):
    if check["format"] == "onnx":
        pytest.importorskip("onnx").checker.check_model(Path(result.file).read_bytes(), True)
        session = pytest.importorskip("onnxruntime").InferenceSession(result.file)
        return session.run(["margin"], {"features": np.float32(rows), "qid": qid})[0][:, 0]
    profile, text = (Path(result.file + end).read_text() for end in (".profile", ""))
    scores = np.empty(len(rows))
    for query in np.unique(qid):
        hits = [dict(zip(check["features"], row, strict=True)) for row in rows[qid == query]]
        scores[qid == query] = engines.vespa_global_phase(profile, text, hits)
    return scores


def assert_passes_check(result, check):
    assert_close(theirs(result, check, check["rows"], np.array(check["qid"])), check["scores"])


def trained(forms, cpu):
    rng = np.random.default_rng(0)
    rows = rng.integers(6, size=(100, 8, 3)) + rng.integers(50, size=(100, 1, 3)) / 1
    labels = (rows - rows.mean(axis=1, keepdims=True)).prod(axis=2) > 0
    rows[rng.random(rows.shape) < 0.1] = np.nan
    data = from_arrays(rows.reshape(-1, 3), labels.ravel(), backend=cpu, group=[8] * 100)
    settings = Settings(8, tree=TreeParams(max_depth=4), relative=RelativeParams(True, forms))
    return train(data, settings, cpu).model


@pytest.mark.parametrize("missing_as_zero", [False, True])
@pytest.mark.parametrize(("target", "forms"), CAPABLE)
def test_awkward_lists_fall_in_the_same_bins(target, forms, missing_as_zero, cpu, tmp_path):
    model, (rows, qid) = ladder(*forms, bins=255), awkward_lists(np.random.default_rng(0))
    result, check = exported(
        model, tmp_path, cpu, float, format=target, missing_as_zero=missing_as_zero
    )
    expected = ours(model, np.where(np.isnan(rows) & missing_as_zero, 0, rows), qid, cpu)
    assert theirs(result, check, rows, qid).tolist() == expected.tolist()
    assert_passes_check(result, check)


@pytest.mark.parametrize(("target", "forms"), CAPABLE)
def test_forests_of_plain_and_relative_splits(target, forms, cpu, tmp_path):
    rng = np.random.default_rng(1)
    relative = tuple(RelativeFeature(f, form) for f in (2, 0) for form in forms)
    model, _ = random_model(rng, 3 + len(relative), 12)
    nodes, grids = model.forest.nodes, _grids(16, 16)
    nodes["threshold"] = nodes["threshold"].clip(-3e38, 3e38)
    for place, each in enumerate(relative, 3):
        splits = nodes["feature"] == place
        nodes["threshold"][splits] = rng.choice(grids[each.form], splits.sum())
    model = replace(model, schema=Schema(("a", "b", "c")), relative=relative, best_round=9)
    rows, qid = awkward_lists(rng, 3)
    result, check = exported(model, tmp_path, cpu, float, format=target, checked_splits=30)
    assert_close(theirs(result, check, rows, qid), ours(model, rows, qid, cpu))
    assert_passes_check(result, check)


def test_onnx_demands_an_id_for_each_row(cpu, tmp_path):
    result, check = exported(ladder(*FORMS), tmp_path, cpu, format="onnx")
    assert "`qid`" in result.notes
    session = pytest.importorskip("onnxruntime").InferenceSession(result.file)
    rows = np.ones((3, 1), np.float32)
    with pytest.raises(ValueError, match="qid"):
        session.run(None, {"features": rows})
    for count in (1, 2, 4):
        with pytest.raises(Exception, match="cannot be reshaped"):
            session.run(None, {"features": rows, "qid": np.zeros(count, np.int64)})
    assert not len(theirs(result, check, rows[:0], np.zeros(0, np.int64)))


def test_onnx_after_a_run_with_dates_offsets_markers_and_categories(cpu, tmp_path):
    rng = np.random.default_rng(0)
    day, stamp, price, shop, colour = rng.integers([20, 20, 20, 30, 3], size=(1600, 5)).T
    qid = np.arange(1600) // 8
    signal = sum(relative_to_query(x, qid, "z") for x in (day, stamp, price)) + shop % 3 + colour
    price = np.where(price == 7, -999, price)
    lines = [
        f"{q},{int(s > 3)},2026-01-{d + 1:02},{1_700_000_000 + t},{p},s{h},c{c}"
        for q, s, d, t, p, h, c in zip(qid, signal, day, stamp, price, shop, colour, strict=True)
    ]
    (table := tmp_path / "log.csv").write_text(
        "\n".join(["qid,label,day,stamp,price,shop,colour", *lines])
    )
    settings = "relative.enabled=true", "relative.forms=[z,minmax,rank]", "data.missing_value=-999"
    statistics = "target_statistics.enabled=true", "target_statistics.min_categories=10"
    folder = run(tmp_path, f"data.train={table}", "rounds=8", *settings, *statistics)["run_dir"]
    model = read_model(folder)
    result, check = exported(model, tmp_path, cpu, format="onnx")
    assert all(word in result.notes for word in ("'day' as days", "from 'stamp'", "-999", "'shop'"))
    rows = np.c_[
        day + np.datetime64("2026-01-01").astype(int),
        1_700_000_000 + stamp,
        np.where(price == -999, np.nan, price),
        [check["categories"]["shop"].index(f"s{h}") for h in shop],
        [check["categories"]["colour"].index(f"c{c}") for c in colour],
    ] - [check["offsets"].get(name, 0) for name in check["features"]]
    data = read_train(
        DataParams(train=str(table), missing_value=-999), cpu, LabelRules("rank:ndcg")
    )
    expected = predict(model, data, cpu).margins[0]
    assert_close(theirs(result, check, rows, qid), expected)
    assert_passes_check(result, check)


def test_onnx_on_real_data(public_data, cpu, tmp_path):
    reading = DataParams(train=str(public_data / "mslr_sample/train.txt.gz"))
    data = read_train(reading, cpu, LabelRules("rank:ndcg"))
    model = train(data, Settings(3, relative=RelativeParams(True, FORMS)), cpu).model
    result, check = exported(model, tmp_path, cpu, format="onnx", checked_splits=1)
    rows, qid = np.asarray(data.features[:2000]), np.arange(2000) // 1000
    assert_close(theirs(result, check, rows, qid), ours(model, rows, qid, cpu))


def test_vespa_subtracts_offsets_and_rounds_doubles_before_scaling(cpu, tmp_path):
    model = trained(FORMS[1:], cpu)
    model = replace(model, schema=Schema(("a", "b", "c"), offsets={0: 1.7e9, 2: -5.0}))
    result, check = exported(model, tmp_path, cpu, float, format=VESPA, checked_splits=30)
    rng, qid = np.random.default_rng(0), np.arange(200) // 4
    rows = 20 + rng.random((200, 3)) * 10.0 ** -rng.integers(9, size=(50, 1)).repeat(4, axis=0)
    offsets = np.array([1.7e9, 0, -5])
    rows += offsets
    assert_close(theirs(result, check, rows, qid), ours(model, rows - offsets, qid, cpu))
    assert_passes_check(result, check)


def test_vespas_profile_names_its_expression_and_takes_no_other_text(cpu, tmp_path):
    model = LoadedModel(ladder("minmax"), cpu)
    for file, named in [("shop.expression", "shop"), ("a } b.expression", "lists")]:
        with pytest.warns(UserWarning, match=rf"\.profile into the schema.* as {named}\.expr"):
            model.export(tmp_path / file, VESPA, name="lists", feature_names=["bm25(title)"])
        profile = (tmp_path / f"{file}.profile").read_text()
        assert profile.startswith("rank-profile lists ")
        assert f"file:{named}.expression\n" in profile
    for settings, reason in [
        ({"name": "a { b"}, "cannot call a rank profile"),
        ({"feature_names": ["a) + (b"]}, "rank feature or a function"),
        ({"feature_names": ["rankline_minmax_0"]}, "own functions"),
    ]:
        with pytest.raises(UserError, match=reason):
            model.export(tmp_path / "other.expression", VESPA, **settings)


def test_vespa_refuses_a_z_score(cpu, tmp_path):
    with pytest.raises(UserError, match=r"no z-score.*relative\.forms=\[minmax,rank]"):
        exported(ladder("minmax", "z"), tmp_path, cpu, format=VESPA)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "target", ["xgboost", "elasticsearch", "elasticsearch_builtin", "opensearch", "solr"]
)
def test_other_targets_refuse_and_name_the_preset(target, cpu, tmp_path):
    with pytest.raises(UserError, match=r"\+experiment=ltr_best.*relative\.enabled=false"):
        exported(ladder("z"), tmp_path, cpu, format=target)
    with pytest.raises(UserError, match="relative=False"):
        LoadedModel(ladder("z"), cpu).export(tmp_path / "model.json", target)
    assert not list(tmp_path.iterdir())


def test_xgboosts_writer_refuses_any_caller():
    with pytest.raises(UserError, match="XGBoost scores each row alone"):
        to_xgboost(ladder("z"))


def test_relative_splits_after_the_best_round_do_not_count(cpu, tmp_path):
    model = replace(ladder("z"), best_round=0)
    model.forest.nodes["feature"][0] = 0
    _, check = exported(model, tmp_path, cpu, format="solr")
    assert check["version"] == 1
    assert "qid" not in check


MISTAKES = {
    "one list": lambda x, qid, form: relative_to_query(x, qid * 0, form),
    "each row alone": lambda x, qid, form: relative_to_query(x, np.arange(len(x)), form),
    "missing as 0": lambda x, qid, form: relative_to_query(np.nan_to_num(x), qid, form),
    "reversed": lambda x, qid, form: relative_to_query(-x, qid, form),
    "ties parted": lambda x, qid, form: relative_to_query(x + np.arange(len(x)) / 1e9, qid, form),
}


@pytest.mark.parametrize("form", FORMS)
def test_check_rows_notice_mistakes_with_lists(form, cpu, tmp_path):
    model = trained((form,), cpu)
    _, check = exported(model, tmp_path, cpu, float, format="onnx", checked_splits=20)
    rows, qid = check["rows"], np.array(check["qid"])

    def passes(compute):
        made = [compute(rows[:, each.feature], qid, form) for each in model.relative]
        wide = np.float32(np.column_stack([rows, *made]))
        plain = replace(model, schema=Schema(tuple("abcdef"[: wide.shape[1]])), relative=None)
        return predictions(plain, wide, cpu).tolist() == check["scores"]

    def sample_deviation(x, qid, form):
        count = np.bincount(qid, ~np.isnan(x))[qid].clip(1)
        return relative_to_query(x, qid, form) * np.sqrt(1 - 1 / count)

    assert passes(relative_to_query)
    assert not [name for name, mistake in MISTAKES.items() if passes(mistake)]
    assert form != "z" or not passes(sample_deviation)


@pytest.mark.parametrize(("version", "model"), [(1, stumps([0.5])), (2, ladder("rank", bins=5))])
def test_check_files_keep_their_fields_and_meaning(version, model, cpu, tmp_path):
    stored = json.loads((Path(__file__).parent / f"check_v{version}.json").read_text())
    _, check = exported(model, tmp_path, cpu, format="onnx")
    assert (check["version"], check.keys()) == (stored["version"], stored.keys())
    rows = np.array(stored["rows"], np.float32)
    qid = np.array(stored.get("qid", range(len(rows))))
    assert ours(model, rows, qid, cpu).tolist() == stored["scores"]
