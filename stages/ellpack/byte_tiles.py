"""Builds ByteTiles: on the device, or page by page on the host."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from stages.core.backend import Backend, Grid
from stages.core.backend.base import ceil_div
from stages.core.backend.transfer import download, pinned_bytes
from stages.core.stage import Array
from stages.core.types import (
    COLUMN_ALIGNMENT,
    TILE_WIDTH,
    BatchedRows,
    ByteTiles,
    Cuts,
    Dataset,
    HostPages,
    Pages,
    Paging,
)
from stages.cuts.batches import Batch, batches_of
from stages.cuts.cells import dense_cells, infinity_error
from stages.cuts.rule import NO_VALUE, keys_of_bits
from stages.ellpack.checks import check_codes
from stages.ingest.sources.scratch import mapped_file

_EDGES = 256  # as in tiles.cu
_BLOCKS_PER_MULTIPROCESSOR = 8


def pack_tiles(data: Dataset, cuts: Cuts, backend: Backend) -> Pages:
    binner = _Binner(data, cuts, backend)
    if not isinstance(data.features, BatchedRows):
        return binner.pages(binner.tiles_of(data))
    cells = _allocate(*data.features.shape, backend)
    for batch in batches_of(data, backend):
        _place(binner.tiles_of(batch.data), batch.places(backend), cells, backend)
    backend.release_unused()
    return binner.pages(cells)


def pack_host_tiles(data: Dataset, cuts: Cuts, backend: Backend, paging: Paging) -> Pages:
    (rows, features), page_rows = data.features.shape, paging.page_rows
    binner, width = _Binner(data, cuts, backend), ceil_div(features, TILE_WIDTH) * TILE_WIDTH
    tops = range(0, rows, page_rows)
    if paging.on_disk and rows:
        whole = mapped_file((rows, width), np.uint8, paging.folder)
        pages = [whole[top : top + page_rows] for top in tops]
    else:
        pages = [pinned_bytes((min(page_rows, rows - top), width), backend) for top in tops]
    for batch in batches_of(data, backend):
        bins = binner.tiles_of(batch.data).bins
        bins = bins if isinstance(batch.rows, slice) else backend.to_host(bins)
        for page, source, target in _by_page(batch, page_rows):
            if isinstance(target, slice):
                download(pages[page][target], bins[source])
            else:
                pages[page][target] = bins[source]
    backend.release_unused()
    tiles = tuple(map(ByteTiles, pages))
    return binner.pages(HostPages(tiles, page_rows, paging.resident, paging.sample_rows))


class _Binner:
    """Bins one batch after another, and keeps the counts that describe them all."""

    def __init__(self, whole: Dataset, cuts: Cuts, backend: Backend) -> None:
        self._whole, self._cuts, self._backend = whole, cuts, backend
        tiles = ceil_div(len(cuts.min_values), TILE_WIDTH)
        self._table = backend.to_device(_search_table(cuts, tiles))
        self._row_stride = self._num_nonzero = 0

    def tiles_of(self, data: Dataset) -> ByteTiles:
        backend, (rows, features) = self._backend, data.features.shape
        check_codes(data, self._cuts, backend)
        cells = _allocate(rows, features, backend)
        if not rows or not features:
            return cells
        tiles = len(self._table)
        missing, infinities = backend.zeros(rows, np.int32), backend.zeros(1, np.int32)
        blocks_per_tile = min(
            ceil_div(rows, COLUMN_ALIGNMENT),
            ceil_div(backend.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR, tiles),
        )
        backend.run(
            "stages.ellpack.tiles.bin_cells",
            Grid(tiles * blocks_per_tile, 512, work=rows * features * 8),
            *(dense_cells(data.features, backend), rows, features, self._table),
            *(cells.bins, missing, infinities),
        )
        if backend.to_host(infinities)[0]:
            raise infinity_error(data, backend)
        missing = backend.to_host(missing)
        self._row_stride = max(self._row_stride, features - int(missing.min()))
        self._num_nonzero += rows * features - int(missing.sum(dtype=np.int64))
        return cells

    def pages(self, cells: ByteTiles | HostPages) -> Pages:
        rows, first_row = self._whole.features.shape[0], self._whole.targets.first_row
        return Pages(cells, self._cuts, rows, self._row_stride, self._num_nonzero, first_row)


def _allocate(rows: int, features: int, backend: Backend) -> ByteTiles:
    return ByteTiles(backend.empty((rows, ceil_div(features, TILE_WIDTH) * TILE_WIDTH), np.uint8))


def _place(part: ByteTiles, places: Array, whole: ByteTiles, backend: Backend) -> None:
    backend.run(
        "stages.ellpack.tiles.place_rows",
        backend.cover(part.bins.size // 4),
        *(part.bins, *part.bins.shape, places, whole.bins),
    )


def _by_page(batch: Batch, page_rows: int) -> Iterator[tuple[int, Any, Any]]:
    """Each page that the batch reaches, with its rows within the batch and within the page."""
    rows = batch.rows
    if isinstance(rows, slice):
        for page in range(rows.start // page_rows, ceil_div(rows.stop, page_rows)):
            top = page * page_rows
            begin, end = max(rows.start, top), min(rows.stop, top + page_rows)
            yield page, slice(begin - rows.start, end - rows.start), slice(begin - top, end - top)
        return
    order = np.argsort(rows)
    pages, firsts = np.unique(rows[order] // page_rows, return_index=True)
    for page, own in zip(pages.tolist(), np.split(order, firsts[1:]), strict=True):
        yield page, own, rows[own] - page * page_rows


def _search_table(cuts: Cuts, tiles: int) -> np.ndarray:
    """int32 (tiles, 256, TILE_WIDTH): the keys of all but each feature's last cut, then padding.

    A cell's bin is the number of these that it reaches.
    """
    bins = np.diff(cuts.ptrs)
    keys = keys_of_bits(cuts.values.view(np.int32))
    keys[cuts.ptrs[1:] - 1] = NO_VALUE
    table = np.full((tiles * TILE_WIDTH, _EDGES), NO_VALUE, np.int32)
    table[: len(bins)][np.arange(_EDGES) < bins[:, None]] = keys
    return np.ascontiguousarray(table.reshape(tiles, TILE_WIDTH, _EDGES).transpose(0, 2, 1))
