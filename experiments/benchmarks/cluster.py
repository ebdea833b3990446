"""Trains alone and on local Dask workers, and compares digests, times and bytes merged.

    python -m experiments.benchmarks.cluster [--workers 1 2] [--rows 100000] [--output FILE]

With one GPU, one worker merges by NCCL and two share the GPU through Dask. Exits with 1 if a digest
differs. Needs Dask and PyYAML, but not Hydra.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from experiments.benchmarks.cases import SCENARIOS, positive
from experiments.benchmarks.workloads import WORKLOADS, Source
from pipelines.job import run_pipeline
from stages.core.backend import Backend
from stages.core.types import Dataset, Queries, Schema, Targets

_CONF = Path(__file__).resolve().parents[2] / "conf"


@dataclass(frozen=True)
class RowsParams:
    rows: int
    held_out: bool = False


def web30k_rows(params: RowsParams, backend: Backend) -> Dataset:
    source = Source(WORKLOADS["web30k"].with_rows(params.rows), 0, backend)
    split = source.valid() if params.held_out else source.train()
    assert split.query_sizes is not None
    queries = Queries(np.r_[0, split.query_sizes.cumsum()])
    targets = Targets(len(split.labels), backend.to_device(split.labels), queries)
    names = tuple(map(str, range(split.features.shape[1])))
    return Dataset(split.features, targets, Schema(names))


def measure(workers: int | None, options: argparse.Namespace, home: str) -> dict[str, Any]:
    """`workers` is None for a run without a cluster."""
    files = ["cluster/dask.yaml"] if workers else []
    config = {
        "pipeline": {"name": "train", **yaml.safe_load((_CONF / "training.yaml").read_bytes())}
    }
    for file in files:
        config = _overlaid(config, yaml.safe_load((_CONF / file).read_bytes()))
    pipeline = config["pipeline"]
    # Run as a command, this module is __main__, which a worker knows as another.
    stage = "experiments.benchmarks.cluster.web30k_rows"
    pipeline["nodes"] |= {
        "train": {"stage": stage, "params": {"rows": options.rows}},
        "valid": {"stage": stage, "params": {"rows": options.rows // 4, "held_out": True}},
        "test": {"stage": stage, "params": {"rows": 1000, "held_out": True}},
    }
    pipeline["report"] = {
        "summary": {"model_digest": "model_digest", "valid": "valid_metrics.means"}
    }
    summary = run_pipeline(
        {
            **config,
            "home": home,
            "device": options.device,
            "rounds": options.rounds,
            "metrics": ["ndcg@10"],
            "tree": {"max_depth": SCENARIOS["plain"].max_depth},
            "sampling": {"subsample": 0.8},
            "cluster": {"workers": workers},
            "cache": {"enabled": False},
            "tracking": {"enabled": False},
        }
    )
    return {
        "device": summary["device_name"],
        **summary.get("cluster", {}),
        "model_digest": summary["model_digest"],
        "valid": summary["valid"],
        "loop_seconds": summary["stages"]["boost"]["seconds"],
    }


def _overlaid(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _overlaid(base.get(key), change) for key, change in changes.items()}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", nargs="+", type=positive, default=[1, 2])
    parser.add_argument("--rows", type=positive, default=120_000)
    parser.add_argument("--rounds", type=positive, default=10)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--output", type=Path, help="a JSON file for the results")
    options = parser.parse_args(arguments)
    results = []
    with tempfile.TemporaryDirectory() as home:
        for workers in (None, *options.workers):
            results.append(measure(workers, options, home))
            print(json.dumps(results[-1]), flush=True)
    if options.output:
        options.output.write_text(json.dumps(results, indent=2) + "\n")
    is_same = len({result["model_digest"] for result in results}) == 1
    print("The digests are equal." if is_same else "The digests differ.")
    return 0 if is_same else 1


if __name__ == "__main__":
    sys.exit(main())
