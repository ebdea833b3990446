"""Gains, discounts and the best ranking that the labels allow."""

import numpy as np

from stages.core.backend import Backend
from stages.core.ranking.layout import QueryLayout
from stages.core.ranking.order import order_by
from stages.core.stage import Array

_KERNELS = "stages.core.ranking.gain"


def discounts_of(ranks: int, backend: Backend) -> Array:
    """float64 (ranks,): 1 / log2(rank + 2), with the same bits on every device."""
    discounts = backend.empty(ranks, np.float64)
    backend.run(f"{_KERNELS}.tabulate_discounts", backend.cover(ranks, cost=30), discounts, ranks)
    return discounts


class Relevance:
    """What NDCG knows before there are scores. Cutoffs are at most the largest query's size."""

    def __init__(
        self, labels: Array, exponential: bool, layout: QueryLayout, backend: Backend
    ) -> None:
        self.labels, self.exponential = labels, exponential
        self._layout, self._backend = layout, backend
        self.discounts = discounts_of(layout.largest, backend)
        ideal = order_by(labels, layout, backend)
        for step in ideal.steps:
            step()
        self._ideal_order = ideal.output

    def ideal_dcg(self, cutoff: int) -> Array:
        """float64 (queries,)."""
        layout = self._layout
        dcg = self._backend.empty(layout.queries, np.float64)
        self._backend.run(
            f"{_KERNELS}.sum_gains",
            layout.by_query(100),
            *(dcg, self._ideal_order, layout.starts, layout.queries, cutoff),
            *(self.labels, self.discounts, self.exponential),
        )
        return dcg

    def normalised_gains(self, cutoff: int) -> Array:
        """float32 (rows,): each gain over its query's ideal DCG, so from 0 to 1."""
        layout = self._layout
        gains = self._backend.empty(layout.rows, np.float32)
        self._backend.run(
            f"{_KERNELS}.normalise_gains",
            layout.by_chunk(10),
            *(gains, self.labels, self.ideal_dcg(cutoff)),
            *(layout.chunks, len(layout.chunks), self.exponential),
        )
        return gains
