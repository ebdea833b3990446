import pytest

pytest.importorskip("xgboost")

from experiments.benchmarks.public_sets import compare


@pytest.mark.parametrize("name", ["mq2008", "higgs_sample", "dermatology", "california_housing"])
def test_quality_is_level_with_xgboosts(public_data, cpu, name):
    ours, theirs = compare(name, public_data, seeds=2, rounds=15, backend=cpu).mean(0)
    assert ours == pytest.approx(theirs, rel=0.02)
