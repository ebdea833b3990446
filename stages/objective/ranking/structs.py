"""The grouped arguments of `sum_pairs`. pairs.cu declares the same fields for CUDA."""

from typing import NamedTuple

from stages.core.stage import Array


class SwapTables(NamedTuple):
    """What the worth of swapping two rows is read from. Another objective's tables are empty."""

    kind: int
    """Pairwise, NDCG or MAP."""
    gains: Array  # float32 (rows,), over the query's ideal DCG
    discounts: Array  # float64 (ranks,)
    hits: Array  # int32 (rows,), by start + rank: the relevant rows so far
    precisions: Array  # float64 (rows,), likewise: the sum of their reciprocal ranks


class PartnerDraws(NamedTuple):
    """How each row draws partners with another label, under `lambdarank_pair_method=mean`."""

    ideal: Array  # int32 (rows,): each query's rows, best label first
    places: Array  # int32 (rows,): each row's start + rank by score
    key: int
    round: Array  # int64 (1,)
    first_row: int


class BiasTables(NamedTuple):
    """The position bias learnt so far, under `lambdarank_unbiased`."""

    bias: Array  # float64 (2, tracked): for the better row of a pair, and for the worse
    positions: Array  # int32 (rows,)
    tracked: int
