import re

import pytest

from experiments.benchmarks import workflow

SMALL = "--workload small --rows 500 --device cpu --rounds 3 --sweep-rounds 2 --repeats 1"


def test_the_loop_is_measured_with_and_without_its_records(capsys):
    workflow.main(["overhead", *SMALL.split()])
    variants = re.findall(r"3 rounds with (.+): [\d.]+ s", capsys.readouterr().out)
    assert variants == ["neither", "checkpoints", "checkpoints and MLflow"]


def test_both_sides_of_the_sweep_run_the_same_jobs(capsys, monkeypatch):
    pytest.importorskip("xgboost")
    monkeypatch.setattr(workflow, "GRID", {"tree.max_depth": (2, 3)})
    workflow.main(["sweep", "xgboost", *SMALL.split()])
    printed = capsys.readouterr().out
    assert re.findall(r"(\w+): 2 jobs of 2 rounds", printed) == ["sweep", "xgboost"]
    assert "of which boosting" in printed
