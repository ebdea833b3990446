"""Reads `tune.space` and `tune.first`, which are nested as the config is."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from stages.core.errors import UserError
from stages.core.names import flattened
from stages.core.params import build_params
from stages.core.search import Range

Space = dict[str, Range | tuple[Any, ...]]


def read_space(written: Mapping[str, Any] | None) -> Space:
    """A list gives choices, `low` and `high` a range, and null keeps the starting value."""
    return dict(_entries(written or {}, ""))


def read_points(written: Sequence[Mapping[str, Any]], space: Space) -> tuple[dict[str, Any], ...]:
    """The distinct points, each without the values that lie outside the space."""
    points: list[dict[str, Any]] = []
    for each in written:
        point = {key: value for key, value in flattened(each).items() if _holds(space, key, value)}
        if point and point not in points:
            points.append(point)
    return tuple(points)


def _entries(tree: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Range | tuple[Any, ...]]]:
    for name, entry in tree.items():
        key, place = prefix + name, f"tune.space.{prefix}{name}"
        if isinstance(entry, Mapping) and {"low", "high"} & entry.keys():
            yield key, _checked(place, build_params(Range, entry, {}, place))
        elif isinstance(entry, Mapping):
            yield from _entries(entry, f"{key}.")
        elif isinstance(entry, list) and entry:
            yield key, tuple(entry)
        elif entry is not None:
            raise UserError(
                f"{place} must be a list of choices, a range such as {{low: 1, high: 9}}, or null "
                f"to keep {key} as it is; not {entry!r}."
            )


def _checked(place: str, values: Range) -> Range:
    if not (0 if values.log else -math.inf) < values.low <= values.high < math.inf:
        raise UserError(
            f"{place} runs from {values.low} to {values.high}. Give low and then high, both "
            "finite, and above 0 if log is true."
        )
    return values


def _holds(space: Space, key: str, value: Any) -> bool:
    values = space.get(key, ())
    if isinstance(values, Range):
        return isinstance(value, int | float) and values.low <= value <= values.high
    return value in values
