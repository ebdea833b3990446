"""Remembers rows that shaped a model, and finds them among the rows that it is judged on.

A row is known by its query's id, its label and the features that the model leans on most. So it is
found after a filter, in another order or format, and through a model that was continued.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from stages.core.backend import Backend
from stages.core.hashing import id_hashes, mixed
from stages.core.stage import Array
from stages.core.types import BatchedRows, Dataset, Evaluation, Schema, SparseRows, Targets
from stages.evaluation.host_targets import HostTargets
from stages.ingest.columns.categories import meaning
from stages.ingest.matrix.host import take_rows

_MOST_ROWS = 1 << 16
_LEAST_SHARE = 0.02
# Under other ids, a share of equal rows may be honest repeats of a search. Nearly all may not.
_LEAST_RENUMBERED = 0.7
_RENUMBERED_STEP = 7
# Enough compared rows that the least share gives twenty matches.
_ROWS_PER_STEP, _FEWEST_COMPARED = 1000, 1 << 15
_ID_BITS = np.uint64((1 << 22) - 1)


@dataclass(frozen=True)
class SeenRows:
    """An even sample of one split."""

    split: str
    use: str | None
    """What the model did with it, such as "trained on". None if it was only measured there."""
    features: tuple[str, ...]
    marks: np.ndarray  # uint64: a hash of the features and label, ending in one of the query's id
    has_ids: bool
    step: int
    """How many rows each mark stands for."""


def sampled_rows(count: int) -> slice:
    return slice(0, count, _step(-(-count // _MOST_ROWS)))


def _step(least: int, unlike: int = 1) -> int:
    """An odd prime, so that a sample keeps to no few places of equal lists, or of another."""
    if least <= 1:
        return 1
    step = max(3, least)
    while step == unlike or any(step % factor == 0 for factor in range(2, math.isqrt(step) + 1)):
        step += 1
    return step


def cells_of(data: Dataset, rows: np.ndarray, features: list[int], backend: Backend) -> np.ndarray:
    """float32 (features, rows) on the host. `rows` ascend."""
    matrix, cells = data.features, np.empty((len(features), len(rows)), np.float32)
    if not cells.size:
        return cells
    parts = matrix.read() if isinstance(matrix, BatchedRows) else [(slice(0, None), matrix)]
    for places, batch in parts:
        if isinstance(places, slice):
            start, stop, _ = places.indices(data.targets.rows)
            at = np.arange(*rows.searchsorted([start, stop]))
            own = rows[at] - start
        else:
            at = rows.searchsorted(places).clip(max=len(rows) - 1)
            own = np.flatnonzero(rows[at] == places)
            at = at[own]
        cells[:, at] = _cells(batch, own, features, backend)
    return cells


def seen_rows(
    split: str,
    use: str | None,
    data: Dataset,
    features: list[int],
    cells: np.ndarray,
    backend: Backend,
) -> SeenRows:
    """`cells` are those of `features` in the data's `sampled_rows`."""
    sample, targets = sampled_rows(data.targets.rows), data.targets
    rows, ids = np.arange(0, targets.rows, sample.step), _query_hashes(targets)
    marks = _contents(data, rows, features, cells, backend)
    if ids is not None:
        marks |= ids[_query_of(rows, targets)]
    names = tuple(data.schema.names[feature] for feature in features)
    return SeenRows(split, use, names, marks, ids is not None, sample.step)


def overlap(seen: SeenRows, data: Dataset, backend: Backend) -> str | None:
    """In words, how much of `data` is among the rows seen, unless chance explains it."""
    targets, names = data.targets, data.schema.names
    if not seen.features or not set(seen.features) <= set(names):
        return None
    step = _step(targets.rows // max(_FEWEST_COMPARED, _ROWS_PER_STEP * seen.step), seen.step)
    rows, ids = np.arange(0, targets.rows, step), _query_hashes(targets) if seen.has_ids else None
    compared = len(rows)
    is_known = is_sampled = np.ones(compared, bool)
    if ids is not None:
        is_known = _among(ids, seen.marks & _ID_BITS)[_query_of(rows, targets)]
        is_sampled = rows % (step if step > 1 else _step(_RENUMBERED_STEP, seen.step)) == 0
    rows, is_known, is_sampled = (a[is_known | is_sampled] for a in (rows, is_known, is_sampled))
    features = [names.index(name) for name in seen.features]
    contents = _contents(data, rows, features, cells_of(data, rows, features, backend), backend)

    def told(matches: np.ndarray, chance: float, of: int, least: float) -> str | None:
        noise = 3 * math.sqrt(2 * chance * max(1 - chance / of, 0))
        if (len(matches) - chance - noise) * seen.step <= least * of:
            return None
        if seen.step > 1 or of < targets.rows or len(targets.queries or ()) < 2:
            return f"about {min(len(matches) * seen.step / of, 1):.0%} of these rows"
        count = len(np.unique(_query_of(matches, targets)))
        return f"{count:,} of these {len(targets.queries or ()):,} queries"

    if ids is not None:
        # Many files number their queries from 1, and plain rows then match under any id.
        known, own = rows[is_known], contents[is_known]
        queries, places = np.unique(_query_of(known, targets), return_inverse=True)
        others = np.roll(ids[queries], len(queries) // 2)[places] if len(queries) > 1 else _ID_BITS
        matches = known[_among(own | ids[queries][places], seen.marks)]
        if found := told(matches, _among(own | others, seen.marks).sum(), compared, _LEAST_SHARE):
            return found
    # Fresh rows match as often as the seen ones match each other (Good and Turing).
    marks, counts = np.unique(seen.marks & ~_ID_BITS, return_counts=True)
    twins = 1 - np.count_nonzero(counts == 1) / len(seen.marks)
    matches, size = rows[is_sampled & _among(contents, marks)], int(is_sampled.sum())
    return told(matches, twins * size, size, _LEAST_SHARE if ids is None else _LEAST_RENUMBERED)


def overlap_by_scores(
    earlier: Evaluation, scores: np.ndarray, targets: Targets, backend: Backend
) -> str | None:
    """For runs of release 0.1, which stored only a checksum of each query's scores and labels."""
    known, queries = HostTargets.of(targets, backend), targets.queries
    if earlier.query_marks is None or queries is None:
        return "this data" if earlier.data_digest == known.digest else None
    terms = scores.view(np.uint32) * (known.labels.view(np.uint32) >> 15 | 1)
    marks = np.diff(np.append(0, terms.cumsum(dtype=np.int64))[queries.starts]).view(np.uint64)
    stored = earlier.query_marks
    if earlier.query_ids is not None and queries.ids is not None:
        marks, stored = marks + id_hashes(queries.ids), stored + id_hashes(earlier.query_ids)
    count = int(_among(marks, stored).sum())
    return (
        f"{count:,} of these {len(marks):,} queries" if count > _LEAST_SHARE * len(marks) else None
    )


def _among(hashes: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`np.isin`, which takes far longer. A search is quickest for values in order."""
    known, order, found = np.sort(known), hashes.argsort(), np.empty(len(hashes), bool)
    ordered = hashes[order]
    found[order] = known.take(known.searchsorted(ordered), mode="clip") == ordered
    return found


def _cells(
    matrix: Array | SparseRows, rows: np.ndarray, features: list[int], backend: Backend
) -> np.ndarray:
    if not isinstance(matrix, SparseRows):
        flat, width = matrix.reshape(-1), matrix.shape[1]
        places = np.add.outer(features, rows * width)
        return backend.to_host(
            flat.take(backend.to_device(places) if backend.is_array(flat) else places)
        )
    starts, columns, values = map(backend.to_host, (matrix.starts, matrix.features, matrix.values))
    part = take_rows(replace(matrix, starts=starts, features=columns, values=values), rows)
    assert isinstance(part, SparseRows)
    cells = np.full((len(features), len(rows)), 0 if part.absent_is_zero else np.nan, np.float32)
    of_entry = np.arange(len(rows)).repeat(np.diff(part.starts))
    for column, feature in zip(cells, features, strict=True):
        own = part.features == feature
        column[of_entry[own]] = part.values[own]
    return cells


def _contents(
    data: Dataset, rows: np.ndarray, features: list[int], cells: np.ndarray, backend: Backend
) -> np.ndarray:
    marks = _bits(HostTargets.of(data.targets, backend).labels[rows])
    for feature, values in zip(features, cells, strict=True):
        marks = mixed(mixed(marks) + _value_hashes(values, feature, data.schema))
    return marks & ~_ID_BITS


def _value_hashes(values: np.ndarray, feature: int, schema: Schema) -> np.ndarray:
    """A category goes by its text, since its code depends on the other categories."""
    if (texts := schema.categories.get(feature)) is None:
        if offset := (schema.offsets or {}).get(feature):
            values = (values.astype(np.float64) + offset).astype(np.float32)
        return _bits(values)
    codes, rows = np.unique(np.nan_to_num(values, nan=-1).astype(np.int64), return_inverse=True)
    found = [meaning(texts[code]) if 0 <= code < len(texts) else "" for code in codes.tolist()]
    return id_hashes(np.array(found, np.dtypes.StringDType()))[rows]


def _bits(values: np.ndarray) -> np.ndarray:
    """To two or three digits, which an export keeps. The same for 0 and -0, and for every NaN."""
    alike = values + np.float32(0)
    alike[np.isnan(alike)] = np.inf
    return ((alike.view(np.uint32) + np.uint32(1 << 15)) >> np.uint32(16)).astype(np.uint64)


def _query_hashes(targets: Targets) -> np.ndarray | None:
    ids = None if targets.queries is None else targets.queries.ids
    return None if ids is None else id_hashes(ids) & _ID_BITS


def _query_of(rows: np.ndarray, targets: Targets) -> np.ndarray:
    assert targets.queries is not None
    return targets.queries.starts.searchsorted(rows, "right") - 1
