import json

import pytest

from experiments.benchmarks.large import main


@pytest.fixture
def steps(capsys):
    """Runs a part on a few rows, and gives its results by step."""

    def run(part):
        assert main([part, "--device", "cpu", "--rows", "1500", "--rounds", "1"]) == 0
        _, *results = map(json.loads, capsys.readouterr().out.splitlines())
        return {result["step"]: result for result in results}

    return run


def test_the_same_batches_give_one_model_however_they_are_held_and_xgboost_a_like_one(steps):
    pytest.importorskip("xgboost", "3.2")
    tenfold, redrawn = steps("tenfold"), steps("hundred-million")
    held = tenfold["in memory"]
    assert held["rows"] == redrawn["labels"]["rows"] == 1500
    assert held["pages_mb"] >= 1500 * 136 / 1e6
    streamed = tenfold["no page resident"], tenfold["a quarter of the pages resident"]
    assert {each["model_digest"] for each in (*streamed, redrawn["training"])} == {
        held["model_digest"]
    }
    assert held["leaves"] > 4
    assert steps("tenfold-xgboost")["training"]["leaves"] == pytest.approx(held["leaves"], rel=0.2)


def test_absent_counts_split_alike_as_zeros_and_as_missing(steps):
    zero, missing = (steps(f"sparse-{absent}")["training"] for absent in ("zero", "missing"))
    assert zero["leaves"] > 4
    assert zero["leaves"] == pytest.approx(missing["leaves"], rel=0.3)
    assert zero["model_digest"] != missing["model_digest"]
