"""A run's result in a few words, for its name, its first tags and its description."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from pipelines.records.tracking.keys import lead_metric, part_of, storable

NAME, COLOR = "mlflow.runName", "mlflow.runColor"
_RED = "#c4312b"
_ID_DIGITS = 4
_LONGEST_PART = 80
_MOST_SEGMENTS = 6
_BEFORE_SETTINGS = " · "


def refusals(summary: Mapping[str, Any]) -> list[str]:
    """Why the gate stayed shut, or the registry did not take a model that passed it."""
    if failures := part_of(summary, "gate", "holds").get("failures"):
        return list(failures)
    return [summary["promotion"]] if "promotion" in summary and "promoted" not in summary else []


def name_tags(name: str, run_id: str, summary: Mapping[str, Any]) -> dict[str, str]:
    """Such as `Better 3f2a: ndcg@10 +0.0165 · depth=8`. `name` may be from an earlier call.

    MLflow's table shows only a name's start, and a run's page shows the name above all else.
    """
    mark, (head, _, settings) = run_id[:_ID_DIGITS], name.partition(_BEFORE_SETTINGS)
    settings = settings if settings and mark in head else name
    comparison, reasons = part_of(summary, "comparison", "top_losses"), refusals(summary)
    head = mark
    if reasons:
        head = f"Refused {mark}: {reasons[0].partition('. ')[0].rstrip('.')}"
    elif verdict := comparison.get("verdict"):
        word = "promoted" if "promoted" in summary else verdict["outcome"]
        head = f"{word.capitalize()} {mark}: {_changes(comparison)}"
    elif searched := search_verdict(summary):
        head = f"{mark}: {searched[0].partition('. ')[0].partition(' (')[0].rstrip('.')}"
    parts = " ".join(head.replace("·", " ").split()), settings
    named = {NAME: storable(_BEFORE_SETTINGS.join(map(_brief, parts)))}
    return named | ({COLOR: _RED} if reasons else {})


def verdict_tags(summary: Mapping[str, Any], config: Mapping[str, Any]) -> dict[str, Any]:
    """On a laptop, a run's page shows its tags above its description."""
    verdict = part_of(summary, "comparison", "top_losses").get("verdict") or {}
    reasons, searched = refusals(summary), next(iter(search_verdict(summary)), None)
    text = f"Refused: {'; '.join(reasons)}" if reasons else verdict.get("text") or searched
    tags = {"verdict": text or scores_text(summary, config)}
    return tags | {f"segment.{n}": line for n, line in enumerate(segment_lines(summary, config), 1)}


def search_verdict(summary: Mapping[str, Any]) -> list[str]:
    """The lines of what a tuning or an ablation found."""
    found = part_of(summary, "tuning", "best_trial") or part_of(summary, "ablation", "keep")
    return found.get("verdict", "").splitlines()


def scores_text(summary: Mapping[str, Any], config: Mapping[str, Any]) -> str | None:
    """The leading metric on each split, such as `ndcg@10: train 0.9452, valid 0.8857`."""
    name = (lead := lead_metric(summary, config)) and lead.partition(".")[2]
    scores = [
        f"{split} {values[name]:.4f}"
        for split, values in (summary["metrics"].items() if lead else ())
        if isinstance(values, Mapping) and isinstance(values.get(name), float)
    ]
    return f"{name}: {', '.join(scores)}" if scores else None


def segment_lines(summary: Mapping[str, Any], config: Mapping[str, Any]) -> list[str]:
    """The first few: those that lose to the baseline, and then the largest."""
    comparison, found = part_of(summary, "comparison", "top_losses"), []
    for segment in comparison.get("segments") or ():
        change = segment["metrics"][comparison["verdict"]["metric"]]["difference"]
        text = f"{segment['outcome'].replace('_', ' ')}, {change:+.4f}"
        order = segment["outcome"] != "worse", -segment["queries"]
        found.append((order, f"{segment['column']} = {segment['value']}: {text}"))
    split, _, name = (lead_metric(summary, config) or "").partition(".")
    split = "test" if part_of(summary, "segments", "test") else split
    columns = {} if found else part_of(summary, "segments", split).get(split, {})
    found += [
        ((True, -own["queries"]), f"{column} = {value}: {split} {name} {own[name]:.4f}")
        for column, values in columns.items()
        for value, own in values.items()
        if own.get(name) is not None
    ]
    return [line for _, line in sorted(found)[:_MOST_SEGMENTS]]


def _changes(comparison: Mapping[str, Any]) -> str:
    """Such as `ndcg@10 +0.0165; segments: 1 worse, 2 better`."""
    name = comparison["verdict"]["metric"]
    difference = comparison["metrics"][name]["difference"]
    text = name if difference is None else f"{name} {difference:+.4f}"
    counts = Counter(segment["outcome"] for segment in comparison.get("segments") or ())
    tested = [f"{counts[word]} {word}" for word in ("worse", "better", "unclear") if counts[word]]
    return f"{text}; segments: {', '.join(tested)}" if tested else text


def _brief(text: str) -> str:
    return text if len(text) <= _LONGEST_PART else f"{text[: _LONGEST_PART - 1]}…"
