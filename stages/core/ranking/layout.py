"""Queries as kernels see them: cut into equal chunks, so that one launch suits every size."""

import math
from dataclasses import dataclass

import numpy as np

from stages.core.backend import Backend, Grid
from stages.core.backend.base import ceil_div
from stages.core.backend.source import struct_dtype
from stages.core.errors import UserError
from stages.core.stage import Array
from stages.core.types import Targets

CHUNK = struct_dtype("stages/core/ranking/chunk.cuh", "Chunk")
CHUNK_ROWS = 32
# Kernels that stage a chunk in shared memory size it for this many threads.
BLOCK_THREADS = 128
_MOST_ROWS = 2**31 - 2**12
# Of a float32, as frexp splits it.
_DIGITS, _LEAST_EXPONENT, _EXPONENTS = 24, -148, 277


@dataclass(frozen=True)
class QueryLayout:
    rows: int
    queries: int
    largest: int
    starts: Array  # int64 (queries + 1,)
    chunks: Array  # CHUNK (chunks,), in row order
    weights: Array | None  # float32 (queries,)
    weight_norm: float
    """What brings the mean query weight to 1."""

    def by_chunk(self, row_cost: int) -> Grid:
        return _warps(len(self.chunks), self.rows * row_cost)

    def by_query(self, query_cost: int) -> Grid:
        return _warps(self.queries, self.queries * query_cost)

    def thread_per_query(self) -> Grid:
        """The grid for a walk down each ranking. Small blocks spread few queries over the GPU."""
        return Grid(max(1, ceil_div(self.queries, CHUNK_ROWS)), CHUNK_ROWS, work=4 * self.rows)


def lay_out(targets: Targets, backend: Backend) -> QueryLayout:
    """Where each query's rows lie, for the kernels. Without queries, all rows form one."""
    if targets.rows > _MOST_ROWS:
        raise UserError(f"Ranking takes up to {_MOST_ROWS:,} rows; {targets.source} has more.")
    given = targets.queries
    starts = np.array([0, targets.rows]) if given is None else given.starts
    sizes = np.diff(starts)
    if starts[0] != 0 or starts[-1] != targets.rows or sizes.min(initial=0) < 0:
        raise UserError(
            f"The queries of {targets.source} must cover its {targets.rows:,} rows in order, "
            "each row once. Check data.query, or the group sizes."
        )
    weights = None if given is None else given.weights
    chunk_starts = np.concatenate([[0], np.cumsum((sizes + CHUNK_ROWS - 1) // CHUNK_ROWS)])
    layout = QueryLayout(
        rows=targets.rows,
        queries=len(sizes),
        largest=backend.peers.most(int(sizes.max(initial=0))),
        starts=backend.to_device(starts, np.int64),
        chunks=backend.empty(int(chunk_starts[-1]), CHUNK),
        weights=None if weights is None else backend.to_device(weights, np.float32),
        weight_norm=1.0 if weights is None else _weight_norm(weights, len(sizes), targets, backend),
    )
    backend.run(
        "stages.core.ranking.layout.list_chunks",
        layout.by_query(10),
        *(layout.chunks, layout.starts, backend.to_device(chunk_starts, np.int64), layout.queries),
    )
    return layout


def _weight_norm(weights: np.ndarray, queries: int, targets: Targets, backend: Backend) -> float:
    source = targets.source
    if len(weights) != queries:
        raise UserError(
            f"{source} has {queries:,} queries and {len(weights):,} query weights. "
            "Give one weight for each query (data.query_weight)."
        )
    is_usable = np.isfinite(weights).all() and (weights >= 0).all()
    if not (is_usable and (total := _exact_sum(weights, backend))):
        raise UserError(
            f"The query weights of {source} must be finite, at least 0 and not all 0. "
            "Check data.query_weight."
        )
    return backend.peers.total(queries) / total


def _exact_sum(weights: np.ndarray, backend: Backend) -> float:
    """Over all workers, and rounded once. Weights that share an exponent add up as integers."""
    fractions, exponents = np.frexp(weights.astype(np.float32))
    sums = np.zeros(_EXPONENTS, np.int64)
    np.add.at(sums, exponents - _LEAST_EXPONENT, np.ldexp(fractions, _DIGITS).astype(np.int64))
    sums = backend.peers.merged(sums, "sum")
    whole = sum(part << place for place, part in enumerate(sums.tolist()))
    return math.ldexp(whole, _LEAST_EXPONENT - _DIGITS)


def _warps(count: int, work: int) -> Grid:
    # Items differ in cost, so each gets its own warp and the GPU's scheduler evens them out.
    return Grid(max(1, ceil_div(count * CHUNK_ROWS, BLOCK_THREADS)), BLOCK_THREADS, work=work)
