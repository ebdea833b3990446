"""Chooses how pages store the features, and builds them."""

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.types import (
    COLUMN_ALIGNMENT,
    MISSING_BYTE,
    Cuts,
    Dataset,
    Pages,
    Paging,
)
from stages.ellpack.byte_tiles import pack_host_tiles, pack_tiles
from stages.ellpack.checks import check_columns
from stages.ellpack.packed_rows import pack_rows
from stages.ellpack.wide_tiles import MISSING_WIDE, pack_wide_tiles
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
    if data.is_sparse or np.diff(cuts.ptrs).max(initial=0) > MISSING_WIDE:
        return pack_rows(data, cuts, backend)
    return (pack_wide_tiles if _wide_features(cuts) else pack_tiles)(data, cuts, backend)


def _check_streamable(data: Dataset, cuts: Cuts, page_rows: int) -> None:
    source = data.targets.source
    if page_rows < 1 or page_rows % COLUMN_ALIGNMENT:
        raise UserError(
            f"A page's rows must be a positive multiple of {COLUMN_ALIGNMENT}, not {page_rows}."
        )
    if data.is_sparse:
        raise UserError(f"{source}: sparse features cannot be streamed. Keep them on the device.")
    for feature in _wide_features(cuts):
        remedy = (
            "Merge rare categories" if cuts.categorical[feature] else "Lower cuts.max_bin to 256"
        )
        raise UserError(
            f"{source}: feature {data.schema.names[feature]!r} needs {np.diff(cuts.ptrs)[feature]} "
            f"bins, and a streamed page holds {MISSING_BYTE}. {remedy}."
        )


def _wide_features(cuts: Cuts) -> list[int]:
    """Those whose bins do not fit a byte."""
    return np.flatnonzero(np.diff(cuts.ptrs) > MISSING_BYTE).tolist()
