"""The cuts of relative features, which need no pass over the data.

Each form has a known scale, so its cuts are a fixed grid. They also avoid the values that short
lists give again and again, such as a z-score of 1, so another runtime's rounding changes no split.
"""

from dataclasses import replace

import numpy as np

from stages.core.types import MISSING_BYTE, Cuts
from stages.cuts import CutParams
from stages.relative.choice import Relative

_LARGEST = np.finfo(np.float32).max
# Half of the cuts of a z-score lie within this of 0.
_Z_MIDDLE = 1.5
# Of a step. No ratio of small numbers, nor its root, comes close to the cuts that this gives.
_ASIDE = 0.0318309886


def add_relative_cuts(cuts: Cuts, relative: Relative, params: CutParams) -> Cuts:
    """`cuts`, followed by those of the relative features."""
    grids = _grids(min(params.value_bins, MISSING_BYTE), relative.longest_query)
    own = [np.append(grids[each.form], _LARGEST).astype(np.float32) for each in relative.features]
    return Cuts(
        np.concatenate([cuts.values, *own]),
        np.append(cuts.ptrs, cuts.ptrs[-1] + np.cumsum([*map(len, own)])),
        np.append(cuts.min_values, np.full(len(own), -_LARGEST)),
        np.append(cuts.categorical, np.zeros(len(own), bool)),
        relative.features,
    )


def relative_cuts_of(cuts: Cuts) -> Cuts:
    """Those of the relative features alone, as if they were a data set's own."""
    first = cuts.plain_features
    return replace(
        cuts,
        values=cuts.values[cuts.ptrs[first] :],
        ptrs=cuts.ptrs[first:] - cuts.ptrs[first],
        min_values=cuts.min_values[first:],
        categorical=cuts.categorical[first:],
        relative=None,
    )


def _grids(bins: int, longest_query: int) -> dict[str, np.ndarray]:
    """By form, the edges between bins. They are closest where values crowd or matter most."""
    steps = (np.arange(1, bins) + _ASIDE) / bins
    signed = 2 * steps - 1
    # Ranks that do not fit are merged half way out, which spares short lists and the longest's
    # ends. In whole numbers, since a power's last bit may differ between machines.
    count = min(max((bins - 1) // 2, 1), longest_query - 1)
    spare = longest_query - 1 - count
    ranks = [k + spare * k**4 * (5 * count - 4 * k) // count**5 + 0.5 for k in range(count)]
    return {
        "z": _Z_MIDDLE * signed / (1 - np.abs(signed)),
        "minmax": steps * steps * (3 - 2 * steps),
        "rank": np.array([*(-rank for rank in reversed(ranks)), *ranks])[-(bins - 1) :],
    }
