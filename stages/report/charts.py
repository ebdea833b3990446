"""Lines, histograms and bars as SVG."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from stages.report.markup import Markup, svg, tag

_WIDTH, _HEIGHT = 360, 190
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 12, 10, 34
_MOST_POINTS = 500
_BINS = 20
_LONGEST_NAME = 28

Scale = Callable[[float], float]


def learning_curve(name: str, values: Sequence[float | None], best: int | None) -> Markup:
    """`values` has one for each round, and `best` counts from 0."""
    points = [(index + 1, value) for index, value in enumerate(values) if value is not None]
    if not points:
        return tag("p", "No round had a finite value.")
    low, high = min(v for _, v in points), max(v for _, v in points)
    room = (high - low) * 0.08 or abs(high) * 0.01 or 1
    x, y, parts = _axes((0, len(values)), (low - room, high + room), "round", whole_x=True)
    drawn = [*points[: -1 : math.ceil(len(points) / _MOST_POINTS)], points[-1]]
    line = " ".join(f"{x(number):.1f},{y(value):.1f}" for number, value in drawn)
    parts.append(tag("polyline", points=line, class_="line"))
    number, value = next((p for p in points if p[0] - 1 == best), points[-1])
    hint = tag("title", f"{value:.4f} after round {number}")
    parts.append(tag("circle", hint, cx=x(number), cy=y(value), r=4, class_="mark"))
    return svg(_WIDTH, _HEIGHT, f"{name} by round", parts)


def histogram(name: str, values: np.ndarray, mean: float) -> Markup:
    """Of values from 0 to 1, with a line at their mean."""
    counts, edges = np.histogram(values.clip(0, 1), _BINS, (0, 1))
    x, y, parts = _axes((0, 1), (0, max(counts.max(), 1) * 1.05), name, whole_y=True)
    for count, start, end in zip(counts.tolist(), edges[:-1], edges[1:], strict=True):
        hint = tag("title", f"{count:,} queries from {start:.2f} to {end:.2f}")
        size = {"width": x(end) - x(start) - 1, "height": y(0) - y(count)}
        parts.append(tag("rect", hint, x=x(start) + 0.5, y=y(count), **size, class_="bar"))
    parts.append(tag("line", x1=x(mean), x2=x(mean), y1=_TOP, y2=y(0), class_="mean"))
    return svg(_WIDTH, _HEIGHT, f"Queries by {name}", parts)


def shares(label: str, names: Sequence[str], values: Sequence[float]) -> Markup:
    """A bar for each name, given its share of a whole."""
    shown = [n if len(n) <= _LONGEST_NAME else n[: _LONGEST_NAME - 1] + "…" for n in names]
    left, step = min(14 + 6.2 * max(map(len, shown)), _WIDTH / 2), 18
    unit = (_WIDTH - left - 44) / max(values)
    parts = []
    for place, (name, short, value) in enumerate(zip(names, shown, values, strict=True)):
        top, length = place * step, max(value * unit, 0.0)
        parts += [
            tag("text", tag("title", name), short, x=left - 6, y=top + 12, class_="end name"),
            tag("rect", x=left, y=top + 2, width=length, height=step - 5, rx=2, class_="bar"),
            tag("text", f"{value:.1%}", x=left + length + 5, y=top + 12),
        ]
    return svg(_WIDTH, step * len(names), label, parts)


def _axes(
    across: tuple[float, float],
    up: tuple[float, float],
    title: str,
    whole_x: bool = False,
    whole_y: bool = False,
) -> tuple[Scale, Scale, list[Markup]]:
    right, floor = _WIDTH - _RIGHT, _HEIGHT - _BOTTOM

    def x(value: float) -> float:
        return float(_LEFT + (value - across[0]) / (across[1] - across[0]) * (right - _LEFT))

    def y(value: float) -> float:
        return float(floor - (value - up[0]) / (up[1] - up[0]) * (floor - _TOP))

    parts = [tag("text", title, x=(_LEFT + right) / 2, y=_HEIGHT - 3, class_="middle")]
    for tick in _ticks(*up, whole_y):
        parts.append(tag("line", x1=_LEFT, x2=right, y1=y(tick), y2=y(tick), class_="grid"))
        parts.append(tag("text", f"{tick:g}", x=_LEFT - 5, y=y(tick) + 3.5, class_="end"))
    for tick in _ticks(*across, whole_x):
        parts.append(tag("text", f"{tick:g}", x=x(tick), y=floor + 15, class_="middle"))
    parts.append(tag("line", x1=_LEFT, x2=right, y1=floor, y2=floor, class_="axis"))
    return x, y, parts


def _ticks(low: float, high: float, whole: bool) -> list[float]:
    """At most six round numbers."""
    rough = max((high - low) / 5, 1 if whole else 0)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough * 0.999)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]
