"""Draws a run's graph from left to right, with what each stage took."""

from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter
from statistics import fmean
from typing import Any

from stages.report.markup import Markup, svg, tag

_WIDTH, _HEIGHT, _ACROSS, _DOWN, _BODY_LINE = 112, 36, 26, 12, 14
_LEAST_WIDTH = 900
_LONGEST_NAME = 17


@dataclass(frozen=True)
class _Box:
    x: float
    y: float
    height: float

    @property
    def middle(self) -> float:
        return self.y + self.height / 2


def draw_graph(nodes: Mapping[str, Any], timings: Mapping[str, Any]) -> Markup:
    """`nodes` is a manifest's `graph`. Skipped stages are left out."""
    ran = {name for name, timing in timings.items() if timing["status"] != "skipped"}
    shown = {name: node for name, node in nodes.items() if name in ran}
    reads = {name: sorted(shown.keys() & node["reads"]) for name, node in shown.items()}
    boxes = _lay_out(shown, reads)
    slowest = max((timings[name]["seconds"] for name in shown), default=0) or 1
    parts = [_edge(boxes[source], boxes[name]) for name in shown for source in reads[name]]
    parts += [_node(name, shown[name], timings[name], boxes[name], slowest) for name in shown]
    width = max([_LEAST_WIDTH, *(box.x + _WIDTH + 1 for box in boxes.values())])
    height = max([0, *(box.y + box.height + 1 for box in boxes.values())])
    return svg(width, height, "The stages and their timings", parts)


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{1000 * seconds:.{1 if seconds < 0.01 else 0}f} ms"
    return f"{seconds:,.{2 if seconds < 100 else 0}f} s"


def _lay_out(nodes: Mapping[str, Any], reads: dict[str, list[str]]) -> dict[str, _Box]:
    """A node goes one column past its inputs, as level with them as its column allows."""
    column: dict[str, int] = {}
    for name in TopologicalSorter(reads).static_order():
        column[name] = 1 + max((column[source] for source in reads[name]), default=-1)
    boxes: dict[str, _Box] = {}
    for index in sorted(set(column.values())):
        names = [name for name in nodes if column[name] == index]
        names.sort(key=lambda name: fmean([boxes[source].middle for source in reads[name]] or [0]))
        heights = [_height(nodes[name]) for name in names]
        top = -(sum(heights) + _DOWN * (len(names) - 1)) / 2
        for name, height in zip(names, heights, strict=True):
            boxes[name] = _Box(1.0 + index * (_WIDTH + _ACROSS), top, height)
            top += height + _DOWN
    highest = min((box.y for box in boxes.values()), default=0)
    return {name: _Box(box.x, box.y - highest + 1, box.height) for name, box in boxes.items()}


def _height(node: Mapping[str, Any]) -> int:
    body = node.get("body") or {}
    return _HEIGHT + (_BODY_LINE * len(body) + 6 if body else 0)


def _edge(source: _Box, target: _Box) -> Markup:
    start, end = source.x + _WIDTH, target.x
    bend = (start + end) / 2
    path = (
        f"M{start:.0f} {source.middle:.0f}C{bend:.0f} {source.middle:.0f} "
        f"{bend:.0f} {target.middle:.0f} {end:.0f} {target.middle:.0f}"
    )
    return tag("path", d=path, class_="edge" if end - start <= _ACROSS else "edge far")


def _node(
    name: str, node: Mapping[str, Any], timing: Mapping[str, Any], box: _Box, slowest: float
) -> Markup:
    is_cached, left = timing["status"] == "cached", box.x + 8
    short = name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
    frame = {"x": box.x, "y": box.y, "width": _WIDTH, "height": box.height, "rx": 6}
    heat = f"{0.35 * timing['seconds'] / slowest:.2f}"
    parts = [
        tag("title", node.get("stage") or f"{name} repeats its stages each round"),
        tag("rect", **frame, class_="node cached" if is_cached else "node"),
        tag("rect", **frame, class_="bar", opacity=heat),
        tag("text", short, x=left, y=box.y + 15, class_="name strong"),
        tag("text", duration(timing["seconds"]) + ", cached" * is_cached, x=left, y=box.y + 29),
    ]
    for place, inner in enumerate(node.get("body") or {}):
        line = box.y + _HEIGHT + 10 + place * _BODY_LINE
        parts.append(tag("text", inner, x=left, y=line, class_="name"))
        if (seconds := timing.get("body_seconds", {}).get(inner)) is not None:
            parts.append(tag("text", duration(seconds), x=box.x + _WIDTH - 4, y=line, class_="end"))
    return tag("g", *parts)
