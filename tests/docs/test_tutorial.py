"""Follows docs/tutorial.md as a reader does, with a wheel installed outside the checkout."""

import json
import os
import re
import shutil
import signal
import site
import socket
import subprocess
import sys
import time
import venv
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest

xgboost = pytest.importorskip("xgboost")
for needed in "hatchling", "pip":
    pytest.importorskip(needed)

ROOT = Path(__file__).resolve().parents[2]
PAGE = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
PORT_ON_PAGE = "5001"


def blocks(language):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", PAGE, re.M | re.S)
    return [text for kind, text in fenced if kind == language]


@pytest.fixture
def environment(tmp_path):
    """That of a new virtual environment with the wheel, which borrows this one's dependencies."""
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    venv.create(tmp_path / "venv", symlinks=True)
    scripts, packages = tmp_path / "venv/bin", next(tmp_path.glob("venv/lib/*/site-packages"))
    install = [sys.executable, "-m", "pip", "--python", scripts / "python", "install", "--no-index"]
    subprocess.run([*install, "--no-deps", "--no-compile", *tmp_path.glob("*.whl")], check=True)
    # Python reads no .pth files in folders added this way, so an editable install stays unseen.
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    for tool in "mlflow", "uvicorn":
        (scripts / tool).write_text(f'#!/bin/sh\nexec python -m {tool} "$@"\n')
        (scripts / tool).chmod(0o755)
    kept = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "MLFLOW_TRACKING_URI")}
    return kept | {
        "PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}",
        "no_proxy": "127.0.0.1",
        # numba compiles again for each new path, and nothing would reuse this one's code.
        "NUMBA_CACHE_DIR": str(tmp_path / "numba"),
    }


class Reader:
    """Types the page's commands, with the ids that earlier ones printed."""

    def __init__(self, folder, environment):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.words = {PORT_ON_PAGE: str(self.port)}
        self._shell = {"shell": True, "cwd": folder, "env": environment, "text": True}

    def run(self, command):
        done = subprocess.run(self._typed(command), capture_output=True, timeout=900, **self._shell)
        assert done.returncode == 0, done.stderr
        return done.stdout

    @contextmanager
    def serving(self, command):
        server = subprocess.Popen(self._typed(command), start_new_session=True, **self._shell)
        try:
            deadline = time.monotonic() + 180
            while not self._listens():
                assert server.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.2)
            yield
        finally:
            if server.poll() is None:
                os.killpg(server.pid, signal.SIGTERM)
            server.wait()

    def _typed(self, command):
        return re.sub("|".join(self.words), lambda word: self.words[word[0]], command)

    def _listens(self):
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.mark.skipif(not shutil.which("curl"), reason="the tutorial uses curl")
def test_the_tutorial_runs_from_an_installed_wheel(environment, tmp_path):
    folder = tmp_path / "work"
    (folder / "experiments").mkdir(parents=True)
    names = re.findall(r"Save this as `(.*?)`", PAGE)
    for name, text in zip(names, blocks("python") + blocks("yaml"), strict=True):
        (folder / name).write_text(text, encoding="utf-8")
    make, train, sweep, compare, predict, explain, export, serve, ask = blocks("sh")
    reader = Reader(folder, environment)
    assert str(tmp_path / "venv") in reader.run("python -c 'import stages; print(stages.__file__)'")

    reader.run(make)
    trained = reader.run(train)
    (table,) = blocks("")
    assert table in trained
    reader.words["FIRST"] = re.search(r"^run +(\w{8})", trained, re.M)[1]
    leaders = re.findall(r"finished +(\w{8})$", reader.run(sweep), re.M)
    assert len(leaders) == 4
    reader.words["BEST"] = leaders[0]

    compared = reader.run(compare)
    assert "tree.max_depth" in compared
    low, high = re.search(r"ndcg@10 .* ([-+][\d.]+\d) to ([-+][\d.]+\d)", compared).groups()
    assert float(low) < 0 < float(high)

    for command in predict, explain, export:
        reader.run(command)
    new, scores, shap = (pl.read_csv(folder / f"{name}.csv") for name in ("new", "scores", "shap"))
    assert scores.columns == ["query_id", "doc_id", "score", "rank"]
    assert scores["query_id", "doc_id"].rows() == new["search", "product"].rows()
    sums = shap["bm25", "rating", "shop", "bias"].sum_horizontal()
    np.testing.assert_allclose(sums, scores["score"], atol=1e-5)

    booster = xgboost.Booster(model_file=folder / "model.json")
    shops = json.loads((folder / "model.json.check.json").read_bytes())["categories"]["shop"]

    def exported(rows):
        cells = [[row["bm25"], row["rating"], shops.index(row["shop"])] for row in rows]
        return booster.inplace_predict(np.array(cells, np.float32))

    assert new["rating"].has_nulls()
    np.testing.assert_allclose(exported(new.to_dicts()), scores["score"], atol=1e-5)

    with reader.serving(serve):
        answer = json.loads(reader.run(ask))
    asked = json.loads(re.search(r"-d '(.*)'", ask)[1])["dataframe_records"]
    np.testing.assert_allclose(answer["predictions"], exported(asked), atol=1e-5)
