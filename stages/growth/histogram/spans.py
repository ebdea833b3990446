"""Shapes the launches that sum histograms; see spans.cuh."""

from stages.core.backend import Backend
from stages.core.backend.base import ceil_div
from stages.core.types import TILE_WIDTH

SUMMING_THREADS = 1024
_BIN_BYTES = 8
# The rest is the L1 cache, which the rows in flight need.
_MOST_SHARED_BYTES = 160 << 10


def team_size(tiles: int, backend: Backend) -> int:
    """How many blocks read the same rows together."""
    blocks = backend.multiprocessors

    def relative_time(team: int) -> float:
        # Memory arrives two tiles at a time, so a team wastes half a tile on average.
        return ceil_div(tiles, team) / (blocks // team) * (team + 0.5) / team

    return min(range(1, min(tiles, blocks) + 1), key=relative_time)


def bytes_of(bins: int) -> int:
    """The shared memory of a block that sums this many; see for_each_span."""
    return _BIN_BYTES * 4 * max(1, ceil_div(bins, 4))


def shared_bins(backend: Backend) -> int:
    """How many bins a block can sum at once."""
    if backend.name == "cpu":
        return TILE_WIDTH << 16
    return min(backend.shared_bytes_per_block, _MOST_SHARED_BYTES) // _BIN_BYTES
