"""Growth on bit-packed rows: data in which most cells are absent."""

import numpy as np

from stages.core.backend import Backend
from stages.core.stage import Step
from stages.core.types import TILE_WIDTH, Cuts, PackedRows
from stages.growth.lanes import Lanes
from stages.growth.rows import Batch, Rows
from stages.growth.state import HISTOGRAM_ROW, GrowingTree, Workspace

_KERNELS = "stages.growth.packed"


class PackedCells(Rows):
    def __init__(
        self,
        cells: PackedRows,
        cuts: Cuts,
        lanes: Lanes,
        sampled: bool,
        space: Workspace,
        backend: Backend,
    ) -> None:
        super().__init__(lanes, sampled, space, backend)
        self._cells = (cells.words, cells.symbol_bits, cells.starts, cells.stride)
        self._row_cost = max(1, cells.words.size * 32 // cells.symbol_bits // max(space.rows, 1))
        self._features = (backend.to_device(cuts.ptrs), backend.to_device(cells.absent_bins))
        self._symbol_words = backend.to_device(_symbol_words(cuts, cells.absent_bins, lanes))

    def build(self, batch: Batch) -> list[Step]:
        backend, space, lanes = self._backend, self._space, self._lanes
        return [
            backend.bind(
                f"{_KERNELS}.build_packed_histograms",
                backend.cover(32 * space.rows, cost=1 + self._row_cost // 8),
                *(*self._cells, self._symbol_words, lanes.histogram_words),
                *self._job_arguments(batch),
            )
        ]

    def complete(self, batch: Batch) -> list[Step]:
        backend, space, lanes = self._backend, self._space, self._lanes
        return [
            backend.bind(
                f"{_KERNELS}.fill_absent_bins",
                backend.cover(batch.slots * lanes.count, cost=16),
                *(space.levels[batch.depth :], batch.first, batch.slots, space.states),
                *(
                    lanes.count,
                    lanes.tile_starts,
                    *self._features,
                    lanes.folded_rows,
                    batch.histograms,
                ),
            )
        ]

    def route(self, tree: GrowingTree, depth: int) -> list[Step]:
        cells = (*self._cells, *self._features)
        return [self._bind_route(f"{_KERNELS}.route_packed_rows", tree, depth, *cells)]


def _symbol_words(cuts: Cuts, absent_bins: np.ndarray, lanes: Lanes) -> np.ndarray:
    """Where in a histogram each symbol's gradient goes. A missing value borrows the absent bin."""
    bins = np.diff(cuts.ptrs)
    feature = np.repeat(np.arange(len(bins)), bins + 1)
    bin = np.arange(len(feature)) - cuts.ptrs[feature] - feature
    bin = np.where(bin == bins[feature], absent_bins[feature], bin)
    words = (lanes.first_rows[feature // TILE_WIDTH] + bin) * HISTOGRAM_ROW + feature % TILE_WIDTH
    for own, row in lanes.folded.items():
        symbols = slice(cuts.ptrs[own] + own, cuts.ptrs[own + 1] + own + 1)
        rows, lane = np.divmod(bin[symbols], TILE_WIDTH)
        words[symbols] = (row + rows) * HISTOGRAM_ROW + lane
    return np.r_[np.where(bin < 0, -1, words), -1].astype(np.int64)
