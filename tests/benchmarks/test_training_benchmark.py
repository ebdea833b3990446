import json

import numpy as np
import pytest
from sklearn.metrics import ndcg_score, roc_auc_score

from experiments.benchmarks import profile, training
from experiments.benchmarks.cases import Case
from experiments.benchmarks.measure import Method
from experiments.benchmarks.memory import PeakMemory
from experiments.benchmarks.quality import auc, ndcg
from experiments.benchmarks.table import comparison
from experiments.benchmarks.workloads import CLICK_SHARES, GRADE_SHARES, WORKLOADS, Source

TINY = ["--device", "cpu", "--threads", "1", "--rows", "2000", "--repeats", "1"]


def test_the_evaluator_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    sizes = rng.integers(8, 30, 40)
    labels = rng.integers(5, size=sizes.sum()).astype("f4")
    scores = labels + 2 * rng.normal(size=len(labels))
    queries = np.split(np.stack([2**labels - 1, scores]), sizes.cumsum()[:-1], axis=1)
    expected = np.mean([ndcg_score([gains], [found], k=10) for gains, found in queries])
    assert ndcg(scores, labels, sizes, 10) == pytest.approx(expected)
    tied, classes = scores.round(), (labels > 2).astype("f4")
    assert auc(tied, classes) == pytest.approx(roc_auc_score(classes, tied))


def test_ndcg_keeps_ties_in_input_order_and_scores_an_empty_query_one():
    value = ndcg(np.zeros(4), np.array([0, 1, 0, 0.0]), np.array([2, 2]), 10)
    assert value == pytest.approx((1 / np.log2(3) + 1) / 2)


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_is_seeded_and_has_its_shape(backend, name):
    workload = WORKLOADS[name].with_rows(6000)
    split = Source(workload, 0, backend).train()
    features = backend.to_host(split.features)
    assert features.shape == (6000, workload.features)
    assert np.isnan(features).mean() == pytest.approx(workload.missing_share, abs=0.01)
    again = Source(workload, 0, backend)
    assert (again.test().labels != split.labels).any()
    assert backend.to_host(again.train().features).tobytes() == features.tobytes()
    assert (Source(workload, 1, backend).train().labels != split.labels).any()
    shares = np.bincount(split.labels.astype(int)) / 6000
    grades = CLICK_SHARES if workload.logged else GRADE_SHARES
    np.testing.assert_allclose(shares, grades if workload.ranks else (0.47, 0.53), atol=0.01)
    if workload.ranks:
        assert split.query_sizes.sum() == 6000
        assert split.query_sizes.mean() == pytest.approx(workload.query_mean, rel=0.25)


def test_a_logged_workload_has_long_tails_and_many_equal_values(backend):
    features = backend.to_host(
        Source(WORKLOADS["feed"].with_rows(6000), 0, backend).train().features
    )
    commonest = [np.unique(column, return_counts=True)[1].max() / 6000 for column in features.T]
    assert np.median(commonest) > 0.4
    assert (features.max(axis=0) > 100 * features.mean(axis=0)).any()


def test_the_command_compares_trainers_and_writes_json(tmp_path, capsys):
    pytest.importorskip("xgboost")
    output = tmp_path / "results.json"
    arguments = ["--cases", "small:validation", "higgs", "--trainers", "rankline", "xgboost"]
    assert training.main([*TINY, *arguments, "--rounds=20", "--scoring", f"--output={output}"]) == 0
    results = json.loads(output.read_text())["results"]
    assert [result["trainer"] for result in results] == ["rankline"] * 2 + ["xgboost"] * 2
    for ours, theirs in zip(results[:2], results[2:], strict=True):
        assert ours["quality"] > 0.7
        assert ours["quality"] == pytest.approx(theirs["quality"], abs=0.03)
        assert ours["leaves"] == pytest.approx(theirs["leaves"], rel=0.15)
    assert {"build_ms", "scoring_ms"} <= results[1].keys()
    assert "small:validation  xgboost" in capsys.readouterr().out


def test_a_crash_or_a_hang_costs_one_case():
    method = Method("cpu", 1, rows=500, rounds=2, repeats=1, scoring=False)
    cases = [Case("absent", "plain"), Case("small", "plain")]
    crashed, measured = training.run_trainer("rankline", cases, method, time_limit=600)
    assert crashed["error"] == "ended with status 1"
    assert measured["leaves"] > 1
    stopped = training.run_trainer("rankline", cases, method, time_limit=0.001)
    assert [result["error"] for result in stopped] == ["no result in 0.001 s"] * 2


def test_the_table_averages_seeds_and_lists_failures():
    case = {"workload": "small", "scenario": "plain", "seed": 0}
    times = [("rankline", 1.0), ("rankline", 3.0), ("xgboost", 9.0)]
    results = [{**case, "trainer": trainer, "round_ms": ms} for trainer, ms in times]
    lines = comparison([*results, {**case, "trainer": "lightgbm", "error": "hung"}]).splitlines()
    assert lines[2].split() == ["small:plain", "xgboost", "9.000", "4.50"]
    assert lines[3] == "small:plain lightgbm, seed 0: hung"


def test_an_unknown_case_is_named(capsys):
    with pytest.raises(SystemExit):
        training.main(["--cases", "small:plian"])
    assert "'plian' is not one of plain" in capsys.readouterr().err


def test_the_profile_gives_a_kernel_its_time_and_floor(capsys):
    profile.main(["--rows=2000", "--cases=small:validation", "--warm-rounds=1", "--repeats=1"])
    lines = capsys.readouterr().out.splitlines()
    stage, _, launches, ms, _, floor = next(x for x in lines if "walk_trees" in x).split()
    assert (stage, launches) == ("valid_update", "1")
    assert float(ms) > 0
    assert floor != "-"


@pytest.mark.gpu
def test_peak_memory_sees_an_allocation(cuda):
    with PeakMemory(cuda) as peak:
        held = cuda.zeros(200_000_000, np.uint8)
    assert peak.megabytes == pytest.approx(held.nbytes / 1e6, rel=0.2)
