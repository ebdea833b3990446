import pytest

from experiments.benchmarks import whole_job


def test_the_table_has_both_sides_of_the_job_and_of_the_sweep(capsys, monkeypatch):
    pytest.importorskip("xgboost")
    monkeypatch.setattr(whole_job, "GRID", {"max_depth": (2, 3)})
    small = "--workload small --rows 500 --device cpu --rounds 2 --sweep-rounds 2 --repeats 1"
    whole_job.main([*small.split(), "--parts", "job", "sweep"])
    rows = dict(line[2:].split(" | ", 1) for line in capsys.readouterr().out.splitlines()[4:])
    assert {"XGBoost script", "XGBoost loop, 2 jobs of 2 rounds"} <= rows.keys()
    assert all("times as fast" in rows[name] for name in ("New data", "Sweep, 2 jobs of 2 rounds"))
