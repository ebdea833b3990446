"""Growth on dense data in which a feature has more bins than a byte holds.

Folded features are summed from their own 16-bit columns. The others are summed from rows of bytes,
or of 16-bit cells if a numeric feature needs them.
"""

from collections.abc import Callable

import numpy as np

from stages.core.backend import Backend, Grid
from stages.core.backend.source import struct_dtype
from stages.core.stage import Array, Step
from stages.core.types import TILE_WIDTH, Cuts, WideTiles
from stages.ellpack.wide_tiles import cell_macro, folded_arguments
from stages.growth.histogram.bytes import MOST_FEATURES_IN_COLUMNS, bind_histograms, columns_of
from stages.growth.histogram.lanes import Lanes
from stages.growth.histogram.rows import Batch, Rows
from stages.growth.histogram.spans import SUMMING_THREADS, bytes_of, shared_bins, team_size
from stages.growth.state import HISTOGRAM_ROW, GrowingTree, Workspace

_STRIP = struct_dtype("stages/growth/histogram/wide.cu", "Strip")
_WIDTHS = (16, 8, 4, 2, 1)


class WideCells(Rows):
    def __init__(
        self,
        tiles: WideTiles,
        cuts: Cuts,
        lanes: Lanes,
        sampled: bool,
        space: Workspace,
        backend: Backend,
    ) -> None:
        super().__init__(lanes, sampled, space, backend)
        self._routed = tiles.bins, tiles.bins.shape[1], 1
        if lanes.count <= MOST_FEATURES_IN_COLUMNS:
            self._routed = columns_of(tiles.bins, lanes.count, space, backend), 1, space.padded_rows
        self._folded = folded_arguments(tiles, cuts, backend)
        self._builders = [self._of_lanes(tiles.bins)]
        if lanes.folded:
            bins = np.diff(cuts.ptrs)
            columns = [
                (place * space.padded_rows, row * HISTOGRAM_ROW, int(bins[feature]), 1)
                for place, (feature, row) in enumerate(lanes.folded.items())
            ]
            self._builders.append(self._of_strips(tiles.folded, columns, 1, folded=True))

    def build(self, batch: Batch) -> list[Step]:
        return [build(batch) for build in self._builders]

    def route(self, tree: GrowingTree, depth: int, listed: int) -> list[Step]:
        kernel, cell = "stages.growth.partition.rows.route_wide_rows", cell_macro(self._routed[0])
        cells = *self._routed, *self._folded
        return [self._bind_route(kernel, tree, depth, listed, *cells, CELL=cell)]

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
