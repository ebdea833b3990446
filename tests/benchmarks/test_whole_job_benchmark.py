import polars as pl
import pytest

from experiments.benchmarks import whole_job
from experiments.benchmarks.quality import ndcg
from stages.core.store import read_json


def test_both_sides_do_the_same_job_and_the_table_divides_their_times(
    tmp_path, capsys, monkeypatch
):
    xgboost = pytest.importorskip("xgboost")
    monkeypatch.setattr(whole_job, "GRID", {"max_depth": (2, 3), "learning_rate": (0.2,)})
    small = "--workload small --rows 500 --device cpu --rounds 2 --sweep-rounds 2 --repeats 1"
    whole_job.main([*small.split(), "--parts", "job", "sweep", "--folder", str(tmp_path)])
    lines = (line.split("|")[1:4] for line in capsys.readouterr().out.splitlines()[4:])
    rows = {name.strip(): (value.split()[0], beside.split()) for name, value, beside in lines}
    for ours, theirs, rounding in (
        ("New data", "XGBoost script", 0.005),
        ("Sweep, 2 jobs of 2 rounds", "XGBoost loop, 2 jobs of 2 rounds", 0.05),
    ):
        seconds, baseline, times = map(float, (rows[ours][0], rows[theirs][0], rows[ours][1][0]))
        least, most = ((baseline + r) / (seconds - r) for r in (-rounding, rounding))
        assert least - 0.05 <= times <= most + 0.05

    summaries = {}
    for file in tmp_path.glob("home/*/summary.json"):
        if (summary := read_json(file))["rounds"] == 2:
            tree = read_json(file.with_name("config.json"))["tree"]
            summaries.setdefault((tree["max_depth"], tree["min_child_weight"]), []).append(summary)
    assert summaries.keys() == {(8, 1), (8, 2), (2, 1), (3, 1)}
    tracked, untracked = summaries[8, 1]
    assert tracked["model_digest"] == untracked["model_digest"]
    # New data is timed without the cache, and a changed setting with it.
    assert {run["stages"]["cuts"]["status"] for run in (tracked, untracked)} == {"ran"}
    assert summaries[8, 2][0]["stages"]["cuts"]["status"] == "cached"

    # XGBoost's script leaves the model of its last job.
    booster = xgboost.Booster(model_file=tmp_path / "xgboost.json")
    test = pl.read_parquet(tmp_path / "test.parquet")
    scores = booster.inplace_predict(test.drop("label", "qid").to_numpy())
    sizes = test["qid"].unique_counts().to_numpy().astype(int)
    theirs = ndcg(scores, test["label"].to_numpy(), sizes, 10)
    assert booster.num_boosted_rounds() == 2
    assert summaries[3, 1][0]["metrics"]["test"]["ndcg@10"] == pytest.approx(theirs, abs=0.03)
