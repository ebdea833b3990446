import json

from experiments.benchmarks.serving import main


def test_every_library_and_input_gives_the_same_scores(table_folder, capsys):
    sizes = "--tables mine --depth 2 --trees 30 --rows 600 1000 --repeats 1 --no-starts"
    output = table_folder / "times.json"
    assert main([str(table_folder), *sizes.split(), "--output", str(output)]) == 0
    calls = json.loads(output.read_text())["calls"]
    assert [call["features"] for call in calls] == ["numbers", "numbers", "all", "all"]
    for call, line in zip(calls, capsys.readouterr().out.splitlines()[2:], strict=True):
        ours, _, _, *peers = call["microseconds"].values()
        assert line.split()[-3] == f"{min(peers) / ours:.2f}"
        assert call["largest_difference"] < 1e-6
