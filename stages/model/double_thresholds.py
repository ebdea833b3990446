"""The thresholds of a model that compares float64, as LightGBM's do, in trees that hold float32.

Each threshold gets a float32 of its own, in the same order, and `Schema.double_thresholds` pairs
the two. The readers then round each value to its own side of every threshold; see
stages/ingest/columns/float32.py. An export or a continued model takes the nearest float32 instead.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from stages.core.types import Model
from stages.model.trees import LARGEST, decimals, is_numeric

_PAST_FLOAT32_BITS = (1 << 20) - 1
_SIGN = 1 << 31


def pair_thresholds(
    features: np.ndarray, doubles: np.ndarray
) -> tuple[np.ndarray, tuple[tuple[float, float, float], ...]]:
    """For splits that go left when a value is at most `doubles`: the float32 threshold of each,
    and the table for `Schema.double_thresholds`."""
    # LightGBM parts missing values from all others at 1e300.
    singles = np.where(doubles > 0, np.inf, -np.inf).astype(np.float32)
    in_range = ~(abs(doubles) >= LARGEST)
    # Complex numbers sort by their real part first.
    keys, places = np.unique(features[in_range] + 1j * doubles[in_range], return_inverse=True)
    distinct = _spread(keys.real.astype(np.int64), _least_going_right(keys.imag))
    singles[in_range] = distinct[places]
    return singles, tuple(
        zip(keys.real.tolist(), keys.imag.tolist(), distinct.tolist(), strict=True)
    )


def rounding_to_nearest(model: Model, offsets: Mapping[int, float] | None = None) -> Model:
    """The closest model for features that are simply rounded to float32, less their `offsets`."""
    if (table := model.schema.double_thresholds) is None:
        return model
    features, doubles, singles = np.reshape(table, (-1, 3)).T
    nodes = model.forest.nodes.copy()
    splits = is_numeric(nodes) & np.isfinite(nodes["threshold"])
    rows = (features + 1j * singles).searchsorted(
        nodes["feature"][splits] + 1j * nodes["threshold"][splits].astype(np.float64)
    )
    shifts = np.array([(offsets or {}).get(int(feature), 0.0) for feature in features])
    nodes["threshold"][splits] = _least_going_right(doubles - shifts)[rows]
    schema = replace(model.schema, double_thresholds=None, offsets=dict(offsets or {}) or None)
    return replace(model, forest=replace(model.forest, nodes=nodes), schema=schema)


def finer_than_float32(model: Model) -> list[str]:
    """The features with two thresholds that no float32 lies between."""
    if (table := model.schema.double_thresholds) is None:
        return []
    features, doubles, singles = np.reshape(table, (-1, 3)).T
    moved = np.unique(features[singles != _least_going_right(doubles)])
    return [model.schema.names[int(feature)] for feature in moved]


def _least_going_right(thresholds: np.ndarray) -> np.ndarray:
    """The float32 threshold that suits values that were rounded to the nearest float32.

    Only the float32 nearest to a threshold is in doubt. A threshold is just above the middle of
    two training values, so its low bits show whether those were float32. If they were not, that
    float32 stands for a decimal such as 0.3, and goes where the decimal would.
    """
    nearest = thresholds.astype(np.float32)
    middles = np.nextafter(thresholds, -np.inf)
    were_single = middles.view(np.int64) & _PAST_FLOAT32_BITS == 0
    meant = np.where(were_single, nearest, np.array(decimals(nearest)))
    return np.where(meant <= thresholds, np.nextafter(nearest, np.float32(np.inf)), nearest)


def _spread(features: np.ndarray, singles: np.ndarray) -> np.ndarray:
    """Raises each float32 by the fewest steps that put it above the one before, in its feature."""
    bits = singles.view(np.uint32).astype(np.int64)
    steps = np.where(bits < _SIGN, bits, _SIGN - bits)  # from zero, signed
    apart = (features << 34) - np.arange(len(steps))
    steps = np.maximum.accumulate(steps + apart) - apart
    return np.where(steps < 0, _SIGN - steps, steps).astype(np.uint32).view(np.float32)
