"""What a run of another release is held to: its trees and its metrics.

Everything between the data and those may have been renamed, rewired or dropped since, so only the
nodes that lead to them are loaded.
"""

from collections.abc import Iterator, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any

from pipelines.graph.nodes import Edge
from pipelines.records.report import plain
from stages.core.errors import UserError
from stages.core.names import flattened, mapping_at
from stages.core.store import read_json

_HELD_ENTRIES = ("model_digest", "model_digests", "metrics")
_SIDES = ("model", "baseline")
_FOLDS_IN_ONE_STAGE = "stages.analysis.comparison.cross_validate"
_SIDE_METRICS = {
    "stage": "stages.analysis.earlier_comparisons.side_metrics",
    "inputs": {"sides": "sides", "scored": "scored"},
    "params": ["evaluation", "metrics", "compare"],
}


def held_pipeline(pipeline: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a stored pipeline that leads to its trees and metrics, and reports only those."""
    pipeline = _with_todays_stages(pipeline)
    report = mapping_at("pipeline.report", pipeline.get("report"))
    entries = mapping_at("pipeline.report.summary", report.get("summary"))
    held = {key: entries[key] for key in _HELD_ENTRIES if entries.get(key)}
    report = {"summary": held, "curves": report.get("curves")}
    copies = mapping_at("pipeline.copies", pipeline.get("copies"))
    nodes = mapping_at("pipeline.nodes", pipeline.get("nodes"))
    waiting = [*flattened(report).values(), *flattened(copies).values()]
    waiting += copies.get("once") or ()
    waiting += mapping_at("pipeline.members", pipeline.get("members")).get("own") or ()
    needed: set[str] = set()
    for text in waiting:
        for name in Edge.parse("pipeline", text).nodes - needed if isinstance(text, str) else ():
            needed.add(name)
            waiting += _edges_into(mapping_at(f"pipeline.nodes.{name}", nodes.get(name)))
    kept = {name: spec for name, spec in nodes.items() if name in needed}
    return {**pipeline, "nodes": kept, "report": report}


def recorded_results(folder: Path) -> dict[str, Any]:
    """The model digests and metrics in a run's summary, by dotted key."""
    summary = read_json(folder / "summary.json")
    held = {key: summary[key] for key in _HELD_ENTRIES if summary.get(key)}
    if not held and summary.get("comparison"):
        metrics = summary["comparison"]["metrics"]
        held["metrics"] = {side: {name: m[side] for name, m in metrics.items()} for side in _SIDES}
    if not held:
        raise UserError(
            f"{folder} is of another release, which is held only to its trees and metrics, and its "
            "summary has neither. Replay it with the release that made it."
        )
    return flattened(held)


def different_results(
    folder: Path, summary: Mapping[str, Any], curves: Mapping[str, Mapping[str, list[float]]]
) -> Iterator[str]:
    """The model first, then each round, then each metric. What is new in this release passes."""
    now = flattened(plain(summary))
    changed = {key: then for key, then in recorded_results(folder).items() if now.get(key) != then}
    if any(key.startswith("model_digest") for key in changed):
        yield "its trees differ"
    history, curves_now = flattened(read_json(folder / "history.json")), flattened(plain(curves))
    for key, then in history.items():
        pairs = zip_longest(then, curves_now.get(key, ())) if isinstance(then, list) else ()
        yield from (f"{key} differs in round {n}" for n, (a, b) in enumerate(pairs) if a != b)
    yield from (f"{key} was {then}, and is now {now.get(key)}" for key, then in changed.items())


def _with_todays_stages(pipeline: Mapping[str, Any]) -> Mapping[str, Any]:
    """Today's graph stands in for the two whose stages are gone. A user's own nodes stay."""
    nodes = mapping_at("pipeline.nodes", pipeline.get("nodes"))
    stages = {name: str(spec.get("stage")) for name, spec in nodes.items() if spec}
    is_comparison = pipeline.get("name") == "compare"
    if not is_comparison and _FOLDS_IN_ONE_STAGE not in stages.values():
        return pipeline
    from pipelines.config import compose

    today = compose(["pipeline=compare" if is_comparison else "pipeline=cv"])["pipeline"]
    own = {name: nodes[name] for name, stage in stages.items() if not stage.startswith("stages.")}
    today["nodes"] = {**nodes, **today["nodes"], **own}
    if is_comparison:
        today["nodes"]["side_metrics"] = _SIDE_METRICS
        today["report"] = {"summary": {"metrics": "side_metrics"}}
    return today


def _edges_into(spec: Mapping[str, Any]) -> list[Any]:
    return [
        text
        for key, text in flattened(spec).items()
        if key.split(".")[-2:-1] == ["inputs"] or key.endswith((".first", "first_round"))
    ]
