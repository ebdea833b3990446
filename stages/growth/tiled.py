"""Growth on cells stored as bytes."""

import numpy as np

from pipelines.stage import Step
from stages.backend import Backend, Grid
from stages.growth.lanes import Lanes
from stages.growth.rows import Batch, Rows
from stages.growth.state import Sapling, Workspace
from stages.types import TILE_WIDTH, ByteTiles

_HISTOGRAM_THREADS = 1024
_HISTOGRAM_SHARED_BYTES = 64 << 10


class ByteCells(Rows):
    def __init__(
        self, cells: ByteTiles, lanes: Lanes, sampled: bool, space: Workspace, backend: Backend
    ) -> None:
        super().__init__(lanes, sampled, space, backend)
        self._cells, self._tiles = cells, cells.tiles
        if lanes.packed:
            self._tiles = backend.empty((lanes.tiles, space.rows, TILE_WIDTH), np.uint8)

    def begin(self, tree: Sapling) -> list[Step]:
        backend, space, lanes = self._backend, self._space, self._lanes
        if not lanes.packed:
            return super().begin(tree)
        compact = backend.bind(
            "stages.growth.features.compact_tiles",
            backend.cover(space.padded_rows // 4 * lanes.tiles, cost=128),
            *(lanes.features(tree.output), lanes.count, self._cells.columns),
            *(space.rows, space.padded_rows, self._tiles),
        )
        return [compact, *super().begin(tree)]

    def build(self, batch: Batch) -> list[Step]:
        space, lanes = self._space, self._lanes
        grid = Grid(
            self._backend.multiprocessors,
            _HISTOGRAM_THREADS,
            _HISTOGRAM_SHARED_BYTES,
            work=space.rows * lanes.count // 2 + batch.jobs * lanes.histogram_words,
        )
        return [
            self._backend.bind(
                "stages.growth.histogram.build_histograms",
                grid,
                *(self._tiles, TILE_WIDTH, space.rows * TILE_WIDTH, 1),
                *(lanes.count, lanes.tile_starts, *self._job_arguments(batch)),
            )
        ]

    def route(self, tree: Sapling, depth: int) -> list[Step]:
        cells = (self._cells.columns, 1, self._space.padded_rows)
        return [self._bind_route("stages.growth.partition.route_rows", tree, depth, *cells)]
