"""Rounds written numbers to the float32s that trees compare, for every kind of input.

Times and large numbers that rounding would merge are kept apart by subtracting an offset. Today's
times are float32s some three minutes apart, whether as days or as epoch seconds. Most columns span
so many of those steps that no cut could tell, and they are left as they are.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stages.core.errors import UserError
from stages.core.types import Schema
from stages.ingest.columns.missing import encoded_features, is_marked
from stages.ingest.columns.targets import on_host
from stages.ingest.messages import quoted

LARGE = 2**24
"""Every whole number up to here is a float32."""
_BUCKETS = 1_048_573  # a prime, so that round numbers spread out
_MOST_STEPS = 4096
_USUAL_BINS = 256
_LEAST_NARROW = 2**13  # under today's date as days since 1970
_MINUTE = 59.9 / 86_400


def adjusted(values: Any, features: np.ndarray, schema: Schema, markers: list[float]) -> Any:
    """`values` with NaN for markers, less the schema's offsets, and on its thresholds' sides.

    `values` is (rows, columns), on either device, and is left as it is. `features` has the feature
    of each column. A sparse matrix's entries come as one row.
    """
    if markers:
        marked = is_marked(values, markers)
        marked[:, np.flatnonzero(np.isin(features, encoded_features(schema)))] = False
        values = values.astype(np.result_type(values.dtype, np.float32))
        values[marked] = np.nan
    if schema.offsets and (moved := np.isin(features, [*schema.offsets])).any():
        values = values.astype(np.float64)
        for column in np.flatnonzero(moved).tolist():
            values[:, column] -= schema.offsets[features[column]]
    if schema.double_thresholds is None:
        return values
    return keeping_sides(on_host(values), features, schema.double_thresholds)


def rounded(
    values: Any,
    features: np.ndarray,
    cell: Callable[[int, int], tuple[str, str]],
    warnings: dict[object, str],
) -> Any:
    """`adjusted` values as float32. Refuses infinity, and warns once a feature of lost digits.

    `cell(row, column)` gives the row's place and the column's name.
    """
    with np.errstate(over="ignore"):
        singles = values.astype(np.float32, copy=False)
    if (infinite := np.isinf(singles)).any():
        place, name = cell(*(at := divmod(int(infinite.argmax()), len(features))))
        raise UserError(
            f"{place}, column {quoted(name)}: {float(values[at]):g} is beyond float32's 3.4e38. "
            "Write a smaller number, or mark an infinite one as missing."
        )
    if singles is values:
        return singles
    lost = ((values > LARGE) | (values < -LARGE) | (singles == 0)) & (singles != values)
    columns = np.flatnonzero(on_host(lost.any(axis=0)))
    for column in columns[np.unique(features[columns], return_index=True)[1]].tolist():
        place, name = cell(*(at := (int(lost[:, column].argmax()), column)))
        warning = (
            f"Column {quoted(name)} loses information as float32: {float(values[at]):.17g} "
            f"({place}) becomes {float(singles[at]):.17g}. If that matters, subtract an offset or "
            "rescale it; if it is an id, leave it out."
        )
        warnings.setdefault(("rounding", name), warning)
    return singles


def is_narrow(low: Any, high: Any) -> Any:
    """Whether a range is so slight beside its size that it has only a few thousand float32s.

    So it is with times that are written as days, as a spreadsheet has them.
    """
    size = np.maximum(low, -high)
    return (size > _LEAST_NARROW) & (high < low + size * (_MOST_STEPS / 2**23))


class CloseValues:
    """Follows one column. Neither the order of the rows nor the batches change what it finds."""

    def __init__(self, name: str, is_time: bool = False) -> None:
        self._name, self._is_time = name, is_time
        self._ends: np.ndarray | None = np.zeros(0)
        """The least and greatest large value that each float32 stands for, while those are few."""
        self._small: set[float] = set()
        """Some of the other values: two, if there are as many."""
        self._narrow: np.ndarray | None = np.zeros(0)
        """Like `_ends`, but of all the values, while their range is narrow."""

    def add(self, values: np.ndarray) -> None:
        if self._ends is None:
            return
        values = values[np.isfinite(values)].astype(np.float64)
        if self._narrow is not None and len(both := np.append(self._narrow, values)):
            self._narrow = _ends_of(both) if is_narrow(both.min(), both.max()) else None
        is_large = (abs(values) > LARGE) | self._is_time
        if len(self._small) < 2 and len(small := values[~is_large]):
            self._small |= {small.min(), small.max()}
        self._ends = _ends_of(np.append(self._ends, values[is_large]))

    def offset(self, source: str) -> float:
        """0 if none is needed. Refuses a column that needs one and can have none."""
        ends = self._ends if self._narrow is None else self._narrow
        if ends is None or not (merged := len(self._gaps_lost(ends))):
            return 0.0
        steps = len(ends) - merged
        has_bin_each, is_crowded = steps < _USUAL_BINS, 4 * merged >= steps
        if not (has_bin_each or is_crowded):
            return 0.0
        middle = float(ends[(len(ends) - 1) // 2])
        # An offset would merge small values with each other.
        choices = [0.0] if len(self._small) > 1 and self._narrow is None else [0.0, middle]
        best = min(choices, key=lambda offset: len(self._gaps_lost(ends - offset)))
        lost = self._gaps_lost(ends - best)
        is_harmed = (lost > _MINUTE).any() if self._is_time else len(choices) == 1 and is_crowded
        if has_bin_each and is_harmed:
            raise UserError(
                f"{source}: column {quoted(self._name)} has values so close together, beside "
                "others so far away, that float32 would merge them. Empty the cells that stand "
                "for a missing value, or round the column, or declare it categorical "
                "(add it to data.categorical)."
            )
        return best

    @staticmethod
    def _gaps_lost(values: np.ndarray) -> np.ndarray:
        return np.diff(values)[np.diff(values.astype(np.float32)) == 0]


def _ends_of(values: np.ndarray) -> np.ndarray | None:
    values = np.unique(values)
    steps = np.diff(values.astype(np.float32)) > 0
    ends = values[(np.append(True, steps) | np.append(steps, True))[: len(values)]]
    return ends if steps.sum() < _MOST_STEPS else None


def keeping_sides(values: np.ndarray, features: np.ndarray, thresholds: ArrayLike) -> np.ndarray:
    """`values` as float32. `features` has the feature of each, and broadcasts to their shape.

    `thresholds` is `Schema.double_thresholds`. Float32 values need this too.
    """
    singles = values.astype(np.float32)
    if not len(table := np.asarray(thresholds, np.float64).reshape(-1, 3)):
        return singles
    owners, doubles, firsts_right = table.T
    firsts_right = firsts_right.astype(np.float32)
    lasts_left = np.nextafter(firsts_right, np.float32(-np.inf))
    # Only a value that rounds to one of these can be on the wrong side, and few do.
    is_edge = np.zeros(_BUCKETS, bool)
    is_edge[_buckets(firsts_right)] = is_edge[_buckets(lasts_left)] = True
    near = np.nonzero(is_edge[_buckets(singles)] & np.isfinite(singles))
    feature, exact = np.broadcast_to(features, values.shape)[near], values[near].astype(np.float64)
    # Complex numbers sort by their real part first, so one search serves every feature.
    above = (owners + 1j * doubles).searchsorted(feature + 1j * exact)
    below, above = above - 1, above % len(owners)
    has_low = (owners[below] == feature) & (doubles[below] < exact)
    has_high = (owners[above] == feature) & (doubles[above] >= exact)
    singles[near] = singles[near].clip(
        np.where(has_low, firsts_right[below], -np.inf),
        np.where(has_high, lasts_left[above], np.inf),
    )
    return singles


def _buckets(singles: np.ndarray) -> np.ndarray:
    return abs(singles).view(np.uint32) % _BUCKETS
