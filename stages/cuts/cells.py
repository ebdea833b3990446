"""Checks on the cells that are about to be binned, with errors that name the cell."""

import numpy as np

from stages.core.backend import Backend, Grid
from stages.core.errors import UserError
from stages.core.stage import Array
from stages.core.types import Dataset, SparseRows
from stages.cuts.rule import NO_VALUE, keys_of_bits

CODE_LIMIT = 1 << 24  # float32 holds every whole number up to here
_WARP = 32


def cell_arguments(cells: Array | SparseRows) -> tuple:
    """For kernels that read either form: row starts, columns, values, rows and features."""
    if isinstance(cells, SparseRows):
        return cells.starts, cells.features, cells.values, *cells.shape
    return None, None, cells.reshape(-1), *cells.shape


def dense_cells(cells: Array | SparseRows, backend: Backend) -> Array:
    if not isinstance(cells, SparseRows):
        return cells
    xp, (rows, features) = backend.xp, cells.shape
    dense = xp.full(rows * features, 0 if cells.absent_is_zero else np.nan, np.float32)
    owners = xp.searchsorted(cells.starts[1:], xp.arange(len(cells.values)), side="right")
    # Moved as integers, which the GPU never flushes.
    dense.view(np.int32)[owners * features + cells.features] = cells.values.view(np.int32)
    return dense.reshape(rows, features)


def warp_per_row(cells: Array | SparseRows, backend: Backend) -> Grid:
    _, _, values, rows, _ = cell_arguments(cells)
    grid = backend.cover(rows * _WARP)
    return Grid(grid.blocks, grid.threads, work=8 * len(values))


def infinity_error(data: Dataset, backend: Backend) -> UserError:
    values = cell_arguments(data.features)[2]
    return UserError(
        f"{_place(data, int(backend.xp.isinf(values).argmax()), backend)} is infinite. "
        "Replace it with a finite number, or with NaN if it is missing."
    )


def category_counts(data: Dataset, backend: Backend) -> dict[int, int]:
    """By categorical feature, the number of codes from 0 to the largest seen."""
    if not data.schema.categories:
        return {}
    cells: Array = data.features
    rows, features = cells.shape
    largest = np.zeros(features, np.int32)
    if isinstance(cells, SparseRows):
        categorical = backend.to_device(np.isin(np.arange(features), list(data.schema.categories)))
        places = backend.xp.flatnonzero(categorical[cells.features])
        codes = _codes(data, places, backend)
        np.maximum.at(largest, backend.to_host(cells.features[places]), backend.to_host(codes))
    elif rows:
        for feature in data.schema.categories:
            places = backend.xp.arange(rows, dtype=np.int64) * features + feature
            largest[feature] = int(_codes(data, places, backend).max())
    return {feature: int(largest[feature]) + 1 for feature in data.schema.categories}


def _codes(data: Dataset, places: Array, backend: Backend) -> Array:
    """The codes at these places among the stored values, with 0 for a missing one."""
    xp = backend.xp
    bits = cell_arguments(data.features)[2].view("int32")[places]
    values = bits.view("float32")
    codes = xp.clip(xp.where(xp.isnan(values), 0, values), 0, CODE_LIMIT - 1).astype("int32")
    # Compared as keys, or the GPU would take a subnormal for code 0.
    keys = keys_of_bits(bits, xp)
    wrong = (keys != NO_VALUE) & (keys != codes.astype("float32").view("int32"))
    if wrong.any():
        first = int(wrong.argmax())
        raise UserError(
            f"{_place(data, int(places[first]), backend)} is {backend.to_host(values)[first]}, but "
            f"the feature is categorical. Codes must be whole numbers from 0 to {CODE_LIMIT - 1}."
        )
    return codes


def _place(data: Dataset, cell: int, backend: Backend) -> str:
    cells, targets = data.features, data.targets
    if isinstance(cells, SparseRows):
        row = int(np.searchsorted(backend.to_host(cells.starts), cell, "right")) - 1
        feature = int(cells.features[cell])
    else:
        row, feature = divmod(cell, cells.shape[1])
    given = targets.first_row + row if targets.input_rows is None else targets.input_rows[row]
    return f"{targets.source}: feature {data.schema.names[feature]!r} in row {given} (from 0)"
