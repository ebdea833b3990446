"""Ranking metrics that walk down a query's ranks, a group of ties at a time; see walks.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import helper, kernel
from stages.core.backend.numeric_cpu import ordered_key
from stages.core.ranking.gain_cpu import gain_of

PRECISION, RECALL, AVERAGE_PRECISION, RECIPROCAL_RANK = range(4)


@helper
def group_end(ranked: np.ndarray, first: int, scores: np.ndarray | None) -> int:
    end = first + 1
    if scores is not None:
        key = ordered_key(scores[ranked[first]])
        while end < len(ranked) and ordered_key(scores[ranked[end]]) == key:
            end += 1
    return end


@kernel
def tied_ndcg(
    worker: int,
    workers: int,
    values: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    queries: int,
    cutoff: int,
    scores: np.ndarray,
    ideal_dcg: np.ndarray,
    without_relevant: float,
    labels: np.ndarray,
    discounts: np.ndarray,
    exponential: bool,
) -> None:
    for query in range(*share(worker, workers, queries)):
        ranked = order[starts[query] : starts[query + 1]]
        ranks, end, dcg = min(len(ranked), cutoff), 0, 0.0
        while end < ranks:
            first, end = end, group_end(ranked, end, scores)
            gain = discount = 0.0
            for rank in range(first, end):
                gain += gain_of(labels[ranked[rank]], exponential)
                if rank < ranks:
                    discount += discounts[rank]
            dcg += gain / (end - first) * discount
        values[query] = dcg / ideal_dcg[query] if ideal_dcg[query] > 0.0 else without_relevant


@kernel
def binary_metric(
    worker: int,
    workers: int,
    values: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    queries: int,
    cutoff: int,
    scores: np.ndarray | None,
    kind: int,
    relevant: np.ndarray,
    relevant_counts: np.ndarray,
    without_relevant: float,
    as_trec_eval: bool,
) -> None:
    for query in range(*share(worker, workers, queries)):
        ranked, wanted = order[starts[query] : starts[query + 1]], relevant_counts[query]
        ranks, end, ahead, total, none_yet = min(len(ranked), cutoff), 0, 0, 0.0, 1.0
        while end < ranks and ahead < wanted and none_yet > 0.0:
            first, end = end, group_end(ranked, end, scores)
            hits, tied = 0, end - first
            for rank in range(first, end):
                hits += relevant[ranked[rank]]
            chance, another = hits / tied, (hits - 1) / (tied - 1) if tied > 1 else 0.0
            for rank in range(first, min(end, ranks) if hits else first):
                if kind == AVERAGE_PRECISION:
                    total += chance * (ahead + 1.0 + (rank - first) * another) / (rank + 1.0)
                elif kind != RECIPROCAL_RANK:
                    total += chance
                elif none_yet > 0.0:
                    here = hits / (end - rank)
                    total += none_yet * here / (rank + 1.0)
                    none_yet *= 1.0 - here
            ahead += hits
        divisor = (ranks, wanted, min(wanted, ranks), np.int64(1))[kind]
        if as_trec_eval:
            divisor = (np.int64(cutoff), wanted, wanted, divisor)[kind]
        values[query] = total / divisor if wanted else without_relevant


@kernel
def cascade(
    worker: int,
    workers: int,
    values: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    queries: int,
    cutoff: int,
    scores: np.ndarray | None,
    labels: np.ndarray,
    top_grade: np.float32,
    scratch: np.ndarray,
) -> None:
    full = gain_of(top_grade, True) + 1.0
    for query in range(*share(worker, workers, queries)):
        ranked, passing = order[starts[query] : starts[query + 1]], scratch[starts[query] :]
        ranks, end, total, reached = min(len(ranked), cutoff), 0, 0.0, 1.0
        while end < ranks and reached > 1e-18:
            first, end = end, group_end(ranked, end, scores)
            seen, depth, stops, bound = 0, 0, 0.0, 1.0
            for rank in range(first, end):
                gain = gain_of(labels[ranked[rank]], True)
                seen += gain == 0.0
                stops += gain / full
            if seen == end - first:
                continue
            while depth < min(end, ranks) - first and bound > 1e-18:
                passing[depth] = 1.0
                depth += 1
                bound *= 1.0 - stops / (end - first)
            for rank in range(first, end):
                gain = gain_of(labels[ranked[rank]], True)
                if gain == 0.0:
                    continue
                seen += 1
                for j in range(min(seen, depth), 0, -1):
                    with_it = (1.0 - gain / full) * (passing[j - 2] if j > 1 else 1.0)
                    passing[j - 1] = ((seen - j) * passing[j - 1] + j * with_it) / seen
            for j in range(depth):
                total += reached * ((passing[j - 1] if j else 1.0) - passing[j]) / (first + j + 1.0)
            reached *= passing[depth - 1]
        values[query] = total
