import json

import pytest


def test_both_explain_the_same_trees(tmp_path, capsys):
    pytest.importorskip("xgboost")
    from experiments.benchmarks.explaining import main

    sizes = "--device cpu --depths 3 --rounds 3 --rows 70 --training-rows 1000 --repeats 1"
    assert main([*sizes.split(), "--output", str(tmp_path / "times.json")]) == 0
    (result,) = json.loads((tmp_path / "times.json").read_text())["results"]
    assert result["leaves"] > 3
    assert max(result["difference"], result["rankline_sum_error"]) < 1e-5
    assert "XGBoost ms" in capsys.readouterr().out
