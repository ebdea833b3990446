"""Which feature each lane of a histogram holds, for the tree being grown."""

import numpy as np

from stages.core.backend import Backend
from stages.core.backend.base import ceil_div
from stages.core.stage import Array, Step
from stages.core.types import TILE_WIDTH, ByteTiles, Pages
from stages.growth.state import GROUP_WIDTH, HISTOGRAM_ROW

_LOCK_WORDS = 1 << 12


class Lanes:
    """Lanes are in feature order. They are packed when the tree's sample needs fewer tiles."""

    def __init__(self, pages: Pages, chosen: Array | None, backend: Backend) -> None:
        self._chosen, self._backend = chosen, backend
        all_tiles = ceil_div(pages.features, TILE_WIDTH)
        self.packed = chosen is not None and ceil_div(chosen.shape[1], TILE_WIDTH) < all_tiles
        # Packing copies the cells, so other kinds of page only mask their lanes.
        self.packed &= isinstance(pages.cells, ByteTiles)
        self.count: int = chosen.shape[1] if chosen is not None and self.packed else pages.features
        self.tiles = ceil_div(self.count, TILE_WIDTH)
        self.groups = ceil_div(self.count, GROUP_WIDTH)

        bins, is_folded = np.diff(pages.cuts.ptrs), pages.cuts.folded
        ends = np.cumsum(-(-bins // TILE_WIDTH) * is_folded)
        rows = np.where(is_folded, np.r_[0, ends[:-1]], -1)
        self.folded = {int(feature): int(rows[feature]) for feature in np.flatnonzero(is_folded)}
        """Each folded feature's first row in a histogram; see state.cuh."""
        self.folded_rows = backend.to_device(rows, np.int32)
        self.bins = np.where(is_folded, 0, bins)
        """By feature, the bins that its lane holds."""
        heights = np.maximum.reduceat(self.bins, np.arange(0, len(bins), TILE_WIDTH)).clip(1)
        if self.packed:
            heights = np.full(self.tiles, bins.max())
        self.tallest = int(heights.max())
        self.first_rows = np.cumsum(np.r_[ends[-1], heights])
        self.tile_starts = backend.to_device(self.first_rows, np.int32)
        self.histogram_words = int(self.first_rows[-1]) * HISTOGRAM_ROW
        self.locks = backend.zeros(_LOCK_WORDS, np.int32)
        """For the CPU's threads, which add to a histogram in turn."""
        self._in_place = backend.to_device(np.arange(pages.features), np.int32)

    def features(self, output: int) -> Array:
        """int32 (count,): each lane's feature, or -1 if the tree may not use it."""
        return self._chosen[output] if self._chosen is not None and self.packed else self._in_place

    def choose(self, output: int) -> list[Step]:
        if self._chosen is None or self.packed:
            return []
        return [
            self._backend.bind(
                "stages.growth.split.features.mask_lanes",
                self._backend.cover(self.count),
                *(self._chosen[output], self._chosen.shape[1], self.count, self._in_place),
            )
        ]
