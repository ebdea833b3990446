"""The one evaluator that scores every trainer. It shares no code with any of them."""

import numpy as np


def ndcg(scores: np.ndarray, labels: np.ndarray, query_sizes: np.ndarray, cutoff: int) -> float:
    return float(ndcg_by_query(scores, labels, query_sizes, cutoff).mean())


def ndcg_by_query(
    scores: np.ndarray, labels: np.ndarray, query_sizes: np.ndarray, cutoff: int
) -> np.ndarray:
    """With gain 2^label - 1 and ties in input order. A query with no relevant row scores 1."""
    queries = np.repeat(np.arange(len(query_sizes)), query_sizes)
    ranks = np.arange(len(labels)) - (query_sizes.cumsum() - query_sizes)[queries]
    discounts = (ranks < cutoff) / np.log2(ranks + 2)
    gains = np.exp2(labels.astype(np.float64)) - 1
    found, ideal = (
        np.bincount(queries, gains[np.lexsort((-order, queries))] * discounts)
        for order in (scores, labels)
    )
    return np.divide(found, ideal, out=np.ones_like(ideal), where=ideal > 0)


def auc(scores: np.ndarray, labels: np.ndarray) -> float:
    """The share of positive-negative pairs in the right order, a tie counting half."""
    _, levels = np.unique(scores, return_inverse=True)
    positives, negatives = np.bincount(levels, labels), np.bincount(levels, 1 - labels)
    in_order = (positives * (negatives.cumsum() - negatives / 2)).sum()
    return float(in_order / (positives.sum() * negatives.sum()))
