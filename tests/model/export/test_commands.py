"""Export, import and continued training, through the pipelines."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from stages.core.errors import UserError
from stages.core.types import Schema
from stages.model import read_model
from stages.model.aligning import align
from tests.analysis.comparison.runs import run, write_table
from tests.model.export.models import assert_close, predictions, stumps
from tests.model.predict.forests import random_model


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "train.csv", 0)


def features(table):
    return np.loadtxt(table, np.float32, delimiter=",", skiprows=1, usecols=(2, 3, 4))


def test_export_then_import_gives_the_same_model(table, tmp_path):
    first, file = run(tmp_path, f"data.train={table}", "rounds=4"), tmp_path / "new" / "m.json"
    export = run(tmp_path, "pipeline=export", f"model={first['run_id'][:10]}", f"output={file}")
    assert len(json.loads(Path(export["check_file"]).read_text())["rows"]) == export["check_rows"]
    imported = run(tmp_path, "pipeline=import", f"model={file}")
    assert imported["model_digest"] == first["model_digest"]
    assert read_model(imported["run_dir"]).schema == read_model(first["run_dir"]).schema
    own = f"output={first['run_dir']}/model.json"
    with pytest.raises(UserError, match="a run's own model"):
        run(tmp_path, "pipeline=export", f"model={first['run_dir']}", own)


def test_continuing_equals_training_at_once(table, tmp_path):
    data = [f"data.train={table}", f"data.valid={write_table(tmp_path / 'valid.csv', 1)}"]
    first, whole = (run(tmp_path, *data, f"rounds={rounds}") for rounds in (3, 7))
    continued = run(tmp_path, *data, "rounds=4", f"init_model={first['run_id']}")
    assert continued["model_digest"] == whole["model_digest"]
    stopping = [*data, "rounds=200", "early_stopping_rounds=5"]
    stopped, went_on = (
        run(tmp_path, *stopping),
        run(tmp_path, *stopping, f"init_model={first['run_id']}"),
    )
    assert went_on["best_round"] == stopped["best_round"] > 2
    with pytest.raises(UserError, match=r"objective\.name=rank:ndcg"):
        run(tmp_path, *data, "objective.name=reg:squarederror", f"init_model={first['run_id']}")


def test_continuing_from_xgboost_follows_xgboost(table, tmp_path, cpu):
    xgboost = pytest.importorskip("xgboost")
    rows = features(table)
    labels = np.loadtxt(table, delimiter=",", skiprows=1, usecols=1)
    booster = xgboost.train({"max_depth": 3}, xgboost.DMatrix(rows, labels), 3)
    booster.save_model(tmp_path / "old.json")
    old = run(tmp_path, "pipeline=import", f"model={tmp_path / 'old.json'}")
    settings = [f"data.train={table}", "objective.name=reg:squarederror", "rounds=3"]
    new = run(tmp_path, *settings, f"init_model={old['run_id']}")
    model, before = read_model(new["run_dir"]), booster.inplace_predict(rows)
    assert (len(model.forest), model.schema.names) == (6, ("a", "b", "c"))
    assert_close(predictions(replace(model, best_round=2), rows, cpu), before)
    assert new["metrics"]["train"]["rmse"] < 0.8 * np.sqrt(np.mean((before - labels) ** 2))


def test_aligning_follows_names_and_category_text(cpu):
    rng = np.random.default_rng(0)
    model, _ = random_model(rng, 2, 6, categorical=(1,))
    model = replace(model, schema=Schema(("x", "shop"), {1: ("a", "b", "gone")}))
    aligned = align(model, Schema(("shop", "other", "x"), {0: ("new", "b", "a")}), "init_model")
    assert aligned.schema.categories == {0: ("new", "b", "a", "gone")}
    x, codes = rng.normal(size=200), rng.integers(3, size=200)
    before = np.column_stack([x, codes]).astype(np.float32)
    after = np.column_stack([np.array([2, 1, 3])[codes], -x, x]).astype(np.float32)
    assert predictions(aligned, after, cpu).tolist() == predictions(model, before, cpu).tolist()
    for schema, reason in [
        (Schema(("shop", "y"), {0: ("a",)}), "splits on .x., which the data lacks"),
        (Schema(("x", "shop")), "reads .shop. as categories, and the data holds numbers"),
        (Schema(("f0", "f1", "f2")), "has 2 features, and the data has 3"),
    ]:
        with pytest.raises(UserError, match=reason):
            align(model, schema, "init_model")


def test_aligning_follows_what_categories_and_numbers_mean(cpu):
    old = replace(stumps([1, 2]), schema=Schema(("x",), {0: ("True", " a", "7.0")}))
    aligned = align(old, Schema(("x",), {0: ("7", "a", "true")}), "init_model")
    assert aligned.schema.categories == {0: ("7", "a", "true")}
    assert predictions(aligned, np.float32([[0], [1], [2]]), cpu).tolist() == [2, 1, 0]

    old = replace(stumps([1, 2]), schema=Schema(("x",), offsets={0: 1e9}))
    aligned = align(old, Schema(("x",), offsets={0: 1e9 - 5}), "init_model")
    assert predictions(aligned, np.float32([[5], [6], [7]]), cpu).tolist() == [0, 1, 2]


@pytest.mark.parametrize(("index_base", "column"), [(None, 1), (1, 1), (0, 0)])
def test_aligning_follows_libsvm_indices(index_base, column):
    model = stumps([0.5])
    model.forest.nodes["feature"][0] = 1
    model = replace(model, schema=Schema(("f0", "f1"), index_base=index_base))
    aligned = align(model, Schema(("f1", "f2"), index_base=1), "init_model")
    assert aligned.forest.nodes["feature"][0] == column


def test_an_xgboost_file_stands_for_a_run(table, tmp_path):
    xgboost = pytest.importorskip("xgboost")
    rows, file, scores = features(table), tmp_path / "old.ubj", tmp_path / "scores.csv"
    matrix = xgboost.DMatrix(rows, rows[:, 0] > 0, group=[10] * 40, feature_names=["a", "b", "c"])
    booster = xgboost.train({"objective": "rank:ndcg"}, matrix, 3)
    booster.save_model(file)
    run(tmp_path, "pipeline=predict", f"model={file}", f"data.test={table}", f"output={scores}")
    written = np.genfromtxt(scores, delimiter=",", names=True)["score"]
    assert_close(written, booster.predict(matrix))
    new = run(tmp_path, f"data.train={table}", "rounds=9", f"init_model={file}")
    sides = [f"model={new['run_id']}", f"baseline={file}", f"data.test={table}"]
    found = run(tmp_path, "pipeline=compare", *sides)["comparison"]
    assert found["baseline"] == "old.ubj"
    assert next(iter(found["metrics"].values()))["interval"][0] > 0


def test_an_output_that_would_mislead_or_destroy_is_refused(table, tmp_path):
    folder = Path(run(tmp_path, f"data.train={table}", "rounds=1")["run_dir"])
    copy = tmp_path / "copy.json"
    copy.write_bytes(before := (folder / "model.json").read_bytes())
    for output, reason in [
        (tmp_path / "m.onnx", r"Set export\.format=onnx"),
        (tmp_path / "m.ubj", r"Name a \.json file"),
        (copy, "the model being exported"),
        (folder / "model" / "model.json", "a run's own model"),
        (folder / "summary.json", "a run's own summary"),
        (table / "m.json", r"train\.csv is a file"),
        (tmp_path, "not a regular file"),
    ]:
        with pytest.raises(UserError, match=reason):
            run(tmp_path, "pipeline=export", f"model={copy}", f"output={output}")
    assert copy.read_bytes() == (folder / "model" / "model.json").read_bytes() == before
    assert not list(tmp_path.glob("m.*"))


def test_continuing_refuses_data_that_means_something_else(tmp_path):
    for name in "abc", "bcd":
        rows = (f"{name[n % 3]},{n % 3}\n" for n in range(30))
        (tmp_path / f"{name}.csv").write_text("label,x\n" + "".join(rows))
    classes = ["objective.name=multi:softprob", "objective.num_class=3", "rounds=1"]
    first = run(tmp_path, *classes, f"data.train={tmp_path}/abc.csv")["run_id"]
    with pytest.raises(UserError, match=r"classes are 'a', 'b', 'c', and the data's are 'b'"):
        run(tmp_path, *classes, f"data.train={tmp_path}/bcd.csv", f"init_model={first}")

    (sparse := tmp_path / "sparse.txt").write_text("1 qid:1 1:2\n0 qid:1 2:3\n" * 20)
    data = [f"data.train={sparse}", "rounds=1"]
    first = run(tmp_path, *data, "data.absent=missing")["run_id"]
    with pytest.raises(UserError, match=r"Set data\.absent=missing"):
        run(tmp_path, *data, f"init_model={first}")
    went_on = run(tmp_path, *data, "data.absent=missing", f"init_model={first}")
    assert len(read_model(went_on["run_dir"]).forest) == 2

    scoring = ["pipeline=predict", f"data.test={sparse}", f"output={tmp_path}/scores.csv"]
    with pytest.raises(UserError, match=r"data\.absent=missing has no effect"):
        run(tmp_path, *scoring, "data.absent=missing", f"model={run(tmp_path, *data)['run_id']}")
