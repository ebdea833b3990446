"""Which metrics a run will have, and what two scores must share to be the same measure."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from stages.core.names import flattened
from stages.core.params import Config, build_params
from stages.core.store import load_value
from stages.core.stored_config import read_config
from stages.core.types import Evaluation
from stages.evaluation.names import METRICS, parse_metrics
from stages.objective import ObjectiveParams
from stages.objective.propensities import FLOOR


def is_built_in(metric: str) -> bool:
    return metric.partition("@")[0].rstrip("-") in METRICS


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
        "objective.ndcg_exp_gain": exponential if uses("ndcg", "dcg") else None,
        "objective.label_gain": settings.get("objective.label_gain")
        if uses("ndcg", "dcg")
        else None,
        "objective.huber_slope": settings.get("objective.huber_slope") or 1 if uses("mphe") else 1,
        "objective.propensity_floor": settings.get("objective.propensity_floor") or FLOOR,
        alphas: settings.get(alphas) if uses("quantile") else None,
    }


def measure_of(run_folder: Path, metric: str) -> dict[str, Any]:
    """For a sweep's leaderboard. `metric` has its split, as in valid.ndcg@10."""
    split, _, name = metric.partition(".")
    measure = definitions(flattened(read_config(run_folder)), [name])
    if (folder := run_folder / "evaluation" / split).is_dir():
        measure[f"the {split} queries, labels or weights"] = load_value(
            folder, Evaluation
        ).data_digest
    return measure


def metrics_of(config: Config) -> list[str] | None:
    """For a sweep: the run's metrics, as in valid.ndcg@10. None for an unknown pipeline."""
    pipeline = config["pipeline"]
    reported = ((pipeline.get("report") or {}).get("summary") or {}).get("metrics")
    if pipeline["name"] == "cv":
        splits = [*(f"fold_{n + 1}" for n in range(config["cv"]["folds"])), "held_out"]
    elif isinstance(reported, dict) and reported.keys() <= {"train", "valid", "test"}:
        splits = [split for split in reported if _may_have(split, config)]
    else:
        return None
    objective = build_params(ObjectiveParams, "objective", config, "config")
    usual = objective.objective.default_metric(objective.options())
    names = parse_metrics(config["metrics"] or [usual])
    return [f"{split}.{name.text}" for split in splits for name in names]


def _may_have(split: str, config: Config) -> bool:
    data, reader = config["data"], config["pipeline"]["nodes"].get(split) or {}
    if not ((data["train"] or data.get("sql")) and str(reader.get("stage")).startswith("stages.")):
        return True
    return any(data.get(key) for key in (split, f"{split}_fraction", f"{split}_from", "split"))
