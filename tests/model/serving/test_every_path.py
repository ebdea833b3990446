"""One row gets one score, whatever it was trained from and wherever it is scored."""

import json

import mlflow
import numpy as np
import polars as pl
import pytest
from mlflow.pyfunc.scoring_server import invocations

import rankline
from tests.model.serving.typed_tables import (
    CODES,
    as_pandas,
    flat,
    requests,
    run,
    trained,
    typed_table,
    write,
)

FILES = ["rows.parquet", "rows.csv", "rows.pandas.csv", "rows.jsonl", "rows.arrow"]


def answer(served, body, kind):
    response = invocations(body, kind, served, served.metadata.get_input_schema())
    return json.loads(response.response)["predictions"]


@pytest.mark.filterwarnings("error:.*not in the training data")
@pytest.mark.parametrize(("seed", "source"), list(enumerate(FILES[:4])))
def test_every_path_gives_the_same_scores(seed, source, tmp_path):
    table = typed_table(seed)
    result = trained(table, tmp_path / source)
    model = rankline.load(result.folder, "cpu")
    served = mlflow.pyfunc.load_model(str(result.folder / "model"))
    estimator = rankline.Regressor(device="cpu")
    estimator.load_model(result.folder)
    rows = table.drop("label")
    expected = model.predict(rows)
    # Otherwise a misread column could go unnoticed.
    assert all(model.importance("weight").values())
    assert np.corrcoef(expected, table["label"])[0, 1] > 0.95

    scores = {
        "pandas": model.predict(as_pandas(rows)),
        "pandas with Arrow's types": model.predict(
            rows.to_pandas(use_pyarrow_extension_array=True)
        ),
        "Arrow": model.predict(rows.to_arrow()),
        "flat": model.predict(flat(rows)),
        "estimator": estimator.predict(as_pandas(rows)),
        "pyfunc": served.predict(as_pandas(rows)),
        **{name: answer(served, *request) for name, request in requests(table).items()},
    }
    for file in FILES:
        output = tmp_path / "scores.parquet"
        settings = {"model": result.folder, "data.test": write(table, tmp_path / file)}
        run(tmp_path, {"pipeline": "predict", "output": output, **settings})
        scores[file] = pl.read_parquet(output)["score"]
    for path, found in scores.items():
        np.testing.assert_array_equal(np.float32(found), expected, err_msg=path)

    # Alone, a row shows less of each column's type, and a null shows none.
    for row in range(2):
        for path, request in requests(table[row]).items():
            assert answer(served, *request) == [expected[row]], (path, row)


@pytest.mark.filterwarnings("error:.*not in the training data")
def test_a_fitted_estimator_scores_one_query_as_it_scores_a_file(tmp_path):
    """With no times or lists, a small frame takes the quick way."""
    table = typed_table(9)
    rows = table.select(*CODES, "shop", "count", "score", "epoch").drop("size", "price")
    frame = as_pandas(rows)
    typed = frame.astype({name: "category" for name in CODES if name in frame})
    estimator = rankline.Regressor(n_estimators=20, device="cpu").fit(typed, table["label"])
    estimator.save_model(model := tmp_path / "model.json")
    rows.write_csv(file := tmp_path / "rows.csv")
    output = tmp_path / "scores.parquet"
    run(tmp_path, {"pipeline": "predict", "model": model, "data.test": file, "output": output})
    for given in rows, frame, typed:
        np.testing.assert_array_equal(estimator.predict(given), pl.read_parquet(output)["score"])
