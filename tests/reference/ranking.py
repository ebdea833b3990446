"""Ranking, NDCG and LambdaMART for one query, in plain float64 NumPy."""

import numpy as np


def ranking(scores):
    return np.argsort(-scores.astype(np.float64), kind="stable")


def gains(labels, exponential=True):
    labels = labels.astype(np.float64)
    return 2**labels - 1 if exponential else labels


def discounts(size):
    return 1 / np.log2(np.arange(size) + 2)


def dcg(scores, labels, cutoff=None, exponential=True):
    return (gains(labels, exponential)[ranking(scores)] * discounts(len(labels)))[:cutoff].sum()


def ndcg(scores, labels, cutoff=None, exponential=True, without_relevant=1.0):
    ideal = dcg(labels, labels, cutoff, exponential)
    return dcg(scores, labels, cutoff, exponential) / ideal if ideal else without_relevant


def lambdamart(scores, labels, top=32, exponential=True, by_gap=True, normalise=True):
    """(rows, 2): gradient and hessian."""
    size = len(scores)
    pairs = np.zeros((size, 2))
    ideal = dcg(labels, labels, top, exponential)
    if not ideal:
        return pairs
    rows, scores = ranking(scores), scores.astype(np.float64)
    first, second = np.nonzero(np.arange(min(top, size))[:, None] < np.arange(size))
    swapped = labels[rows[first]] < labels[rows[second]]
    high, low = rows[np.where(swapped, second, first)], rows[np.where(swapped, first, second)]
    gain, discount = gains(labels, exponential), discounts(size)
    delta = (gain[high] - gain[low]) * (discount[first] - discount[second]) / ideal
    gap = scores[high] - scores[low]
    if by_gap and scores.min() != scores.max():
        delta /= np.abs(gap) + 0.01
    right, wrong = np.exp(-np.logaddexp(0, -gap)), np.exp(-np.logaddexp(0, gap))
    np.add.at(pairs[:, 0], high, -wrong * delta)
    np.add.at(pairs[:, 0], low, wrong * delta)
    for side in (high, low):
        np.add.at(pairs[:, 1], side, 2 * delta * np.maximum(right * wrong, 1e-16))
    pull = 2 * (wrong * delta).sum()
    return pairs * (np.log1p(pull) / np.log(2) / pull if normalise and pull else 1)


def by_query(function, starts, scores, labels, **options):
    parts = zip(np.split(scores, starts[1:-1]), np.split(labels, starts[1:-1]), strict=True)
    return [function(*part, **options) for part in parts]


def average_precision(relevant, cutoff=None):
    """This and the next four take labels in ranked order."""
    cutoff = cutoff or len(relevant)
    precisions = relevant.cumsum() / (np.arange(len(relevant)) + 1)
    return (
        (precisions * relevant)[:cutoff].sum() / min(relevant.sum(), cutoff)
        if relevant.any()
        else 1
    )


def precision(relevant, cutoff=None):
    return relevant[:cutoff].mean()


def recall(relevant, cutoff=None):
    return relevant[:cutoff].sum() / relevant.sum() if relevant.any() else 1


def reciprocal_rank(relevant, cutoff=None):
    return 1 / (relevant.argmax() + 1) if relevant[:cutoff].any() else 0


def expected_reciprocal_rank(labels, cutoff=None):
    stops = gains(labels[:cutoff]) / 2**4
    return (stops * np.r_[1, np.cumprod(1 - stops)[:-1]] / (np.arange(len(stops)) + 1)).sum()
