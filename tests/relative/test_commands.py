"""A model with relative features, as the commands and MLflow score it."""

import json
from pathlib import Path

import mlflow
import numpy as np
import polars as pl
import pytest
from mlflow.pyfunc import scoring_server

from rankline import UserError, load
from stages.ingest import DataParams
from stages.model.explain import write_contributions
from stages.model.explain.output import ExplainParams
from stages.model.predict import score_file
from stages.relative import batches
from tests.analysis.comparison.runs import run
from tests.relative.shop import FEATURES, scores_by_hand, searches

TEST = searches()
TRAINING = "rounds=5", "tree.max_depth=4", "tree.min_child_weight=0", "metrics=[ndcg@3]"
RELATIVE = *TRAINING, "relative.enabled=true", "relative.forms=[z,minmax,rank]"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("lists")
    searches(80, 1).write_parquet(home / "train.parquet")
    TEST.write_parquet(home / "test.parquet")
    return home


def on_files(home, *overrides):
    files = (f"data.{split}={home}/{split}.parquet" for split in ("train", "test"))
    return run(home, *files, "data.query=search", *overrides)


@pytest.fixture(scope="module")
def trained(home):
    return on_files(home, *RELATIVE)


@pytest.fixture(scope="module")
def loaded(trained):
    return load(trained["run_dir"], "cpu")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "_FEWEST_CELLS", 400)


def libsvm(table, path, ids=True):
    lines = [
        f"{label} {f'qid:{search[1:]} ' * ids}1:{price} 2:{stars} 3:{age}\n"
        for search, label, price, stars, age in table.rows()
    ]
    path.write_text("".join(lines))
    return str(path)


@pytest.mark.parametrize("scattered", [False, True])
@pytest.mark.parametrize("batch_rows", [7, 1000])
def test_a_query_may_straddle_batches_and_files(loaded, backend, tmp_path, scattered, batch_rows):
    table = searches(scattered=scattered).with_columns(doc=pl.int_range(pl.len()).cast(pl.String))
    table = table.with_columns(start=pl.int_range(pl.len()) / 8)
    for number, part in enumerate(table.drop("label").iter_slices(61)):
        part.write_parquet(tmp_path / f"{number}.pq.parquet")
    files = {"test": f"{tmp_path}/*.pq.parquet", "batch_rows": batch_rows}
    scored = score_file(loaded.model, DataParams(**files), backend)
    assert scored.margins[0].tolist() == scores_by_hand(loaded.model, table)
    assert scored.queries.ids[scored.query_of_row].tolist() == table["search"].to_list()
    assert scored.doc_ids.tolist() == table["doc"].to_list()

    output, params = tmp_path / "shap.parquet", DataParams(**files, base_margin="start")
    write_contributions(loaded.model, ExplainParams(str(output)), params, backend)
    written = pl.read_parquet(output)
    assert written.columns == ["query_id", "doc_id", *FEATURES, "bias"]
    assert written[:, :2].rows() == table.select("search", "doc").rows()
    expected = loaded.contributions(table, base_margin=table["start"])
    assert written[:, 2:].to_numpy().tolist() == expected.tolist()


def test_libsvm_text_has_ids_or_sizes_beside_it(loaded, cpu, tmp_path):
    table = searches(scattered=False)
    sizes = table.group_by("search", maintain_order=True).len()["len"]
    (tmp_path / "sized.txt.query").write_text("\n".join(map(str, sizes)))
    files = libsvm(TEST, tmp_path / "ids.txt"), libsvm(table, tmp_path / "sized.txt", ids=False)
    for file, rows in zip(files, (TEST, table), strict=True):
        scored = score_file(loaded.model, DataParams(test=file, index_base=1, batch_rows=5), cpu)
        assert scored.margins[0].tolist() == scores_by_hand(loaded.model, rows)


def test_a_file_without_ids_is_refused_unless_it_is_one_list(loaded, cpu, tmp_path):
    TEST.drop("search").write_parquet(file := f"{tmp_path}/bare.parquet")
    output, remedy = ExplainParams(f"{tmp_path}/shap.csv"), r"data\.query.*data\.single_query=true"
    with pytest.raises(UserError, match=remedy):
        score_file(loaded.model, DataParams(test=file), cpu)
    with pytest.raises(UserError, match=remedy):
        write_contributions(loaded.model, output, DataParams(test=file), cpu)
    scored = score_file(loaded.model, DataParams(test=file, single_query=True, batch_rows=9), cpu)
    one_list = TEST.with_columns(search=0)
    assert scored.margins[0].tolist() == scores_by_hand(loaded.model, one_list)


def test_the_top_rows_are_of_whole_queries(home, trained, loaded):
    files = f"model={trained['run_dir']}", f"data.test={home}/test.parquet", "data.batch_rows=4"
    run(home, "pipeline=predict", *files, "predict.top=1", f"output={home}/top.parquet")
    scored = TEST.with_columns(score=pl.Series(scores_by_hand(loaded.model, TEST)))
    best = scored.group_by("search", maintain_order=True).agg(pl.max("score"))
    assert pl.read_parquet(home / "top.parquet").select("query_id", "score").rows() == best.rows()


def test_a_baseline_and_a_comparison_have_training_s_figures(home, trained):
    model, figure = trained["run_dir"], trained["metrics"]["test"]["ndcg@3"]
    other = on_files(home, *TRAINING, f"baseline={model}", "data.features=[age,price]")
    assert other["baseline"]["test"]["ndcg@3"] == figure
    sides = f"model={model}", f"baseline={other['run_dir']}", f"data.test={home}/test.parquet"
    compared = run(home, "pipeline=compare", *sides, "data.batch_rows=4")["comparison"]
    before, now = (each["metrics"]["ndcg@3"] for each in (other["comparison"], compared))
    assert (now["model"], now["baseline"]) == (before["baseline"], before["model"])


def test_init_model_goes_on_as_one_longer_run(home, trained):
    continued = on_files(home, *RELATIVE, f"init_model={trained['run_dir']}")
    assert continued["model_digest"] == on_files(home, *RELATIVE, "rounds=10")["model_digest"]


def test_folds_hold_whole_queries(home):
    folded = "pipeline=cv", "cv.folds=2", f"data.train={home}/train.parquet", *RELATIVE
    assert len(run(home, *folded, "data.query=search")["model_digests"]) == 2
    with pytest.raises(UserError, match="is a part of its one list"):
        run(home, *folded, "data.single_query=true", "data.ignore=[search]")


def test_the_mlflow_model_takes_ids_or_one_list(trained, loaded):
    model, frame = mlflow.pyfunc.load_model(f"{trained['run_dir']}/model"), TEST.to_pandas()
    inputs, expected = model.metadata.signature.inputs, scores_by_hand(loaded.model, TEST)
    assert inputs.optional_input_names() == ["search", "qid"]
    one_list = {"single_query": True}
    assert model.predict(frame).tolist() == model.predict(frame, one_list).tolist() == expected
    assert model.predict(frame.rename(columns={"search": "qid"})).tolist() == expected
    together = scores_by_hand(loaded.model, TEST.with_columns(search=0))
    assert model.predict(frame[FEATURES], one_list).tolist() == together
    with pytest.raises(mlflow.MlflowException, match=r"the column 'search'.*single_query"):
        model.predict(frame.rename(columns={"search": "session"}))

    def served(body, kind="application/json"):
        answer = scoring_server.invocations(body, kind, model, inputs)
        return json.loads(answer.response)["predictions"]

    table = TEST.fill_nan(None)
    assert served(table.write_csv(), "text/csv") == expected
    assert served(json.dumps({"dataframe_records": table.to_dicts()})) == expected
    request = {"dataframe_records": table[FEATURES].to_dicts(), "params": one_list}
    assert served(json.dumps(request)) == together


def test_the_mlflow_model_of_libsvm_text_names_its_columns(tmp_path):
    file = libsvm(TEST, tmp_path / "train.txt")
    folder = Path(run(tmp_path, f"data.train={file}", *RELATIVE)["run_dir"])
    frame = TEST.drop("label").to_pandas().set_axis(["qid", "f1", "f2", "f3"], axis="columns")
    scores = mlflow.pyfunc.load_model(str(folder / "model")).predict(frame)
    assert np.array_equal(scores, scores_by_hand(load(folder, "cpu").model, TEST))
