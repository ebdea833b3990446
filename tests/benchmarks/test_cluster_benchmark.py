import json

import pytest


def test_two_workers_match_one_process(tmp_path):
    pytest.importorskip("distributed")
    from experiments.benchmarks.cluster import main

    output = tmp_path / "results.json"
    assert main(["--workers", "2", "--rows", "600", "--rounds", "1", "--output", str(output)]) == 0
    alone, together = json.loads(output.read_text())
    assert together["model_digest"] == alone["model_digest"]
    assert together["valid"] == alone["valid"]
    assert 0 < alone["valid"]["ndcg@10"] < 1
    assert together["merged_bytes_per_round"] > 0
