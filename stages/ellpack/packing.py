"""Builds pages: from features, or from other pages."""

from collections.abc import Sequence

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.types import (
    COLUMN_ALIGNMENT,
    MISSING_BYTE,
    BatchedRows,
    ByteTiles,
    Cuts,
    Dataset,
    HostPages,
    PackedRows,
    Pages,
    Paging,
    SparseRows,
    WideTiles,
)
from stages.ellpack.byte_tiles import join_tiles, pack_host_tiles, pack_tiles
from stages.ellpack.checks import check_columns
from stages.ellpack.packed_rows import join_rows, pack_rows
from stages.ellpack.wide_tiles import MISSING_WIDE, join_wide_tiles, pack_wide_tiles
from stages.relative import with_relative


def pack(data: Dataset, cuts: Cuts, backend: Backend, paging: Paging | None = None) -> Pages:
    """Bins `data` by `cuts`, which may come from other data with the same columns.

    With `paging`, the result is `HostPages`, for streaming.
    """
    if cuts.relative:
        data = with_relative(data, cuts.relative, backend)
    check_columns(data, cuts)
    if paging is not None:
        _check_streamable(data, cuts, paging.page_rows)
        return pack_host_tiles(data, cuts, backend, paging)
    if _is_sparse(data) or np.diff(cuts.ptrs).max(initial=0) > MISSING_WIDE:
        return pack_rows(data, cuts, backend)
    return (pack_wide_tiles if _wide_features(cuts) else pack_tiles)(data, cuts, backend)


def _check_streamable(data: Dataset, cuts: Cuts, page_rows: int) -> None:
    source = data.targets.source
    if page_rows < 1 or page_rows % COLUMN_ALIGNMENT:
        raise UserError(
            f"A page's rows must be a positive multiple of {COLUMN_ALIGNMENT}, not {page_rows}."
        )
    if _is_sparse(data):
        raise UserError(f"{source}: sparse features cannot be streamed. Keep them on the device.")
    for feature in _wide_features(cuts):
        remedy = (
            "Merge rare categories" if cuts.categorical[feature] else "Lower cuts.max_bin to 256"
        )
        raise UserError(
            f"{source}: feature {data.schema.names[feature]!r} needs {np.diff(cuts.ptrs)[feature]} "
            f"bins, and a streamed page holds {MISSING_BYTE}. {remedy}."
        )


def concatenate(parts: Sequence[Pages], backend: Backend) -> Pages:
    """One page, on the device, with the rows of all `parts`, which must share their cuts."""
    if not parts:
        raise UserError("There are no pages to concatenate. Pass at least one.")
    cuts, tiles = parts[0].cuts, list[ByteTiles]()
    for index, part in enumerate(parts):
        if not all(map(np.array_equal, vars(cuts).values(), vars(part.cuts).values())):
            raise UserError(f"Page {index} has other cuts than page 0. Pack both with the same.")
        if _absent_bins(part) != _absent_bins(parts[0]):
            raise UserError(
                f"Page {index} is stored otherwise than page 0. Pack both from dense data, or "
                "both from sparse data with one meaning of absent."
            )
        if isinstance(part.cells, ByteTiles | HostPages):
            tiles += [part.cells] if isinstance(part.cells, ByteTiles) else part.cells.pages
    cells: ByteTiles | WideTiles | PackedRows
    if wide := [part.cells for part in parts if isinstance(part.cells, WideTiles)]:
        cells = join_wide_tiles(wide, cuts, backend)
    else:
        cells = (
            join_tiles(tiles, parts[0].features, backend) if tiles else join_rows(parts, backend)
        )
    return Pages(
        cells,
        cuts,
        sum(part.rows for part in parts),
        row_stride=max(part.row_stride for part in parts),
        num_nonzero=sum(part.num_nonzero for part in parts),
        first_row=parts[0].first_row,
    )


def _is_sparse(data: Dataset) -> bool:
    source = data.features
    return source.sparse if isinstance(source, BatchedRows) else isinstance(source, SparseRows)


def _wide_features(cuts: Cuts) -> list[int]:
    """Those whose bins do not fit a byte."""
    return np.flatnonzero(np.diff(cuts.ptrs) > MISSING_BYTE).tolist()


def _absent_bins(pages: Pages) -> bytes | None:
    return pages.cells.absent_bins.tobytes() if isinstance(pages.cells, PackedRows) else None
