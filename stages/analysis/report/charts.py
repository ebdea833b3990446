"""Lines, points, intervals, histograms and bars as SVG."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from stages.analysis.report.markup import Markup, svg, tag

_WIDTH, _HEIGHT = 360, 190
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 12, 10, 34
_MOST_POINTS = 500
_BINS = 20
_LONGEST_NAME = 28

Scale = Callable[[float], float]
Point = tuple[float, float]


def learning_curve(
    name: str, values: Sequence[float | None], best: int | None, first: int = 0
) -> Markup:
    """`values` has one for each round from `first`. Rounds count from 0, as everywhere."""
    points = [(index, value) for index, value in enumerate(values, first) if value is not None]
    if not points:
        return tag("p", "No round had a finite value.")
    across = first, first + max(len(values) - 1, 1)
    x, y, parts = _axes(across, _with_room([v for _, v in points]), "round", whole_x=True)
    drawn = [*points[: -1 : math.ceil(len(points) / _MOST_POINTS)], points[-1]]
    line = " ".join(f"{x(number):.1f},{y(value):.1f}" for number, value in drawn)
    parts.append(tag("polyline", points=line, class_="line"))
    number, value = next((p for p in points if p[0] == best), points[-1])
    hint = tag("title", f"{value:.4f} at round {number}")
    parts.append(tag("circle", hint, cx=x(number), cy=y(value), r=4, class_="mark"))
    return svg(_WIDTH, _HEIGHT, f"{name} by round", parts)


def scatter(
    label: str,
    title: str,
    points: Sequence[Point],
    names: Sequence[str] | None = None,
    line: Sequence[Point] = (),
    marks_first: bool = True,
) -> Markup:
    """With `names`, each x is the number of one. Values that span decades get a log scale."""
    places = sorted({place for place, _ in points})
    is_log = names is None and not line and places[0] > 0 and places[-1] / places[0] >= 30
    warp: Scale = math.log10 if is_log else float
    if names is not None:
        longest = max(48 // len(names), 2)
        ticks = {float(n): shortened(name, longest) for n, name in enumerate(names)}
        across = -0.5, len(names) - 0.5
    else:
        across = _with_room([*map(warp, places)])
        gaps = np.diff([*map(warp, places)]) / (across[1] - across[0])
        ticks = {warp(place): f"{place:.3g}" for place in places} if (gaps > 0.11).all() else {}
        if is_log and not ticks:
            powers = range(math.ceil(across[0]), math.floor(across[1]) + 1)
            ticks = {power: f"{10.0**power:g}" for power in powers[:: 1 + len(powers) // 7]}
    up = _with_room([value for _, value in (*points, *line)])
    is_whole = all(place == round(place) for place in places)
    x, y, parts = _axes(across, up, title, whole_x=is_whole, x_ticks=ticks)
    if line:
        joined = " ".join(f"{x(place):.1f},{y(value):.1f}" for place, value in line)
        parts.append(tag("polyline", points=joined, class_="line"))
    for order, (place, value) in reversed(list(enumerate(points))):
        about = tag("title", f"{value:.4f} at {names[int(place)] if names else f'{place:g}'}")
        kind = "mark" if marks_first and order == 0 else "dot"
        parts.append(tag("circle", about, cx=x(warp(place)), cy=y(value), r=4, class_=kind))
    return svg(_WIDTH, _HEIGHT, label, parts)


def intervals(label: str, rows: Mapping[str, tuple[float, float, float]]) -> Markup:
    """By name, a difference and its interval's two ends, against a line at 0."""
    low, high = _with_room([0, *(value for row in rows.values() for value in row)])
    shown = [shortened(name, _LONGEST_NAME - 8) for name in rows]
    left, step = 16 + 7 * max(map(len, shown)), 20
    floor = step * len(rows) + 4

    def x(value: float) -> float:
        return float(left + (value - low) / (high - low) * (_WIDTH - _RIGHT - 8 - left))

    parts = []
    ticks = _ticks(low, high, False)
    for tick in ticks[ticks.index(0) % 2 :: 2] if len(ticks) > 4 else ticks:
        kind = "grid" if tick else "axis"
        parts.append(tag("line", x1=x(tick), x2=x(tick), y1=0, y2=floor, class_=kind))
        parts.append(tag("text", f"{tick:g}", x=x(tick), y=floor + 13, class_="middle"))
    for place, (name, (middle, start, end)) in enumerate(rows.items()):
        y = place * step + 12
        parts += [
            tag("text", tag("title", name), shown[place], x=left - 8, y=y + 4, class_="end name"),
            tag("line", x1=x(start), x2=x(end), y1=y, y2=y, class_="line"),
            tag("circle", tag("title", f"{middle:+.4f}"), cx=x(middle), cy=y, r=4, class_="mark"),
        ]
    return svg(_WIDTH, floor + 18, label, parts)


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
    shown = [shortened(name, _LONGEST_NAME) for name in names]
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


def shortened(name: str, longest: int) -> str:
    return name if len(name) <= longest else name[: longest - 1] + "…"


def _with_room(values: Sequence[float]) -> tuple[float, float]:
    low, high = min(values), max(values)
    room = max((high - low) * 0.08, abs(high) * 1e-6) if high > low else abs(high) * 0.01 or 1
    return low - room, high + room


def _axes(
    across: tuple[float, float],
    up: tuple[float, float],
    title: str,
    whole_x: bool = False,
    whole_y: bool = False,
    x_ticks: Mapping[float, str] | None = None,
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
    for tick, text in (x_ticks or {t: f"{t:g}" for t in _ticks(*across, whole_x)}).items():
        parts.append(tag("text", text, x=x(tick), y=floor + 15, class_="middle"))
    parts.append(tag("line", x1=_LEFT, x2=right, y1=floor, y2=floor, class_="axis"))
    return x, y, parts


def _ticks(low: float, high: float, whole: bool) -> list[float]:
    """At most six round numbers."""
    rough = max((high - low) / 5, 1 if whole else 0)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough * 0.999)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]
