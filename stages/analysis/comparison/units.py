"""Groups searches that are not independent: one user's, or repeats of one query."""

from collections.abc import Mapping

import numpy as np

from stages.core.hashing import id_hashes, mixed
from stages.core.types import Targets

DOCUMENTS, SCORES = "the same documents", "the same scores"


def numbered(hashes: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each query's unit as a number from 0, for the groupings that join any two queries."""
    groupings = {}
    for name, values in hashes.items():
        _, units, sizes = np.unique(values, return_inverse=True, return_counts=True)
        if len(sizes) < len(values):
            groupings[name] = units
    return groupings


def document_hashes(targets: Targets) -> np.ndarray | None:
    """Equal for queries that show the same documents, in whatever order."""
    if targets.doc_ids is None:
        return None
    rows = id_hashes(targets.doc_ids)
    return _by_query(rows if targets.input_rows is None else rows[targets.input_rows], targets)


def score_hashes(targets: Targets, *sides: np.ndarray) -> np.ndarray | None:
    """Equal for queries whose rows have the same float32 scores from each of one or two sides."""
    rows = np.ones(targets.rows, np.uint64)
    for scores in sides:
        rows = rows << np.uint64(32) | (scores + np.float32(0)).view(np.uint32)
    return _by_query(mixed(rows), targets)


def _by_query(rows: np.ndarray, targets: Targets) -> np.ndarray | None:
    """None where lists of one length are all alike, as ranks are, or ids that count within each."""
    starts = np.array([0, targets.rows]) if targets.queries is None else targets.queries.starts
    hashes, sizes = np.diff(np.append(np.uint64(0), rows.cumsum())[starts]), np.diff(starts)
    by_size = np.zeros(sizes.max() + 1, np.uint64)
    by_size[sizes] = hashes
    is_void = (hashes == by_size[sizes]).all() and len(np.unique(rows)) <= sizes.max()
    return None if is_void else hashes
