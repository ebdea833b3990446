import json

from experiments.benchmarks.serving import main


def test_each_input_is_timed_for_both_libraries(tmp_path, capsys):
    sizes = "--features 3 --depths 2 --trees 3 --queries 2 --training-rows 200 --repeats 1"
    assert main([*sizes.split(), "--no-starts", "--output", str(tmp_path / "times.json")]) == 0
    calls = json.loads((tmp_path / "times.json").read_text())["calls"]
    assert [call["input"] for call in calls] == ["NumPy", "pandas", "Polars"]
    assert {call["rankline_leaves"] for call in calls} == {calls[0]["lightgbm_leaves"]} == {12}
    assert "LightGBM µs" in capsys.readouterr().out
