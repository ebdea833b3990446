"""Lays out a run's graph from top to bottom: a row for each stage, and a lane for its edges."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Stage:
    """A node, or all the copies of one."""

    node: Mapping[str, Any]
    reads: set[str] = field(default_factory=set)
    timings: list[Mapping[str, Any]] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    """Those of `reads` that no longer path leads from."""
    row: int = 0
    lane: int = 0

    @property
    def seconds(self) -> float:
        return sum(timing["seconds"] for timing in self.timings)

    @property
    def body(self) -> dict[str, float]:
        """The stages that a loop repeats, and their seconds where those were measured."""
        measured = [timing.get("body_seconds", {}) for timing in self.timings]
        return {n: sum(each.get(n, 0) for each in measured) for n in self.node.get("body") or ()}


def lay_out(nodes: Mapping[str, Any], timings: Mapping[str, Any]) -> dict[str, Stage]:
    """`nodes` is a manifest's `graph`. Skipped stages are left out."""
    stages = _ordered(_merged(nodes, timings))
    last_reader = {source: name for name, stage in stages.items() for source in stage.sources}
    busy: set[int] = set()
    row = 0
    for name, stage in stages.items():
        # A stage keeps its lane down to its last reader.
        busy -= {stages[source].lane for source in stage.sources if last_reader[source] == name}
        stage.row, stage.lane = row, min(set(range(len(busy) + 1)) - busy)
        busy |= {stage.lane} if name in last_reader else set()
        row += 1 + len(stage.body)
    return stages


def _merged(nodes: Mapping[str, Any], timings: Mapping[str, Any]) -> dict[str, Stage]:
    """Copies such as `boost#1` and `boost#2` become one stage, `boost#`."""
    ran = [name for name in nodes if timings.get(name, {}).get("status", "skipped") != "skipped"]
    stages: dict[str, Stage] = {}
    merged = {name: "".join(name.partition("#")[:2]) for name in ran}
    for name, common in merged.items():
        stage = stages.setdefault(common, Stage(nodes[name]))
        stage.timings.append(timings[name])
        stage.reads |= {merged[source] for source in nodes[name]["reads"] if source in merged}
    return stages


def _ordered(stages: Mapping[str, Stage]) -> dict[str, Stage]:
    """In the order of running, as far as that puts each stage after its inputs."""
    earlier: dict[str, set[str]] = {}

    def before(name: str) -> set[str]:
        if name not in earlier:
            stage = stages[name]
            indirect = set[str]().union(*map(before, sorted(stage.reads)))
            stage.sources, earlier[name] = sorted(stage.reads - indirect), stage.reads | indirect
        return earlier[name]

    for name in stages:
        before(name)
    return {name: stages[name] for name in earlier}
