"""One pass over a data set's features, whether they are in memory or read in batches."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.stage import Array
from stages.core.types import BatchedRows, Dataset, Targets
from stages.ingest.matrix.host import upload


@dataclass(frozen=True)
class Batch:
    rows: slice | np.ndarray
    """Where the rows belong: a slice with a start and a stop, or int64 on the host."""
    data: Dataset
    """The features on the device, with targets that serve only to name a row in an error."""

    def places(self, backend: Backend) -> Array:
        if isinstance(self.rows, slice):
            return backend.xp.arange(self.rows.start, self.rows.stop, dtype=np.int64)
        return backend.to_device(self.rows, np.int64)


def batches_of(data: Dataset, backend: Backend) -> Iterator[Batch]:
    """Checks that the pass gives each row exactly once. Empty batches are skipped."""
    source, (total, width) = data.features, data.features.shape
    if not isinstance(source, BatchedRows):
        if total:
            yield Batch(slice(0, total), data)
        return
    seen, given = np.zeros(total, bool), 0
    for number, (places, features) in enumerate(source.read()):
        name = f"{data.targets.source}: batch {number}"
        count, rows = features.shape[0], _checked(places, features.shape, source.shape, name)
        if count:
            seen[rows] = True
            given += count
            named = _naming(data.targets, rows, count)
            yield Batch(rows, replace(data, features=upload(features, backend), targets=named))
    if given != total or not seen.all():
        raise UserError(
            f"{data.targets.source}: a pass gave {given:,} rows, {np.count_nonzero(seen):,} of "
            f"them distinct, of {total:,} x {width:,}. The batches must start again for every "
            "pass, and give each row once."
        )


def changed_error(data: Dataset) -> UserError:
    return UserError(
        f"{data.targets.source}: the features changed between two passes. "
        "The batches must hold the same values every time they are read."
    )


def _checked(
    places: slice | np.ndarray, shape: tuple[int, ...], whole: tuple[int, int], name: str
) -> slice | np.ndarray:
    rows: slice | np.ndarray
    if isinstance(places, slice):
        start, stop, step = places.indices(whole[0])
        count = len(range(start, stop, step))
        rows = slice(start, stop) if step == 1 else np.arange(start, stop, step)
    else:
        rows, count = np.asarray(places, np.int64), len(places)
        if count and not 0 <= rows.min() <= rows.max() < whole[0]:
            raise UserError(f"{name} has places outside rows 0 to {whole[0] - 1}. Correct them.")
    if tuple(shape) != (count, whole[1]):
        raise UserError(
            f"{name} has shape {tuple(shape)}, but places for {count} rows of {whole[1]} features. "
            "Give every batch the same columns, and each row a place."
        )
    return rows


def _naming(targets: Targets, rows: slice | np.ndarray, count: int) -> Targets:
    named = Targets(count, None, source=targets.source)
    if targets.input_rows is not None:
        return replace(named, input_rows=targets.input_rows[rows])
    if isinstance(rows, slice):
        return replace(named, first_row=targets.first_row + rows.start)
    return replace(named, input_rows=targets.first_row + rows)
