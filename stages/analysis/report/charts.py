"""Scales and ticks of the charts that `templates/charts.html` draws, each 360 wide."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_ACROSS, _UP = (46, 348), (156, 10)
_MOST_POINTS = 500
_BINS = 20

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    """Called with a value, it gives that value's place in the picture."""

    values: tuple[float, float]
    places: tuple[float, float]
    is_whole: bool = False
    labels: Mapping[float, str] | None = None

    def __call__(self, value: float) -> float:
        (low, high), (start, end) = self.values, self.places
        return round(float(start + (value - low) / (high - low) * (end - start)), 1)

    def ticks(self) -> Mapping[float, str]:
        """The labels that were given, or at most six round numbers."""
        low, high = self.values
        rough = max((high - low) / 5, self.is_whole)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough * 0.999)
        steps = range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)
        return self.labels or {n * step: f"{n * step:g}" for n in steps}


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis
    line: Sequence[Point] = ()
    dots: Sequence[tuple[float, float, str]] = ()
    """Each with the words for its x."""
    bars: Sequence[tuple[float, float, int]] = ()
    """From, to and height."""


def learning_curve(values: Sequence[float | None], best: int | None, first: int) -> Plot | None:
    """`values` has one for each round from `first`. None if no round had a value."""
    if not (points := numbered(values, first)):
        return None
    x = Axis((first, first + max(len(values) - 1, 1)), _ACROSS, is_whole=True)
    line = [*points[: -1 : math.ceil(len(points) / _MOST_POINTS)], points[-1]]
    dot = next((point for point in points if point[0] == best), points[-1])
    return Plot(x, around([v for _, v in points]), line, [(*dot, f"round {dot[0]}")])


def scatter(points: Sequence[Point], line: Sequence[Point] = (), names: Sequence[str] = ()) -> Plot:
    """With `names`, each x is the number of one. Values that span decades get a log scale."""
    places = sorted({place for place, _ in points})
    is_log = not (names or line) and places[0] > 0 and places[-1] / places[0] >= 30
    warped = {place: math.log10(place) if is_log else place for place in places}
    ticks: dict[float, str] = {
        n: shortened(t, max(48 // len(names), 2)) for n, t in enumerate(names)
    }
    low, high = (-0.5, len(names) - 0.5) if names else around([*warped.values()]).values
    if not names and (np.diff([*warped.values()]) > 0.11 * (high - low)).all():
        ticks = {warped[place]: f"{place:.3g}" for place in places}
    elif is_log:
        powers = range(math.ceil(low), math.floor(high) + 1)
        ticks = {power: f"{10.0**power:g}" for power in powers[:: 1 + len(powers) // 7]}
    x = Axis((low, high), _ACROSS, all(place == round(place) for place in places), ticks)
    dots = [(warped[at], value, names[int(at)] if names else f"{at:g}") for at, value in points]
    return Plot(x, around([value for _, value in (*points, *line)]), line, dots)


def histogram(values: np.ndarray) -> Plot:
    """Of values from 0 to 1."""
    counts, edges = np.histogram(values.clip(0, 1), _BINS, (0, 1))
    y = Axis((0, max(int(counts.max()), 1) * 1.05), _UP, is_whole=True)
    bars = [*zip(edges[:-1], edges[1:], counts.tolist(), strict=True)]
    return Plot(Axis((0, 1), _ACROSS), y, bars=bars)


def numbered(values: Sequence[float | None], first: int = 1) -> list[Point]:
    return [(number, value) for number, value in enumerate(values, first) if value is not None]


def ranges(differences: Mapping[str, Any], part: str = "") -> list[tuple[str, list[float]]]:
    """The names that have an interval, each with its difference and the interval's two ends.

    With `part`, these are looked for under that key.
    """
    own = {name: each[part] if part else each for name, each in differences.items()}
    found = ((n, [d["difference"], *(d["interval"] or [None])]) for n, d in own.items() if d)
    return [(name, values) for name, values in found if None not in values]


def around(values: Sequence[float], places: tuple[float, float] = _UP) -> Axis:
    """An axis that holds the values, with some room at each end."""
    low, high = min(values), max(values)
    room = max((high - low) * 0.08, abs(high) * 1e-6) if high > low else abs(high) * 0.01 or 1
    return Axis((low - room, high + room), places)


def shortened(name: str, longest: int) -> str:
    return name if len(name) <= longest else name[: longest - 1] + "…"
