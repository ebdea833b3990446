"""Makes scores from elsewhere measurable like a model's own."""

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.types import Scores, Targets, Task
from stages.objective import link_of

PLAIN_RANKER = Task("rank:ndcg", np.zeros(1, np.float32))
PLAIN_METRICS = ("ndcg@10",)
"""What scores mean, and how they are measured, where no model says."""

_LARGEST = 1e37  # leaves room above it to set equal values apart
_SMALLEST = 1e-29  # kernels take less for 0


def in_grouped_order(values: np.ndarray, targets: Targets, name: str) -> np.ndarray:
    if values.shape != (targets.rows,):
        size = f"{len(values):,}" if values.ndim == 1 else f"shape {values.shape} of"
        raise UserError(
            f"{name} has {size} scores, and {targets.source} has {targets.rows:,} rows. "
            "Give one score for each row, in the same order."
        )
    return values if targets.input_rows is None else values[targets.input_rows]


def as_scores(
    values: np.ndarray, targets: Targets, task: Task, name: str, backend: Backend
) -> Scores:
    """`values` are in grouped order. Beside a binary classifier, they may be probabilities,
    and under a log link means.
    """
    if task.outputs > 1:
        raise UserError(
            f"{name} has one score for each row, and {task.objective} gives {task.outputs}. "
            "Compare with a run or a model file."
        )
    values = values.astype(np.float64)
    if (missing := np.flatnonzero(np.isnan(values))).size:
        row = (missing if targets.input_rows is None else targets.input_rows[missing]).min()
        raise UserError(
            f"{name} has no score for {len(missing):,} of the rows of {targets.source}, first for "
            f"row {row + 1:,}. Give each a score, or leave those rows out (data.filter)."
        )
    if link_of(task) == "logistic" and values.min() >= 0 and values.max() <= 1:
        with np.errstate(divide="ignore"):
            values = np.log(values) - np.log1p(-values)
    if link_of(task) == "log" and values.min() >= 0:
        values = np.log(values.clip(_SMALLEST))
    return Scores(backend.to_device(_without_new_ties(values, targets)[None]))


def _without_new_ties(values: np.ndarray, targets: Targets) -> np.ndarray:
    """As float32. Only the queries in which two of those are equal need the slow way."""
    singles = (np.sign(values) * abs(values).clip(_SMALLEST, _LARGEST)).astype(np.float32)
    sizes = [targets.rows] if targets.queries is None else np.diff(targets.queries.starts)
    keys = (np.arange(len(sizes), dtype=np.int64) << 32).repeat(sizes) | singles.view(np.uint32)
    keys.sort()
    has_ties = np.zeros(len(sizes), bool)
    has_ties[keys[1:][keys[1:] == keys[:-1]] >> 32] = True
    rows = has_ties.repeat(sizes) if (singles != values).any() else slice(0)
    singles[rows] = _in_same_order(values[rows])
    return singles


def _in_same_order(values: np.ndarray) -> np.ndarray:
    """The nearest float32s that make no new tie, which rounding alone would."""
    distinct, places = np.unique(values, return_inverse=True)
    sizes = np.zeros(len(distinct), np.float32)
    for side in np.flatnonzero(distinct > 0), np.flatnonzero(distinct < 0)[::-1]:
        rounded = abs(distinct[side]).clip(_SMALLEST, _LARGEST).astype(np.float32)
        steps = np.arange(len(side), dtype=np.int32)
        # Positive floats and their bits have the same order.
        bits = np.maximum.accumulate(rounded.view(np.int32) - steps) + steps
        sizes[side] = bits.view(np.float32)
    return np.where(distinct < 0, -sizes, sizes)[places]
