"""Builds pages: from features, or from other pages."""

from collections.abc import Sequence

import numpy as np

from pipelines.errors import UserError
from stages.backend import Backend, Grid
from stages.backend.base import ceil_div
from stages.cuts.cells import category_counts, dense_features, infinity_error
from stages.cuts.rule import NO_VALUE, keys_of_bits
from stages.types import COLUMN_ALIGNMENT, MISSING_BYTE, TILE_WIDTH, ByteTiles, Cuts, Dataset, Pages

_EDGES = 256  # as in tiles.cu
_BLOCKS_PER_MULTIPROCESSOR = 8


def pack(data: Dataset, cuts: Cuts, backend: Backend) -> Pages:
    """Bins `data` by `cuts`, which may come from other data with the same columns."""
    values = dense_features(data)
    rows, features = values.shape
    _check_cuts(data, cuts, backend)
    cells = _allocate(rows, features, backend)
    tiles, padded_rows = len(cells.tiles), cells.columns.shape[1]
    if not rows or not features:
        return Pages(cells, cuts, rows, 0, 0, data.targets.first_row)
    missing = backend.zeros(rows, np.int32)
    infinities = backend.zeros(1, np.int32)
    blocks_per_tile = min(
        padded_rows // COLUMN_ALIGNMENT,
        ceil_div(backend.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR, tiles),
    )
    backend.run(
        "stages.ellpack.tiles.bin_cells",
        Grid(tiles * blocks_per_tile, 512, work=rows * features * 8),
        *(values, rows, features, backend.to_device(_search_table(cuts, tiles))),
        *(cells.tiles, cells.columns, missing, infinities),
    )
    if backend.to_host(infinities)[0]:
        raise infinity_error(data, backend)
    return Pages(
        cells,
        cuts,
        rows,
        row_stride=features - int(missing.min()),
        num_nonzero=rows * features - int(missing.sum(dtype=np.int64)),
        first_row=data.targets.first_row,
    )


def concatenate(parts: Sequence[Pages], backend: Backend) -> Pages:
    """One page with the rows of all `parts`, which must share their cuts."""
    if not parts:
        raise UserError("There are no pages to concatenate. Pass at least one.")
    cuts = parts[0].cuts
    for index, part in enumerate(parts):
        if not all(map(np.array_equal, vars(cuts).values(), vars(part.cuts).values())):
            raise UserError(f"Page {index} has other cuts than page 0. Pack both with the same.")
    cells = _allocate(sum(part.rows for part in parts), parts[0].features, backend)
    rows = 0
    for part in parts:
        cells.tiles[:, rows : rows + part.rows] = part.cells.tiles
        cells.columns[:, rows : rows + part.rows] = part.cells.columns[:, : part.rows]
        rows += part.rows
    cells.columns[:, rows:] = MISSING_BYTE
    return Pages(
        cells,
        cuts,
        rows,
        row_stride=max(part.row_stride for part in parts),
        num_nonzero=sum(part.num_nonzero for part in parts),
        first_row=parts[0].first_row,
    )


def _allocate(rows: int, features: int, backend: Backend) -> ByteTiles:
    padded_rows = ceil_div(rows, COLUMN_ALIGNMENT) * COLUMN_ALIGNMENT
    return ByteTiles(
        backend.empty((ceil_div(features, TILE_WIDTH), rows, TILE_WIDTH), np.uint8),
        backend.empty((features, padded_rows), np.uint8),
    )


def _check_cuts(data: Dataset, cuts: Cuts, backend: Backend) -> None:
    source, names, bins = data.targets.source, data.schema.names, np.diff(cuts.ptrs)
    columns = dense_features(data).shape[1]
    if columns != len(bins):
        raise UserError(
            f"{source} has {columns} feature columns, but the cuts were made for {len(bins)}. "
            "Give it the columns of the training data."
        )
    for feature in set(data.schema.categories) ^ set(np.flatnonzero(cuts.categorical).tolist()):
        raise UserError(
            f"{source}: feature {names[feature]!r} is categorical in only one of the data and the "
            "cuts. Declare the categorical features of the training data."
        )
    for feature, count in category_counts(data, backend).items():
        if count > bins[feature]:
            raise UserError(
                f"{source}: feature {names[feature]!r} has code {count - 1}, but the cuts stop at "
                f"{bins[feature] - 1}. Make the cuts from data that holds every category."
            )
    for feature in np.flatnonzero(bins > MISSING_BYTE).tolist():
        remedy = (
            "Merge rare categories" if cuts.categorical[feature] else "Lower cuts.max_bin to 256"
        )
        raise UserError(
            f"{source}: feature {names[feature]!r} needs {bins[feature]} bins, and a page holds "
            f"{MISSING_BYTE}. {remedy}."
        )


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
