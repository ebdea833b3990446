"""Starts a tree: integer gradients for its rows, and its root."""

from dataclasses import replace

import numpy as np

from stages.core.backend import Backend, Grid
from stages.core.stage import Clock, Step
from stages.core.types import Sample
from stages.growth.state import GrowingTree, Workspace, node_id_macro

# Up to here, histograms are so cheap that narrow gradients would save nothing.
_ALWAYS_WIDE_ROWS = 100_000


class Quantiser:
    """Rounds a tree's gradients to integers, whose sums no order of addition can change."""

    def __init__(
        self,
        sample: Sample,
        precision: str,
        first_row: int,
        space: Workspace,
        backend: Backend,
        clock: Clock,
    ) -> None:
        self._sample, self._first_row, self._space = sample, first_row, space
        self._backend, self._clock = backend, clock
        automatic = 2 if space.all_rows <= _ALWAYS_WIDE_ROWS else 0
        self._limbs = {"narrow": 1, "wide": 2}.get(precision, automatic)
        self._peaks = backend.zeros(2, np.int32)
        self._spread = backend.zeros(4, np.int64)
        self._totals = backend.zeros(2, np.int64)

    def begin(self, tree: GrowingTree, rounding_key: int) -> list[Step]:
        backend, space, kept = self._backend, self._space, self._sample.kept
        pairs = self._sample.gradients.pairs[tree.output]
        rows = (pairs, None if kept is None else kept[tree.output], space.rows)
        # Every block ends on the same few atomics, so there are few blocks.
        grid = backend.cover(space.padded_rows, threads=1024, cost=4)
        grid = replace(grid, blocks=min(grid.blocks, backend.multiprocessors))
        return [
            backend.bind(
                "stages.growth.histogram.quantise.measure_gradients",
                grid,
                *(*rows, self._peaks, self._spread),
                **node_id_macro(tree.row_nodes),
            ),
            *backend.peers.merge(self._peaks, "max"),
            *backend.peers.merge(self._spread, "sum"),
            backend.bind(
                "stages.growth.histogram.quantise.quantise_gradients",
                grid,
                *(*rows, space.padded_rows, self._first_row, self._peaks, self._spread),
                *(self._limbs, rounding_key, self._clock.round, space.scale),
                *(space.high, space.low, tree.row_nodes, self._totals),
                **node_id_macro(tree.row_nodes),
            ),
            *backend.peers.merge(self._totals, "sum"),
            backend.bind(
                "stages.growth.expand.start_root",
                Grid(threads=1),
                *(space.rules, space.scale, self._peaks, self._spread, self._totals),
                *(space.levels, space.states, tree.nodes, tree.size),
            ),
        ]
