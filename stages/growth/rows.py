"""Every step of growth that reads the rows, for cells stored as byte tiles."""

import numpy as np

from pipelines.stage import Array, Step
from stages.backend import Backend, Grid
from stages.growth.lanes import Lanes
from stages.growth.state import Sapling, Workspace, node_id_macro
from stages.types import TILE_WIDTH, ByteTiles

_HISTOGRAM_THREADS = 1024
_HISTOGRAM_BLOCKS = 1
_HISTOGRAM_SHARED_BYTES = 64 << 10
_ROWS_PER_THREAD = 8
_PARTITION_THREADS = 256
_PARTITION_BLOCKS = 4


class TiledRows:
    def __init__(
        self, cells: ByteTiles, lanes: Lanes, sampled: bool, space: Workspace, backend: Backend
    ) -> None:
        self._cells, self._lanes, self._sampled = cells, lanes, sampled
        self._space, self._backend = space, backend
        self._tiles = cells.tiles
        if lanes.packed:
            self._tiles = backend.empty((lanes.tiles, space.rows, TILE_WIDTH), np.uint8)
        widest = max(space.extent.widths)
        self._entries = backend.empty((space.padded_rows, 2), np.uint32)
        self._cursors = backend.zeros(widest, np.int32)
        self._starts = backend.zeros(widest + 1, np.int32)
        self._root_starts = backend.to_device(np.array([0, space.rows]), np.int32)

    def begin(self, tree: Sapling) -> list[Step]:
        """Packs the tree's columns and lists the root's rows, where either is a sample."""
        backend, space, steps = self._backend, self._space, list[Step]()
        if self._lanes.packed:
            steps.append(
                backend.bind(
                    "stages.growth.features.compact_tiles",
                    backend.cover(space.padded_rows // 4 * self._lanes.tiles, cost=128),
                    *(self._lanes.features(tree.output), self._lanes.count, self._cells.columns),
                    *(space.rows, space.padded_rows, self._tiles),
                )
            )
        if self._sampled:
            # The root's cursor ends as its row count, which is where its job ends.
            steps += [backend.clear(self._root_starts), self._list(tree, 0, self._root_starts[1:])]
        return steps

    def add_to(
        self, histograms: Array, depth: int, job_count: Array, first_job: int, most_jobs: int
    ) -> list[Step]:
        space, lanes = self._space, self._lanes
        grid = Grid(
            self._backend.multiprocessors * _HISTOGRAM_BLOCKS,
            _HISTOGRAM_THREADS,
            _HISTOGRAM_SHARED_BYTES,
            work=space.rows * lanes.count // 2 + most_jobs * lanes.histogram_words,
        )
        return [
            self._backend.bind(
                "stages.growth.histogram.build_histograms",
                grid,
                *(self._tiles, space.rows, lanes.count, lanes.tile_starts),
                self._entries if depth or self._sampled else None,
                *(space.high, space.low, space.scale, self._starts if depth else self._root_starts),
                *(job_count, first_job, most_jobs, histograms),
                THREADS=_HISTOGRAM_THREADS,
                BLOCKS=_HISTOGRAM_BLOCKS,
            )
        ]

    def route(self, tree: Sapling, depth: int, counting: bool) -> list[Step]:
        space = self._space
        return [
            self._backend.bind(
                "stages.growth.partition.route_rows",
                self._partition_grid(),
                *(space.levels[depth:], space.routes, self._cells.columns, space.padded_rows),
                *(tree.row_nodes, space.counts if counting else None),
                **node_id_macro(tree.row_nodes),
            )
        ]

    def plan(self, tree: Sapling, depth: int, derived_from: int) -> list[Step]:
        space = self._space
        return [
            self._backend.bind(
                "stages.growth.partition.plan_jobs",
                space.slot_grid(depth),
                *(space.levels[depth:], space.counts, space.counts, derived_from, space.buds),
                *(self._cursors, self._starts, space.job_count),
                **node_id_macro(tree.row_nodes),
            ),
            self._list(tree, depth, self._cursors),
        ]

    def _list(self, tree: Sapling, depth: int, cursors: Array) -> Step:
        space = self._space
        return self._backend.bind(
            "stages.growth.partition.list_rows",
            self._partition_grid(),
            *(space.levels[depth:], tree.row_nodes, space.high, space.padded_rows),
            *(cursors, self._entries),
            **node_id_macro(tree.row_nodes),
        )

    def _partition_grid(self) -> Grid:
        rows = self._space.padded_rows
        needed = self._backend.cover(rows // _ROWS_PER_THREAD, _PARTITION_THREADS).blocks
        resident = self._backend.multiprocessors * _PARTITION_BLOCKS
        return Grid(min(needed, resident), _PARTITION_THREADS, work=4 * rows)
