"""What two scores must share to be the same measure."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from pipelines.names import flattened
from pipelines.store import load_value, read_json
from stages.types import Evaluation


def definitions(settings: dict[str, Any], metrics: Collection[str]) -> dict[str, Any]:
    """The settings that change what these metrics mean."""

    def uses(*prefixes: str) -> bool:
        return any(name.startswith(prefixes) for name in metrics)

    exponential = settings.get("objective.ndcg_exp_gain") is not False
    alphas, threshold = "objective.quantile_alpha", "evaluation.relevance_threshold"
    return {
        "evaluation.ties": settings.get("evaluation.ties"),
        threshold: settings.get(threshold) if uses("map", "pre", "recall", "mrr", "auc") else None,
        "evaluation.err_max_grade": settings.get("evaluation.err_max_grade") if uses("err") else 0,
        "objective.ndcg_exp_gain": exponential if uses("ndcg") else None,
        alphas: settings.get(alphas) if uses("quantile") else None,
    }


def measure_of(run_folder: Path, metric: str) -> dict[str, Any]:
    """For a sweep's leaderboard. `metric` has its split, as in valid.ndcg@10."""
    split, _, name = metric.partition(".")
    measure = definitions(flattened(read_json(run_folder / "config.json")), [name])
    if (folder := run_folder / "evaluation" / split).is_dir():
        measure[f"the {split} queries, labels or weights"] = load_value(
            folder, Evaluation
        ).data_digest
    return measure
