"""Features relative to their query, one value at a time."""

import numpy as np


def relative_to_query(values, query_ids, form):
    """float64 (rows,), from one feature's `values` in any order of rows."""
    values, out = np.asarray(values, np.float64), np.full(len(values), np.nan)
    for query in np.unique(query_ids):
        rows = np.flatnonzero((query_ids == query) & ~np.isnan(values))
        own = values[rows]
        if form == "rank":
            out[rows] = [np.sign(value - own).sum() for value in own]
        elif len(set(own)) < 2:
            out[rows] = {"z": 0.0, "minmax": 0.5}[form]
        elif form == "z":
            out[rows] = (own - own.mean()) / own.std()
        else:
            out[rows] = (own - own.min()) / (own.max() - own.min())
    return out
