"""Under which keys MLflow gets a run's settings and results."""

import json
import re
from collections.abc import Mapping
from typing import Any

from stages.core.names import flattened

LONGEST_KEY = 250
_RANKED_SPLITS = ("held_out", "valid", "test", "train")
_LONGEST_TEXT = 6000
# Logged otherwise, or too long to be read as tags. On a laptop, every tag stands above the results.
_NOT_TAGS = {
    *("version", "run_id", "metrics", "stages", "tracking", "result", "segments", "search"),
    *("position_bias", "position_bias_of_misses", "clicks_by_position", "metrics_with_relevant"),
    *("data_summary", "data_warnings", "warning", "warnings", "notes", "memory", "memory_plan"),
    *("baseline", "queries_without_relevant", "promotion"),
}
_TAGS_OF_PARTS = {
    "comparison": ("model", "baseline", "split", "verdict.outcome"),
    "gate": ("holds",),
    "ablation": ("keep", "metric", "margin"),
    "tuning": ("metric", "trials", "best_trial"),
}
_MODEL_KEYS = ("objective", "tree", "sampling", "rounds", "early_stopping_rounds", "seed")
_ILLEGAL_IN_KEY = re.compile(r"[^\w\-. ]")


def legal_key(key: str) -> str:
    """MLflow drops a whole batch for one key such as ndcg@10."""
    return _ILLEGAL_IN_KEY.sub("_", key.replace("@", "_at_"))[:LONGEST_KEY]


def storable(text: str) -> str:
    """A file's name may hold bytes that are no Unicode, which a store refuses."""
    return text.encode(errors="replace").decode()


def part_of(summary: Mapping[str, Any], key: str, field: str) -> Mapping[str, Any]:
    """Empty if a user's own pipeline has put something else under one of Rankline's keys."""
    part = summary.get(key)
    return part if isinstance(part, Mapping) and field in part else {}


def curve_key(curve: str, metric: str) -> str:
    return legal_key(f"by_round.{curve}.{metric}")


def as_texts(tree: Mapping[str, Any]) -> dict[str, str]:
    return {legal_key(key): _text(value) for key, value in flattened(tree).items()}


def as_params(settings: Mapping[str, Any]) -> dict[str, str]:
    """Those without a value come last, since MLflow's page lists them as they were logged."""
    return dict(sorted(as_texts(settings).items(), key=lambda param: param[1] in ("null", "[]")))


def lead_metric(summary: Mapping[str, Any], config: Mapping[str, Any]) -> str | None:
    """The one that a sweep would rank the run by."""
    metrics = flattened(summary.get("metrics", {}))
    if (chosen := (config.get("sweep") or {}).get("metric")) in metrics:
        return chosen
    return first_held_out(metrics)


def first_held_out(metrics: Mapping[str, Any]) -> str | None:
    held_out = (key for split in _RANKED_SPLITS for key in metrics if key.startswith(f"{split}."))
    return next(held_out, next(iter(metrics), None))


def final_metrics(summary: Mapping[str, Any], config: Mapping[str, Any]) -> dict[str, float]:
    """The lead comes first, because MLflow's comparison opens on the first that was logged."""
    finals: dict[str, Any] = {lead_metric(summary, config) or "": None}
    finals |= flattened(summary.get("metrics", {}))
    finals |= flattened({"with_relevant": summary.get("metrics_with_relevant")})
    comparison = part_of(summary, "comparison", "top_losses")
    for name, found in comparison.get("metrics", {}).items():
        # Beside a training run's own metrics, only the one that gives the verdict.
        if "metrics" not in summary or name == (comparison.get("verdict") or {}).get("metric"):
            ends = dict(
                zip(("interval_low", "interval_high"), found["interval"] or (), strict=False)
            )
            shown = {key: found[key] for key in ("difference", "p_value", "model", "baseline")}
            finals |= flattened(shown | ends, f"comparison.{name}.")
    return {legal_key(key): v for key, v in finals.items() if isinstance(v, int | float)}


def model_params(config: Mapping[str, Any]) -> dict[str, str]:
    settings = flattened({key: config[key] for key in _MODEL_KEYS if key in config})
    return as_texts({key: value for key, value in settings.items() if value not in (None, [])})


def result_tags(summary: Mapping[str, Any], manifest: Mapping[str, Any]) -> dict[str, str]:
    facts = {key: value for key, value in summary.items() if key not in _NOT_TAGS}
    for name, kept in _TAGS_OF_PARTS.items():
        if part := part_of(summary, name, kept[0]):
            facts[name] = {key: value for key, value in flattened(part).items() if key in kept}
    facts["seconds"] = json.dumps({name: s["seconds"] for name, s in summary["stages"].items()})
    facts |= {key: manifest[key] for key in ("libraries", "rng")}
    facts["code"] = {key: value for key, value in manifest["code"].items() if key != "files"}
    facts["digest"] = {name: stage["digest"] for name, stage in manifest["stages"].items()}
    return as_texts({k: v for k, v in flattened(facts).items() if v not in (None, [])})


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, default=str)
    return storable(text)[:_LONGEST_TEXT]
