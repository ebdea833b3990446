"""Lists in which a target's mistake with a relative feature shows."""

import numpy as np

from stages.core.types import Model
from stages.model.trees import LARGEST

# None is longer than the list that Vespa's global phase takes by default.
_LENGTHS = (1, 2, 3, 4, 5, 7, 10, 15, 25, 50, 100)
_MISSING_SHARE = 0.1
_TIED_LEVELS = 4


def check_lists(model: Model, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and where their lists begin: first the check `rows`, then copies that vary more.

    Check rows are much alike, so their lists have ties and constant features, but little else.
    """
    count = max(len(rows), 2 * sum(_LENGTHS))
    varied, starts = np.resize(rows, (count, rows.shape[1])), _starts(count)
    lists, nodes = np.arange(len(starts) - 1).repeat(np.diff(starts)), model.forest.nodes
    for feature in {each.feature for each in model.relative or ()}:
        kinds, shares = lists + feature, _scattered(count, 2 * feature)
        # Skewed either way, for z-scores far from 0.
        shares = np.where(kinds % 4 < 2, shares, shares**4)
        shares = np.where(kinds % 2, shares, 1 - shares)
        shares = np.where(kinds % 3, shares, np.round(shares * _TIED_LEVELS) / _TIED_LEVELS)
        # Values that span the feature's own thresholds also reach what lies under those splits.
        own = nodes["threshold"][nodes["feature"] == feature].astype(np.float64)
        own = own[np.abs(own) < LARGEST]
        low, high = own.min(initial=0), own.max(initial=0)
        values = low + (high - low or 1) * (1.5 * shares - 0.25)
        values[_scattered(count, 2 * feature + 1) < _MISSING_SHARE] = np.nan
        varied[:, feature] = values.clip(-LARGEST, LARGEST).astype(np.float32)
    return np.concatenate([rows, varied]), np.append(_starts(len(rows))[:-1], len(rows) + starts)


def _starts(rows: int) -> np.ndarray:
    ends = np.resize(_LENGTHS, rows).cumsum()
    return np.array([0, *ends[ends < rows], rows], np.int64)


def _scattered(count: int, sequence: int) -> np.ndarray:
    """Numbers all over [0, 1): the fractions of the squares' multiples of an irrational number."""
    return np.arange(count) ** 2 * np.sqrt(sequence + 0.5) % 1
