"""Growth on cells stored as bytes."""

import numpy as np

from stages.core.backend import Backend, Grid
from stages.core.stage import Array, Step
from stages.core.types import TILE_WIDTH
from stages.growth.histogram.lanes import Lanes
from stages.growth.histogram.rows import Batch, Rows
from stages.growth.histogram.spans import SUMMING_THREADS, team_size
from stages.growth.state import GrowingTree, Workspace
from stages.growth.structs import HistogramJobs

_COPIES = "stages.growth.histogram.copies"
_HISTOGRAM_SHARED_BYTES = 64 << 10
# Routing reads one cell a row, far faster from columns. Beside the histograms of more features
# than this, the gain is not worth a second copy of the cells, unless trees sample columns too.
MOST_FEATURES_IN_COLUMNS = 256
_ROWS_TURNED_AT_ONCE = 1 << 15


class ByteCells(Rows):
    def __init__(
        self,
        cells: Array,
        features: int,
        lanes: Lanes,
        sampled: bool,
        space: Workspace,
        backend: Backend,
    ) -> None:
        super().__init__(lanes, sampled, space, backend)
        self._selected = cells
        if lanes.packed:
            self._selected = backend.empty((space.rows, lanes.tiles * TILE_WIDTH), np.uint8)
        self._routed = (cells, False, cells.shape[1])
        if lanes.packed or features <= MOST_FEATURES_IN_COLUMNS:
            self._routed = (columns_of(cells, features, space, backend), True, space.padded_rows)

    def begin(self, tree: GrowingTree) -> list[Step]:
        backend, space, lanes = self._backend, self._space, self._lanes
        if not lanes.packed:
            return super().begin(tree)
        select = backend.bind(
            f"{_COPIES}.select_cells",
            backend.cover(space.padded_rows, cost=lanes.count),
            *(self._routed[0], space.rows, space.padded_rows),
            *(lanes.features(tree.output), lanes.count, self._selected),
        )
        return [select, *super().begin(tree)]

    def build(self, batch: Batch) -> list[Step]:
        return [
            bind_histograms(self._selected, self._lanes, batch, self._jobs(batch), self._backend)
        ]

    def route(self, tree: GrowingTree, depth: int, listed: int) -> list[Step]:
        kernel = "stages.growth.partition.rows.route_rows"
        return [self._bind_route(kernel, tree, depth, listed, *self._routed)]


def columns_of(cells: Array, features: int, space: Workspace, backend: Backend) -> Array:
    """The same cells, as (features, padded rows)."""
    columns = backend.empty((features, space.padded_rows), cells.dtype)
    if cells.dtype == np.uint8:
        backend.run(
            f"{_COPIES}.transpose_cells",
            backend.cover(columns.size // 16, cost=16),
            *(cells, space.rows, features, space.padded_rows, columns),
        )
        return columns
    for top in range(0, space.rows, _ROWS_TURNED_AT_ONCE):
        block = cells[top : top + _ROWS_TURNED_AT_ONCE, :features]
        columns[:, top : top + len(block)] = block.T
    return columns


def bind_histograms(
    cells: Array, lanes: Lanes, batch: Batch, jobs: HistogramJobs, backend: Backend
) -> Step:
    blocks, team = backend.multiprocessors, team_size(lanes.tiles, backend)
    return backend.bind(
        "stages.growth.histogram.bytes.build_histograms",
        Grid(
            blocks // team * team,
            SUMMING_THREADS,
            _HISTOGRAM_SHARED_BYTES,
            work=cells.size // 2 + batch.jobs * lanes.histogram_words,
        ),
        *(jobs, cells, team, lanes.count, lanes.tile_starts, lanes.locks),
    )
