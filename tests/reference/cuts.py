"""One feature's cuts, straight from their definition."""

from fractions import Fraction

import numpy as np


def feature_cuts(column, bins, weights=None):
    """The min value and the cuts. `weights` are whole numbers."""
    weights = np.ones(len(column), np.int64) if weights is None else weights.astype(np.int64)
    counted = ~np.isnan(column) & (weights > 0)
    values, which = np.unique(column[counted].astype(np.float64) + 0.0, return_inverse=True)
    if not len(values):
        return np.float32(1e-5), np.float32([3e-5])
    listed = values
    if len(values) > bins + 1:
        through = np.cumsum(np.bincount(which, weights[counted])).astype(np.int64)
        step = Fraction(int(through[-2] - through[0]), bins)
        picks = [values[np.argmax(through > through[0] + int(j * step))] for j in range(1, bins)]
        listed = np.unique([values[0], *picks, values[-1]])
    least, greatest = values[0], values[-1]
    return (
        np.float32(least - abs(least) - 1e-5),
        np.float32([*listed[1:bins], greatest + abs(greatest) + 1e-5]),
    )
