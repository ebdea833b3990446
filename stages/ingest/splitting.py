"""Holds out `data.valid_fraction` and `data.test_fraction` of one file."""

import numpy as np

from stages.core.errors import UserError
from stages.core.hashing import id_hashes, random_keys, shuffle_keys
from stages.ingest.columns.targets import Grouping
from stages.ingest.params import PARTS, DataParams
from stages.ingest.sources.files import spelt

_TRAIN, _VALID, _TEST = range(len(PARTS))


def shuffled(count: int, ids: np.ndarray | None, seed: int, purpose: str) -> np.ndarray:
    """The places of `count` things in a random order. With `ids`, their own order has no say."""
    order = shuffle_keys(count, seed, purpose).argsort()
    return order if ids is None else ids.argsort()[order]


def rows_of_part(part: str, rows: int, grouping: Grouping | None, params: DataParams) -> np.ndarray:
    """The input rows of train, valid or test, ascending. A query's rows stay together."""
    unit, count = ("rows", rows) if grouping is None else ("queries", len(grouping.starts) - 1)
    ids = None if grouping is None else grouping.ids
    by_id = ids is not None and params.split_by == "id"
    parts = _by_id(ids, params) if ids is not None and by_id else _dealt(count, ids, params)
    chosen = parts == PARTS.index(part)
    if not chosen.any():
        remedy = "Change data.valid_fraction and data.test_fraction, or set them to 0."
        if by_id:
            remedy += " For exact shares of a small file, set data.split_by=shuffle."
        raise UserError(
            f"{spelt(params.location_of('train') or '')} has too few {unit} to split ({count}): "
            f"none falls to {part}. {remedy}"
        )
    if grouping is None:
        return np.flatnonzero(chosen)
    grouped_rows = np.flatnonzero(np.repeat(chosen, np.diff(grouping.starts)))
    return grouped_rows if grouping.order is None else np.sort(grouping.order[grouped_rows])


def _by_id(ids: np.ndarray, params: DataParams) -> np.ndarray:
    """The two held-out parts lie at opposite ends, so that one's size never moves the other."""
    draws = (random_keys(id_hashes(ids), params.split_seed, "split") >> np.uint64(11)) * 2.0**-53
    ends = [draws < params.test_fraction, draws >= 1 - params.valid_fraction]
    return np.select(ends, [_TEST, _VALID], _TRAIN)


def _dealt(count: int, ids: np.ndarray | None, params: DataParams) -> np.ndarray:
    test, valid = (
        max(1, round(fraction * count)) if fraction else 0
        for fraction in (params.test_fraction, params.valid_fraction)
    )
    order, parts = shuffled(count, ids, params.split_seed, "split"), np.full(count, _TRAIN)
    parts[order[:test]], parts[order[test : test + valid]] = _TEST, _VALID
    return parts
