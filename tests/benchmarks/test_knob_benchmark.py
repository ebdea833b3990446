import json

import pytest

from experiments.benchmarks import knobs


def test_each_knob_trains_like_trees_in_both_trainers(tmp_path, capsys):
    pytest.importorskip("xgboost")
    chosen, output = (
        ["interactions", "200-categories", "10-classes", "sparse-512"],
        tmp_path / "out",
    )
    tiny = ["--device=cpu", "--threads=1", "--rows=1500", "--rounds=2", f"--output={output}"]
    assert knobs.main([*tiny, "--knobs", *chosen]) == 0
    lines, results = capsys.readouterr().out.splitlines()[2:], json.loads(output.read_text())
    for knob, line in zip(chosen, lines, strict=True):
        ours, theirs = results[knob]["rankline"], results[knob]["xgboost"]
        assert ours["leaves"] == pytest.approx(theirs["leaves"], rel=0.3)
        assert ours["quality"] == pytest.approx(theirs["quality"], abs=0.05)
        name, _, _, times_faster, *_ = line.split()
        assert (name, times_faster) == (knob, f"{theirs['round_ms'] / ours['round_ms']:.1f}")


def test_a_failed_case_is_named_below_the_table():
    failed = {"base": {"rankline": {"error": "no result in 5 s"}, "xgboost": {}}}
    assert knobs.table(failed).splitlines()[1:] == ["base, rankline: no result in 5 s"]
