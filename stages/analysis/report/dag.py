"""Draws a run's graph from top to bottom: a line for each stage, with what it took."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import Any

from stages.analysis.report.charts import shortened
from stages.analysis.report.markup import Markup, svg, tag

_WIDTH, _ROW, _LANE, _BAR = 360, 18, 12, 56
_WIDEST_LANES = 84
_LONGEST_NAME = 22


@dataclass
class _Stage:
    """A node, or all the copies of one."""

    node: Mapping[str, Any]
    reads: set[str] = field(default_factory=set)
    timings: list[Mapping[str, Any]] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return sum(timing["seconds"] for timing in self.timings)


def draw_graph(nodes: Mapping[str, Any], timings: Mapping[str, Any]) -> Markup:
    """`nodes` is a manifest's `graph`. Skipped stages and implied edges are left out."""
    stages = _merged(nodes, timings)
    reads = _direct_reads(stages)
    tops, height = {}, 0
    for name in reads:
        tops[name] = height
        height += _ROW * (1 + len(stages[name].node.get("body") or {}))
    lanes = _lanes(reads)
    count = max(lanes.values(), default=0) + 1
    step = min(_LANE, _WIDEST_LANES / count)
    dots = {name: (6.0 + step * lanes[name], tops[name] + _ROW / 2) for name in reads}
    slowest = max((stage.seconds for stage in stages.values()), default=0) or 1
    parts = [_edge(dots[source], dots[name]) for name in reads for source in reads[name]]
    parts += [_row(name, stages[name], dots[name], 12.0 + step * count, slowest) for name in reads]
    return svg(_WIDTH, height, "The stages and their timings", parts)


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{1000 * seconds:.{1 if seconds < 0.01 else 0}f} ms"
    return f"{seconds:,.{2 if seconds < 100 else 0}f} s"


def _merged(nodes: Mapping[str, Any], timings: Mapping[str, Any]) -> dict[str, _Stage]:
    """Copies such as `boost#1` and `boost#2` become one stage, `boost#`."""
    ran = [name for name in nodes if timings.get(name, {}).get("status", "skipped") != "skipped"]
    stages: dict[str, _Stage] = {}
    merged = {name: "".join(name.partition("#")[:2]) for name in ran}
    for name, common in merged.items():
        stage = stages.setdefault(common, _Stage(nodes[name]))
        stage.timings.append(timings[name])
        stage.reads |= {merged[source] for source in nodes[name]["reads"] if source in merged}
    return stages


def _direct_reads(stages: Mapping[str, _Stage]) -> dict[str, list[str]]:
    """In the order of running, as far as that puts each stage after its inputs."""
    earlier: dict[str, set[str]] = {}
    for name in TopologicalSorter({n: stage.reads for n, stage in stages.items()}).static_order():
        earlier[name] = stages[name].reads.union(*(earlier[s] for s in stages[name].reads))
    direct: dict[str, list[str]] = {}

    def place(name: str) -> None:
        if name not in direct:
            reads = stages[name].reads
            sources = sorted(reads.difference(*(earlier[source] for source in reads)))
            for source in sources:
                place(source)
            direct[name] = sources

    for name in stages:
        place(name)
    return direct


def _lanes(reads: Mapping[str, list[str]]) -> dict[str, int]:
    """A stage keeps its lane down to its last reader."""
    last_reader = {source: name for name, sources in reads.items() for source in sources}
    lanes: dict[str, int] = {}
    busy: set[int] = set()
    for name, sources in reads.items():
        busy -= {lanes[source] for source in sources if last_reader[source] == name}
        lanes[name] = min(set(range(len(busy) + 1)) - busy)
        busy |= {lanes[name]} if name in last_reader else set()
    return lanes


def _edge(source: tuple[float, float], target: tuple[float, float]) -> Markup:
    (x, top), (end, y) = source, target
    bend = f"C{x:.0f} {y - 3:.0f} {end:.0f} {y - 9:.0f} {end:.0f} {y:.0f}"
    path = f"M{x:.0f} {top:.0f}V{y - 12:.0f}{bend}"
    return tag("path", d=path, class_="edge")


def _row(name: str, stage: _Stage, dot: tuple[float, float], left: float, slowest: float) -> Markup:
    name = name.removesuffix("#")
    is_cached = all(timing["status"] == "cached" for timing in stage.timings)
    short = shortened(name, _LONGEST_NAME)
    copies = f" ×{len(stage.timings)}" if len(stage.timings) > 1 else ""
    about = stage.node.get("stage") or f"{name} repeats its stages each round"
    reads = f"; reads {', '.join(sorted(stage.reads)).replace('#', '')}" if stage.reads else ""
    time = duration(stage.seconds) + ", cached" * is_cached
    parts = [
        tag("title", about + reads),
        tag("circle", cx=dot[0], cy=dot[1], r=3.5, class_="node cached" if is_cached else "node"),
        tag("text", short + copies, x=left, y=dot[1] + 4, class_="name"),
        *_timing(time, stage.seconds / slowest, dot[1]),
    ]
    for place, inner in enumerate(stage.node.get("body") or {}, 1):
        y = dot[1] + place * _ROW
        parts.append(tag("text", inner, x=left + 12, y=y + 4))
        if seconds := sum(timing.get("body_seconds", {}).get(inner, 0) for timing in stage.timings):
            parts += _timing(duration(seconds), seconds / slowest, y)
    return tag("g", *parts)


def _timing(text: str, share: float, y: float) -> list[Markup]:
    start = _WIDTH - _BAR
    return [
        tag("text", text, x=start - 6, y=y + 4, class_="end"),
        tag("rect", x=start, y=y - 5, width=_BAR * float(share), height=10, rx=2, class_="bar"),
    ]
