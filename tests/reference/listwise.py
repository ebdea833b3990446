"""YetiRank, QueryRMSE and XE-NDCG for one query, in plain float64 NumPy.

Each gives (rows, 2): gradient and hessian, as published and so before any scaling.
"""

import numpy as np

from tests.reference.ranking import ranking


def split_mix(key, ids):
    """Outputs number `ids` of the SplitMix64 generator that starts at `key`."""
    x = np.uint64(key) + (np.atleast_1d(ids).astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> 31)


def yetirank(scores, labels, uniforms, decay=0.85):
    """`uniforms` is (draws, rows)."""
    scores, pairs = scores.astype(np.float64), np.zeros((len(scores), 2))
    for uniform in uniforms:
        rows = ranking(scores + np.log(uniform / (1 - uniform)))
        for rank in range(len(rows) - 1):
            low, high = sorted(rows[rank : rank + 2], key=lambda row: labels[row])
            weight = 0.15 * decay**rank * (labels[high] - labels[low]) / len(uniforms)
            right = np.exp(-np.logaddexp(0, scores[low] - scores[high]))
            pairs[high] += weight * (right - 1), weight * right * (1 - right)
            pairs[low] += weight * (1 - right), weight * right * (1 - right)
    return pairs


def query_rmse(scores, labels, weights):
    errors = scores.astype(np.float64) - labels
    centred = errors - np.average(errors, weights=weights)
    return np.column_stack([centred, np.ones(len(scores))])


def xendcg(scores, labels, uniforms):
    chances = np.exp(scores.astype(np.float64) - scores.max())
    chances /= chances.sum()
    worths = 2 ** labels.astype(np.float64) - uniforms
    return np.column_stack([chances - worths / worths.sum(), chances * (1 - chances)])
