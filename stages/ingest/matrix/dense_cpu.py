"""Whole-matrix steps of reading. NumPy does them a cached block at a time, with no compiling."""

from collections.abc import Iterator
from threading import Lock

import numpy as np

_BLOCK_CELLS = 1 << 17
_TOTALS = Lock()


def _blocks(worker: int, workers: int, rows: int, width: int) -> Iterator[slice]:
    step, end = max(16, _BLOCK_CELLS // max(width, 1)), rows * (worker + 1) // workers
    for top in range(rows * worker // workers, end, step):
        yield slice(top, min(top + step, end))


def place_rows(
    worker: int,
    workers: int,
    batch: np.ndarray,
    rows: int,
    width: int,
    by_column: int,
    places: np.ndarray | None,
    first: int,
    code_starts: np.ndarray | None,
    codes: np.ndarray,
    matrix: np.ndarray,
) -> None:
    coded = np.empty(0, np.int64) if code_starts is None else np.flatnonzero(code_starts >= 0)
    for part in _blocks(worker, workers, rows, width):
        block = batch[:, part].T if by_column else batch[part]
        where: slice | np.ndarray = slice(first + part.start, first + part.stop)
        if code_starts is not None:
            block, given = block.copy(), block[:, coded]
            found = codes[code_starts[coded] + np.nan_to_num(given).astype(np.int64)]
            block[:, coded] = np.where(np.isnan(given), given, found)
        if places is not None:
            where = places[part]
            if not (kept := where >= 0).all():
                block, where = block[kept], where[kept]
        matrix[where] = block


def profile_features(
    worker: int,
    workers: int,
    matrix: np.ndarray,
    rows: int,
    width: int,
    stripes: int,
    missing: np.ndarray,
    varies: np.ndarray,
) -> None:
    gaps, same, bits = np.zeros(width, np.int64), np.arange(width), matrix.view(np.uint32)
    for part in _blocks(worker, workers, rows, width):
        if (is_gap := np.isnan(matrix[part])).any():
            gaps += is_gap.sum(axis=0, dtype=np.int32)
        if len(same):
            own, first = bits[part][:, same], bits[0, same]
            same = same[((own == first) | ((own | first) << 1 == 0)).all(axis=0)]
    differs = np.ones(width, np.uint8)
    differs[same] = 0
    with _TOTALS:
        missing += gaps
        varies |= differs
