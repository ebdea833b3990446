import json

from experiments.benchmarks.serving import main


def test_both_libraries_give_like_scores_for_each_input(tmp_path, capsys):
    sizes = "--features 3 --depths 2 --trees 3 --queries 2 --training-rows 200 --repeats 1"
    assert main([*sizes.split(), "--no-starts", "--output", str(tmp_path / "times.json")]) == 0
    calls = json.loads((tmp_path / "times.json").read_text())["calls"]
    assert [call["input"] for call in calls] == ["NumPy", "pandas", "Polars"]
    assert {call["rankline_leaves"] for call in calls} == {calls[0]["lightgbm_leaves"]} == {12}
    (correlation,) = {round(call["correlation"], 6) for call in calls}
    assert correlation > 0.9
    speed_ups = [line.split()[-1] for line in capsys.readouterr().out.splitlines()[2:]]
    assert speed_ups == [f"{call['lightgbm_us'] / call['rankline_us']:.1f}" for call in calls]
