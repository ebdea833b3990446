"""Data with its relative features, which are made a batch of whole queries at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.stage import Array
from stages.core.types import BatchedRows, Dataset, RelativeFeature, SparseRows
from stages.cuts.cells import dense_cells
from stages.ingest.matrix.host import slice_rows, to_dense
from stages.ingest.sources.scratch import mapped_file
from stages.relative.forms import RelativeColumns

# A batch is a small share of the data, unless launches would then cost more than the work.
_BATCHES, _FEWEST_CELLS, _MOST_CELLS = 16, 1 << 18, 1 << 25

WholeQueries = tuple[slice, Array, np.ndarray]
"""Some rows' places, their dense features on the device, and where their queries begin."""


def with_relative(
    data: Dataset, relative: Sequence[RelativeFeature], backend: Backend, *, plain: bool = True
) -> Dataset:
    """`data` with these columns after its own, or in their place unless `plain`.

    The result computes them anew in every pass, and is not for storing.
    """
    if data.targets.queries is None:
        raise UserError(
            f"{data.targets.source} has no queries, and the model sets each row against the others "
            "of its query. Name the column of query ids in data.query. To score all the rows as "
            "one list, set data.single_query=true."
        )
    own = data.schema.names if plain else ()
    columns = RelativeColumns(relative, len(own), backend)

    def read() -> Iterator[tuple[slice, Array]]:
        for places, cells, starts in whole_queries(data, columns.width, backend):
            yield places, columns.of(cells, starts)

    schema = replace(
        data.schema,
        names=(*own, *(each.name_in(data.schema) for each in relative)),
        categories=data.schema.categories if plain else {},
    )
    shape, folder = (data.targets.rows, columns.width), getattr(data.features, "folder", None)
    return replace(data, features=BatchedRows(shape, read, "", folder=folder), schema=schema)


def whole_queries(data: Dataset, width: int, backend: Backend) -> Iterator[WholeQueries]:
    """Every row once, in order. Batches are sized for rows of `width` cells."""
    assert data.targets.queries is not None
    if not data.targets.queries.are_whole:
        raise UserError(
            f"Relative features need whole queries, and {data.targets.source} is a part of its one "
            "list. Give data with several queries, or set relative.enabled=false."
        )
    starts, (rows, features) = data.targets.queries.starts, data.features.shape
    width = max(width, features, 1)
    size = int(np.clip(rows * width // _BATCHES, _FEWEST_CELLS, _MOST_CELLS)) // width + 1
    reached = np.searchsorted(starts, np.arange(0, rows, size), "right") - 1
    bounds = np.unique(np.append(reached, len(starts) - 1)).tolist()
    held: Array = data.features
    stream = _RowStream(held, backend) if isinstance(held, BatchedRows) else None
    for first, end in pairwise(bounds):
        places = slice(int(starts[first]), int(starts[end]))
        if places.stop > places.start:
            cells = (
                dense_cells(slice_rows(held, places), backend)
                if stream is None
                else backend.to_device(stream.take(places.stop - places.start), np.float32)
            )
            yield places, cells, starts[first : end + 1] - places.start
    if stream is not None:
        stream.finish()


class _RowStream:
    """Streamed rows in their grouped order, on the host."""

    def __init__(self, rows: BatchedRows, backend: Backend) -> None:
        self._batches = self._in_order(rows, backend)
        self._rest = np.empty((0, rows.shape[1]), np.float32)

    def take(self, count: int) -> np.ndarray:
        parts = [self._rest]
        while (lacking := count - sum(map(len, parts))) > 0:
            parts.append(next(self._batches))
        last = parts.pop()
        self._rest = last[len(last) + lacking :]
        return np.concatenate([*parts, last[: len(last) + lacking]])

    def finish(self) -> None:
        """A reader checks at the end of a pass that its files have not changed."""
        for _ in self._batches:
            pass

    @staticmethod
    def _in_order(rows: BatchedRows, backend: Backend) -> Iterator[np.ndarray]:
        """Once a batch is out of order, as when queries are scattered, the rest go by a file."""
        (total, width), done, rest = rows.shape, 0, None
        for places, batch in rows.read():
            cells = to_dense(batch) if isinstance(batch, SparseRows) else backend.to_host(batch)
            own = np.arange(*places.indices(total)) if isinstance(places, slice) else places
            if rest is None and np.array_equal(own, np.arange(done, done + len(cells))):
                done += len(cells)
                yield cells
                continue
            if rest is None:
                rest = mapped_file((total - done, width), np.float32, rows.folder)
            rest[own - done] = cells
        if rest is not None:
            yield rest
