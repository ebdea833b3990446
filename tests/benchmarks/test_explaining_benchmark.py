import json

import pytest


def test_both_explain_the_same_trees(tmp_path, capsys):
    pytest.importorskip("xgboost")
    from experiments.benchmarks.explaining import main

    sizes = "--device cpu --depths 3 --rounds 3 --rows 70 --training-rows 1000 --repeats 1"
    assert main([*sizes.split(), "--output", str(tmp_path / "times.json")]) == 0
    (result,) = json.loads((tmp_path / "times.json").read_text())["results"]
    assert 3 * 2 < result["leaves"] <= 3 * 2**3
    errors = ("difference", "rankline_sum_error", "xgboost_sum_error")
    assert max(result[key] for key in errors) < 1e-5
    depth, leaves, _, _, speed_up, *_ = capsys.readouterr().out.splitlines()[-1].split()
    assert (int(depth), int(leaves)) == (3, result["leaves"])
    assert speed_up == f"{result['xgboost_ms'] / result['rankline_ms']:.1f}"
