"""A range of a data set's grouped rows as a data set of its own, such as one worker's share."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from stages.core.backend import Backend
from stages.core.stage import Array
from stages.core.types import BatchedRows, Dataset, SparseRows, Targets
from stages.ingest.matrix.host import rows_between, slice_rows, upload
from stages.ingest.matrix.streaming import FileRows


def even_ranges(targets: Targets, count: int) -> list[tuple[int, int]]:
    """`count` ranges of about equal rows that keep queries whole. Some may be empty."""
    bounds = np.arange(count + 1) * targets.rows // count
    if targets.queries is not None:
        starts = targets.queries.starts
        after = np.searchsorted(starts, bounds)
        below, above = starts[np.maximum(after - 1, 0)], starts[after]
        bounds = np.where(bounds - below < above - bounds, below, above)
    return list(pairwise(bounds.tolist()))


def take_range(data: Dataset, start: int, stop: int, backend: Backend) -> Dataset:
    """Rows `start` to `stop`, which must be whole queries, with their arrays on `backend`.

    Features left in their files stay there, and a pass opens only the files that it needs.
    """
    if not 0 <= start <= stop <= data.targets.rows:
        raise ValueError(f"rows {start} to {stop} are not among {data.targets.rows}")
    targets = targets_between(data.targets, start, stop, backend)
    features = data.features
    if isinstance(features, BatchedRows):
        read = features.read
        features = replace(
            features,
            shape=(stop - start, features.shape[1]),
            read=read.between(start, stop)
            if isinstance(read, FileRows)
            else _Between(features, start, stop),
            fingerprint=f"{features.fingerprint}[{start}:{stop}]",
            entries=features.entries * (stop - start) // max(features.shape[0], 1),
        )
    else:
        features = upload(slice_rows(features, slice(start, stop)), backend)
    return replace(data, features=features, targets=targets)


@dataclass(frozen=True)
class _Between:
    whole: BatchedRows
    start: int
    stop: int

    def __call__(self) -> Iterator[tuple[slice | np.ndarray, Array | SparseRows]]:
        for places, features in self.whole.read():
            if isinstance(places, slice):
                places = slice(*places.indices(self.whole.shape[0]))
            if kept := rows_between(places, features, self.start, self.stop):
                yield kept


def targets_between(targets: Targets, start: int, stop: int, backend: Backend) -> Targets:
    def own(column: Array | None) -> Array | None:
        return None if column is None else backend.to_device(column[..., start:stop])

    queries, first = targets.queries, 0
    if queries is not None:
        first, last = np.searchsorted(queries.starts, [start, stop]).tolist()
        if (queries.starts[first], queries.starts[last]) != (start, stop):
            raise ValueError(f"rows {start} to {stop} cut a query in two")
        places = np.arange(len(queries))
        queries = queries.only((first <= places) & (places < last))
    return Targets(
        stop - start,
        own(targets.labels),
        queries,
        own(targets.weights),
        own(targets.positions),
        own(targets.base_margin),
        None if targets.input_rows is None else targets.input_rows[start:stop],
        targets.source,
        targets.first_row + start,
        targets.first_query + first,
        baseline=None if targets.baseline is None else targets.baseline[start:stop],
        propensities=own(targets.propensities),
        judged=None if targets.judged is None else targets.judged[start:stop],
    )
