import json

import pytest

from experiments.benchmarks.large import PARTS, main


@pytest.mark.parametrize("part", PARTS)
def test_each_part_trains(part, capsys):
    if "xgboost" in part:
        pytest.importorskip("xgboost", "3.2")
    assert main([part, "--device", "cpu", "--rows", "1500", "--rounds", "1"]) == 0
    last = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert last["leaves"] > 1
