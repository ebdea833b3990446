from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from stages.core.errors import UserError
from stages.core.types import Schema
from stages.ingest import DataParams
from stages.model.explain import feature_importance, output, save_importance, write_contributions
from stages.model.explain.output import ExplainParams
from stages.model.loaded import LoadedModel
from tests.model.predict.forests import random_model

ROWS = np.random.default_rng(0).normal(size=(5, 3)).astype("f4")
QUERIES = ["1", "2", "1", "x", "2"]


def model_of(names, outputs=1):
    """Its trees use the first three features."""
    model, _ = random_model(np.random.default_rng(1), 3, 4, outputs)
    model.forest.nodes["cover"] = abs(model.forest.nodes["cover"])
    return replace(model, schema=Schema(names))


def explain(model, folder, name, backend, last=1.0):
    table = pl.DataFrame(np.c_[ROWS, ROWS][:, : len(model.schema.names)], model.schema.names)
    table = table.with_columns(qid=pl.Series(QUERIES))
    table[4, 0] *= last
    table.write_csv(folder / "in.csv")
    params = DataParams(test=str(folder / "in.csv"), batch_rows=2)
    return write_contributions(model, ExplainParams(str(folder / name)), params, backend)


@pytest.mark.parametrize("name", ["shap.parquet", "shap.csv"])
def test_batches_join_in_input_order(tmp_path, backend, name):
    model = model_of(("a", "b", "c"))
    written = explain(model, tmp_path, name, backend)
    table = (pl.read_csv if name.endswith("csv") else pl.read_parquet)(written.file)
    assert (table.columns, written.rows) == (["query_id", "a", "b", "c", "bias"], 5)
    assert table["query_id"].to_list() == QUERIES
    values = table.drop("query_id").to_numpy().astype("f4")
    np.testing.assert_array_equal(values, LoadedModel(model, backend).contributions(ROWS))


def test_several_outputs_take_a_row_each(tmp_path, backend):
    model = model_of(("a", "b", "c"), outputs=2)
    table = pl.read_parquet(explain(model, tmp_path, "shap.parquet", backend).file)
    expected = [(row, QUERIES[row], name) for row in range(5) for name in "01"]
    assert table["row", "query_id", "output"].rows() == expected
    values = LoadedModel(model, backend).contributions(ROWS).reshape(10, 4)
    np.testing.assert_array_equal(table["a", "b", "c", "bias"], values)


def test_feature_names_keep_their_columns_and_stay_text(tmp_path, cpu):
    model = model_of(("bias", "=b", "c"))
    written = explain(model, tmp_path, "shap.csv", cpu)
    assert pl.read_csv(written.file).columns == ["query_id", "bias", "'=b", "c", "bias_"]
    assert "the bias column is bias_" in written.warnings
    importance = feature_importance(model)
    save_importance(importance, tmp_path / "importance.csv")
    table = pl.read_csv(tmp_path / "importance.csv")
    splits = [(model.forest.nodes["feature"] == feature).sum() for feature in range(3)]
    assert dict(table["feature", "weight"].rows()) == {
        "bias": splits[0],
        "'=b": splits[1],
        "c": splits[2],
    }
    assert table["total_gain"].is_sorted(descending=True)


def test_a_wide_model_has_columns_for_the_features_in_use(tmp_path, cpu, monkeypatch):
    monkeypatch.setattr(output, "_MOST_COLUMNS", 4)
    written = explain(model_of(tuple("abcde")), tmp_path, "shap.parquet", cpu)
    assert pl.read_parquet(written.file).columns == ["query_id", "a", "b", "c", "bias"]
    assert "no column" in written.warnings


@pytest.mark.parametrize("name", ["shap.parquet", "shap.csv"])
def test_a_fault_in_the_last_batch_leaves_nothing(tmp_path, cpu, name):
    with pytest.raises(UserError, match="line 6"):
        explain(model_of(("a", "b", "c")), tmp_path, name, cpu, last=np.inf)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_data_without_an_output_is_refused(cpu):
    with pytest.raises(UserError, match="Set output"):
        write_contributions(model_of(("a", "b", "c")), ExplainParams(), DataParams(test="x"), cpu)
