"""Growth on bit-packed rows: data in which most cells are absent."""

import numpy as np

from stages.core.backend import Backend, Grid
from stages.core.stage import Step
from stages.core.types import TILE_WIDTH, Cuts, PackedRows
from stages.growth.histogram.lanes import Lanes
from stages.growth.histogram.rows import Batch, Rows
from stages.growth.histogram.spans import SUMMING_THREADS, bytes_of, shared_bins
from stages.growth.histogram.unpacking import packed_page
from stages.growth.state import HISTOGRAM_ROW, GrowingTree, Workspace

_KERNELS = "stages.growth.histogram.packed"
_COUNTED_CELLS = 1 << 22
# A block starts and flushes a job in the time that it adds this many cells.
_JOB_CELLS = 1 << 14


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
        self._page = packed_page(cells, cuts, backend)
        self._row_cost = max(1, cells.words.size * 32 // cells.symbol_bits // max(space.rows, 1))
        # A thread takes about ten of a row's cells, or fewer if long rows would hold a block up.
        sharers = max(1, min(self._row_cost // 8, 128), min(int(cells.stride) // 64, 32))
        self._sharers = 1 << sharers.bit_length() - 1
        words = _symbol_words(cuts, cells.absent_bins, lanes)
        # The CPU's caches find the commonest symbols by themselves.
        common = np.arange(0) if backend.name == "cpu" else self._commonest(words)
        self._common_words = backend.to_device(words[common])
        words[common] = -2 - np.arange(len(common))
        self._symbol_words = backend.to_device(words)

    def build(self, batch: Batch) -> list[Step]:
        backend, space, common = self._backend, self._space, len(self._common_words)
        work = 32 * space.rows * (1 + self._row_cost // 8)
        return [
            backend.bind(
                f"{_KERNELS}.build_packed_histograms",
                Grid(backend.multiprocessors, SUMMING_THREADS, bytes_of(common), work),
                *(self._jobs(batch), self._page),
                *(self._symbol_words, self._common_words, common),
                *(self._sharers, 1 + _JOB_CELLS // self._row_cost, self._lanes.histogram_words),
            )
        ]

    def complete(self, batch: Batch) -> list[Step]:
        backend, space, lanes = self._backend, self._space, self._lanes
        return [
            backend.bind(
                f"{_KERNELS}.fill_absent_bins",
                backend.cover(batch.slots * lanes.count, cost=16),
                *(space.levels[batch.depth :], batch.first, batch.slots, space.states),
                *(lanes.count, lanes.tile_starts, self._page.cut_starts, self._page.absent_bins),
                *(lanes.folded_rows, batch.histograms),
            )
        ]

    def route(self, tree: GrowingTree, depth: int, listed: int) -> list[Step]:
        kernel = "stages.growth.partition.packed.route_packed_rows"
        return [self._bind_route(kernel, tree, depth, listed, self._page)]

    def _commonest(self, words: np.ndarray) -> np.ndarray:
        """The symbols to sum in shared memory, commonest first, going by some of the rows."""
        backend, rows, most = self._backend, self._space.rows, shared_bins(self._backend)
        step = 1 + rows * self._row_cost // _COUNTED_CELLS
        counts = backend.zeros(len(words), np.int32)
        grid = backend.cover(32 * rows // step)
        backend.run(f"{_KERNELS}.count_symbols", grid, self._page, rows, step, counts)
        counts = backend.to_host(counts)
        # Rarer symbols would seldom be met twice between flushes.
        seen = np.flatnonzero((counts > counts.sum() // (8 * most)) & (words >= 0))
        return seen[np.argsort(-counts[seen])[:most]]


def _symbol_words(cuts: Cuts, absent_bins: np.ndarray, lanes: Lanes) -> np.ndarray:
    """Where in a histogram each symbol's gradient goes. A missing value borrows the absent bin."""
    features = np.arange(len(absent_bins))
    firsts, missing = cuts.ptrs[:-1] + features, cuts.ptrs[1:] + features
    first_words = lanes.first_rows[features // TILE_WIDTH] * HISTOGRAM_ROW + features % TILE_WIDTH
    words = np.arange(0, (missing[-1] + 2) * HISTOGRAM_ROW, HISTOGRAM_ROW)
    words[:-1] += np.repeat(first_words - firsts * HISTOGRAM_ROW, missing + 1 - firsts)
    for own, row in lanes.folded.items():
        rows, lane = np.divmod(np.arange(missing[own] - firsts[own]), TILE_WIDTH)
        words[firsts[own] : missing[own]] = (row + rows) * HISTOGRAM_ROW + lane
    words[missing], words[-1] = np.where(absent_bins < 0, -1, words[firsts + absent_bins]), -1
    return words
