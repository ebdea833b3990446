"""Growth on dense data in which a feature has more bins than a byte holds.

Rows are routed by 16-bit columns, from which folded features are summed too. The other features are
summed from rows of bytes, or of 16-bit cells if a numeric feature needs them.
"""

from collections.abc import Callable

import numpy as np

from stages.core.backend import Backend, Grid
from stages.core.backend.source import struct_dtype
from stages.core.stage import Array, Step
from stages.core.types import MISSING_BYTE, TILE_WIDTH, Pages
from stages.growth.histogram.bytes import bind_histograms
from stages.growth.histogram.lanes import Lanes
from stages.growth.histogram.rows import Batch, Rows
from stages.growth.histogram.spans import SUMMING_THREADS, bytes_of, shared_bins, team_size
from stages.growth.histogram.unpacking import unpack
from stages.growth.state import HISTOGRAM_ROW, GrowingTree, Workspace

_STRIP = struct_dtype("stages/growth/histogram/wide.cu", "Strip")
_WIDTHS = (16, 8, 4, 2, 1)


class WideCells(Rows):
    def __init__(
        self, pages: Pages, lanes: Lanes, sampled: bool, space: Workspace, backend: Backend
    ) -> None:
        super().__init__(lanes, sampled, space, backend)
        self._columns = backend.empty((pages.features, space.padded_rows), np.uint16)
        cell = np.uint16 if lanes.tallest > MISSING_BYTE else np.uint8
        cells = unpack(pages, lanes.folded_rows, cell, backend, self._columns)
        self._builders = [self._of_lanes(cells)]
        if lanes.folded:
            bins = np.diff(pages.cuts.ptrs)
            columns = [
                (feature * space.padded_rows, row * HISTOGRAM_ROW, int(bins[feature]), 1)
                for feature, row in lanes.folded.items()
            ]
            self._builders.append(self._of_strips(self._columns, columns, 1, folded=True))

    def build(self, batch: Batch) -> list[Step]:
        return [build(batch) for build in self._builders]

    def route(self, tree: GrowingTree, depth: int, listed: int) -> list[Step]:
        kernel, cells = "stages.growth.partition.rows.route_rows", self._columns
        return [
            self._bind_route(kernel, tree, depth, listed, cells, True, cells.shape[1], CELL="u16")
        ]

    def _of_lanes(self, cells: Array) -> Callable[[Batch], Step]:
        lanes, backend = self._lanes, self._backend
        if cells.dtype == np.uint8:
            return lambda batch: bind_histograms(cells, lanes, batch, self._jobs(batch), backend)
        width = TILE_WIDTH
        if backend.name != "cpu":
            width = next((w for w in _WIDTHS if w * lanes.tallest <= shared_bins(backend)), 1)
        groups = []
        for first in range(0, lanes.count, width):
            own = lanes.bins[first : first + width]
            word = lanes.first_rows[first // TILE_WIDTH] * HISTOGRAM_ROW + first % TILE_WIDTH
            groups.append((first, int(word), int(own.max()), len(own)))
        return self._of_strips(cells, groups, width, folded=False)

    def _of_strips(
        self, cells: Array, groups: list[tuple[int, int, int, int]], width: int, folded: bool
    ) -> Callable[[Batch], Step]:
        """A group is its first cell, its first word in a histogram, its bins and its lanes."""
        backend, window = self._backend, shared_bins(self._backend) // width
        bin_words = HISTOGRAM_ROW // TILE_WIDTH if folded else HISTOGRAM_ROW
        strips = np.array(
            [
                (cell, word + first * bin_words, first, min(window, bins - first), lanes)
                for cell, word, bins, lanes in groups
                for first in range(0, bins, window)
            ],
            _STRIP,
        )
        tallest, table = int(strips["bins"].max()), backend.to_device(strips)
        team = 1 if folded else team_size(len(strips), backend)
        blocks, shared_bytes = backend.multiprocessors // team * team, bytes_of(tallest * width)
        work = 2 * self._space.rows * int(strips["lanes"].sum())
        return lambda batch: backend.bind(
            "stages.growth.histogram.wide.build_wide_histograms",
            Grid(blocks, SUMMING_THREADS, shared_bytes, work),
            self._jobs(batch),
            *(cells.reshape(-1), 1 if folded else cells.shape[1], table, len(strips), tallest),
            *(folded, team, self._lanes.histogram_words, self._lanes.locks),
            WIDTH=width,
        )
