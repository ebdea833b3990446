import pytest

from experiments.benchmarks import rounds
from experiments.benchmarks.real_tables import read_split
from stages.core.backend import open_backend


def test_a_split_has_whole_queries_and_only_plain_numeric_features(table_folder):
    split = read_split(table_folder / "tables/mine.parquet", "train", open_backend("cpu", 1))
    assert split.features.shape == (630, 2)
    assert split.query_sizes.tolist() == [9] * 70
    assert ((split.features[:, 0] > 0.7) == split.labels).all()


def test_the_ratio_is_to_the_faster_peer(table_folder, monkeypatch, capsys):
    monkeypatch.setenv("RANKLINE_TEST_DATA", str(table_folder))
    rounds.main(["--tables=mine", "--threads=1", "--rounds=3", "--repeats=1", "--profile"])
    lines = capsys.readouterr().out.splitlines()
    assert lines[2].split()[4:7] == ["rankline", "xgboost", "lightgbm"]
    ours, *peers, ratio = map(float, lines[3].split()[4:8])
    assert ratio == pytest.approx(min(peers) / ours, rel=0.02, abs=0.01)
    assert all(float(each) > 0.95 for each in lines[3].split()[8::2])
    assert any("build_histograms" in line for line in lines)


def test_a_missing_folder_or_table_is_named(table_folder, monkeypatch, capsys):
    monkeypatch.delenv("RANKLINE_TEST_DATA", raising=False)
    for arguments, said in ([], "set RANKLINE_TEST_DATA"), ([str(table_folder)], "ebnerd.parquet"):
        with pytest.raises(SystemExit):
            rounds.main(arguments)
        assert said in capsys.readouterr().err
