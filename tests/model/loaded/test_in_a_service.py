"""A model in a process of its own: forked, without a home, and past a damaged cache."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from stages.core.backend.cupy_cache import spare_unwritable_cache
from stages.core.types import Schema
from stages.model import save_model
from tests.model.predict.forests import random_model
from tests.pipelines.commands import environment

FORKED = """
import multiprocessing, numpy as np, pandas as pd, polars as pl, pytest, rankline
from stages.model.serving.loader import _load_pyfunc

model, served = rankline.load("model.json", "cpu", 2), _load_pyfunc("model.json", {"threads": 2})
rows = np.random.default_rng(0).integers(2, size=(30_000, 2)) * 1.0
plain = pd.DataFrame({"a": [0.0, 1.0], "kind": ["x", "y"]})
untidy = pd.DataFrame({"A": ["0", "1"], "kind": [" x", "y "]})
calls = [(each.predict, X) for each in (model, served) for X in (rows, plain, untidy)]
calls += [(model.predict, pl.from_pandas(X.assign(other=1))) for X in (plain, untidy)]
expected = [predict(X).tolist() for predict, X in calls]
assert expected[1] == expected[2]

def child():
    with pytest.raises(rankline.UserError, match="lacks the training data's column 'a'"):
        model.predict(plain[["kind"]])
    assert [predict(X).tolist() for predict, X in calls] == expected

process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
process.start()
process.join(240)
assert process.exitcode == 0
"""
SCORE = """
import sys, numpy as np, pandas as pd, rankline
model = rankline.load("model.json", "cpu")
print(model.predict(np.eye(2)), model.predict(pd.DataFrame({"a": [1.0], "kind": ["x"]})))
print(*{"hydra", "mlflow", "omegaconf", "pipelines", "polars", "sklearn"} & set(sys.modules))
"""
# The cache is one mechanism for every kernel, so a small one stands for them all.
KERNEL = """
import numpy as np
from stages.model.predict.walk_cpu import start_margins
margins = np.zeros((1, 1), "f4")
start_margins(0, 1, margins, 1, 1, np.ones(1, "f4"), None)
print(int(margins[0, 0]), sum(start_margins.stats.cache_hits.values()))
"""


@pytest.fixture
def python(tmp_path):
    model, _ = random_model(np.random.default_rng(0), 2, 30, categorical=[1])
    schema = Schema(("a", "kind"), {1: ("x", "y")})
    save_model(replace(model, schema=schema), tmp_path / "model.json")

    def run(code, **variables):
        command, env = [sys.executable, "-c", code], environment() | variables
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_model_that_has_scored_works_in_a_forked_child(python):
    python(FORKED)


def test_loading_and_scoring_import_no_heavy_library(python):
    scores, heavy = python(SCORE).splitlines()
    assert scores
    assert heavy == ""


def test_kernels_run_where_nothing_can_be_written(python):
    nowhere = {"HOME": os.devnull, "XDG_CACHE_HOME": "", "NUMBA_CACHE_DIR": ""}
    assert python(KERNEL, **nowhere).split() == ["1", "0"]


def test_a_damaged_kernel_is_compiled_again_and_mended(python, tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    python(KERNEL, **cache)
    (file,) = (path for path in (tmp_path / "cache").rglob("*") if path.is_file())
    file.write_bytes(file.read_bytes()[:-100] + bytes(100))
    assert [python(KERNEL, **cache).split() for _ in range(2)] == [["1", "0"], ["1", "1"]]


@pytest.mark.parametrize("is_writable", [True, False])
def test_cupy_keeps_kernels_in_memory_only_if_it_must(monkeypatch, tmp_path, is_writable):
    folder = os.path.join(tmp_path if is_writable else os.devnull, "kernels")
    monkeypatch.setenv("CUPY_CACHE_DIR", folder)
    monkeypatch.setenv("CUPY_CACHE_IN_MEMORY", "0")
    spare_unwritable_cache()
    assert os.environ["CUPY_CACHE_IN_MEMORY"] == "01"[not is_writable]
    assert os.path.isdir(os.environ["CUPY_CACHE_DIR"])
