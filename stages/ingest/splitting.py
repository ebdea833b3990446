"""Seeded choices that depend on no library's generator: shuffles, and the split of one file."""

import numpy as np

from stages.core.errors import UserError
from stages.core.rng import Streams
from stages.ingest.files import spelt
from stages.ingest.params import DataParams
from stages.ingest.targets import Grouping


def shuffle_keys(count: int, seed: int, purpose: str) -> np.ndarray:
    """Distinct SplitMix64 outputs; sorting by them shuffles."""
    keys = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    keys += np.uint64(Streams(seed).key(purpose))
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        keys = (keys ^ keys >> np.uint64(shift)) * np.uint64(factor)
    return keys ^ keys >> np.uint64(31)


def rows_of_part(part: str, rows: int, grouping: Grouping | None, params: DataParams) -> np.ndarray:
    """The input rows of train, valid or test, ascending. A query's rows stay together."""
    unit, count = ("rows", rows) if grouping is None else ("queries", len(grouping.starts) - 1)
    test, valid = (
        max(1, round(fraction * count)) if fraction else 0
        for fraction in (params.test_fraction, params.valid_fraction)
    )
    if test + valid >= count:
        raise UserError(
            f"{spelt(params.train or '')} has too few {unit} to split ({count}). "
            "Lower data.valid_fraction and data.test_fraction, or set them to 0."
        )
    shuffled = shuffle_keys(count, params.split_seed, "split").argsort()
    if grouping is not None and grouping.ids is not None:
        # By id, so that the order of the file does not matter.
        shuffled = grouping.ids.argsort()[shuffled]
    parts = dict(
        zip(("test", "valid", "train"), np.split(shuffled, [test, test + valid]), strict=True)
    )
    chosen = np.zeros(count, bool)
    chosen[parts[part]] = True
    if grouping is None:
        return np.flatnonzero(chosen)
    grouped_rows = np.flatnonzero(np.repeat(chosen, np.diff(grouping.starts)))
    return grouped_rows if grouping.order is None else np.sort(grouping.order[grouped_rows])
