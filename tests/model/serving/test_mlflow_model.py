"""A run's model loads, registers and serves in the real MLflow."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import mlflow
import numpy as np
import pandas
import pytest

from stages.model.loaded import load
from tests.analysis.comparison.runs import run
from tests.model.serving.typed_tables import requests, trained, typed_table

ROOT = Path(__file__).resolve().parents[3]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    size = np.where(rng.random(300) < 0.2, np.nan, rng.normal(size=300))
    shop, clicks = rng.choice(["north", "süd", "east"], 300), rng.integers(9, size=300)
    label = ((shop == "süd") ^ (size > 0) ^ (clicks > 6)).astype(int)
    return pandas.DataFrame({"größe: <b>": size, "shop": shop, "clicks": clicks, "label": label})


@pytest.fixture(scope="module")
def tracked(frame, tmp_path_factory):
    home = tmp_path_factory.mktemp("serving")
    frame.to_csv(home / "train.csv", index=False)
    uri = f"sqlite:///{home}/mlflow.db"
    settings = ["objective.name=binary:logistic", "rounds=5", "tracking.enabled=true"]
    summary = run(home, f"data.train={home}/train.csv", *settings, f"tracking.uri={uri}")
    return summary | {"uri": uri}


@pytest.fixture
def expected(tracked, frame):
    return load(tracked["run_dir"], "cpu").predict(frame.drop(columns="label"))


def test_it_loads_from_the_run_and_the_registry(tracked, frame, expected):
    mlflow.set_tracking_uri(tracked["uri"])
    try:
        address = f"runs:/{tracked['run_id']}/model"
        version = mlflow.register_model(address, "ranker").version
        models = [mlflow.pyfunc.load_model(uri) for uri in (address, f"models:/ranker/{version}")]
    finally:
        mlflow.set_tracking_uri(None)
    for model in models:
        assert model.predict(frame[frame.columns[::-1]]).tolist() == expected.tolist()
    margins = model.predict(frame, params={"output_margin": True})
    np.testing.assert_allclose(1 / (1 + np.exp(-margins)), expected, atol=1e-6)
    inputs = model.metadata.signature.inputs
    assert inputs.input_names() == list(frame.columns[:3])
    assert [spec["type"] for spec in inputs.to_dict()] == ["double", "any", "any"]
    with pytest.raises(mlflow.MlflowException, match="missing inputs"):
        model.predict(frame.drop(columns="shop"))


@pytest.mark.parametrize(
    "kinds",
    [{"shop": "category"}, {"clicks": "Int64", "shop": "string"}, {"clicks": "float32"}],
)
def test_it_takes_columns_of_each_type_with_gaps(kinds, tracked, frame):
    given = frame.drop(columns="label").astype(kinds)
    given.loc[::7, list(kinds)] = None
    expected = load(tracked["run_dir"], "cpu").predict(given)
    model = mlflow.pyfunc.load_model(f"{tracked['run_dir']}/model")
    assert model.predict(given).tolist() == expected.tolist()
    assert model.predict(given[:1]).tolist() == expected[:1].tolist()


def test_its_requirements_name_a_wheel_in_the_folder_that_scores_alone(tracked, tmp_path):
    folder = Path(tracked["run_dir"], "model")
    *pinned, wheel = (folder / "requirements.txt").read_text().split()
    assert {f"numpy=={np.__version__}", f"mlflow=={mlflow.__version__}"} <= set(pinned)
    assert not any("rankline" in requirement for requirement in pinned)
    install = [sys.executable, "-m", "pip", "install", "--no-index", "--no-compile", "--target"]
    subprocess.run([*install, tmp_path, wheel], cwd=folder, check=True, capture_output=True)
    script = (
        "import sys, pandas, stages; sys.modules.update(pipelines=None, rankline=None);"
        "from stages.model.serving.loader import _load_pyfunc;"
        "row = pandas.DataFrame({'größe: <b>': [0.5], 'shop': ['süd'], 'clicks': [7]});"
        "print(stages.__file__, _load_pyfunc(sys.argv[1]).predict(row).shape)"
    )
    command = [sys.executable, "-c", script, folder / "model.json"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert printed == f"{tmp_path}/stages/__init__.py (1,)\n"


def test_a_model_of_libsvm_text_takes_arrays_and_frames(tmp_path):
    rows = np.random.default_rng(0).random((200, 2)).astype(np.float32)
    lines = [f"{int(a > b)} qid:{n // 10} 1:{a} 2:{b}" for n, (a, b) in enumerate(rows)]
    (tmp_path / "train.txt").write_text("\n".join(lines))
    folder = run(tmp_path, f"data.train={tmp_path}/train.txt", "rounds=3")["run_dir"]
    model, expected = mlflow.pyfunc.load_model(f"{folder}/model"), load(folder, "cpu").predict(rows)
    named = pandas.DataFrame({"f2": rows[:, 1], "f1": rows[:, 0]})
    for given in (rows, rows.astype(np.float64), pandas.DataFrame(rows), named):
        assert model.predict(given).tolist() == expected.tolist()


def test_a_real_server_takes_every_type_as_json_and_as_csv(tmp_path):
    table = typed_table(7)
    folder = trained(table, tmp_path / "train.parquet").folder
    expected = load(folder, "cpu").predict(table).tolist()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "models", "serve", "--env-manager", "local"]
    command += ["-m", str(folder / "model"), "-h", "127.0.0.1", "-p", str(port)]
    environment = os.environ | {
        "MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db",
        "PYTHONPATH": str(ROOT),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }

    def ask(body, kind):
        address = f"http://127.0.0.1:{port}/invocations"
        request = urllib.request.Request(address, body.encode(), {"Content-Type": kind})
        with direct.open(request, timeout=180) as response:
            return json.load(response)["predictions"]

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    server = subprocess.Popen(command, env=environment, cwd=tmp_path, start_new_session=True)
    try:
        deadline = time.monotonic() + 180
        while not _listens(port):
            assert server.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.2)
        for name, request in requests(table).items():
            assert ask(*request) == expected, name
        records = json.loads(table.drop_nulls("serial").write_json())
        for change, cause in (
            ({"seen": 1_790_000_000}, "bare number"),
            ({"serial": None}, "as text"),
        ):
            body = json.dumps({"dataframe_records": [records[0] | change, records[1]]})
            with pytest.raises(urllib.error.HTTPError) as refusal:
                ask(body, "application/json")
            with refusal.value as response:
                assert cause in response.read().decode()
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
