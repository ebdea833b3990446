"""Reads and replaces categorical columns, in memory or a batch at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stages.core.backend import Backend
from stages.core.content import digest
from stages.core.errors import UserError
from stages.core.stage import Array
from stages.core.types import BatchedRows, Dataset, SparseRows
from stages.ingest.matrix.host import to_dense

Places = slice | np.ndarray


def read_codes(data: Dataset, features: Sequence[int], backend: Backend) -> dict[int, np.ndarray]:
    """By feature, int64 (rows,). A missing cell has the code after the last category's."""
    cells = data.features
    if isinstance(cells, SparseRows):
        raise UserError(
            f"{data.targets.source} is stored sparse, and target statistics need dense rows. "
            "Set target_statistics.enabled=false."
        )
    codes = {feature: np.empty(cells.shape[0], np.int64) for feature in features}
    for places, batch in (
        _batches(cells) if isinstance(cells, BatchedRows) else [(slice(None), cells)]
    ):
        for feature, column in codes.items():
            values, count = backend.to_host(batch[:, feature]), len(data.schema.categories[feature])
            column[places] = np.where((values >= 0) & (values < count), values, count)
    return codes


def with_columns(data: Dataset, columns: dict[int, np.ndarray], backend: Backend) -> Dataset:
    """A copy in which each of these features has the given values, float32 (rows,)."""
    cells = data.features
    if isinstance(cells, BatchedRows):
        fingerprint = digest([cells.fingerprint, columns])
        cells = replace(cells, read=_Replaced(cells, columns), fingerprint=fingerprint)
        return replace(data, features=cells)
    copy = backend.xp.array(cells)
    for feature, values in columns.items():
        copy[:, feature] = backend.to_device(values)
    return replace(data, features=copy)


@dataclass(frozen=True)
class _Replaced:
    whole: BatchedRows
    columns: dict[int, np.ndarray]

    def __call__(self) -> Iterator[tuple[Places, Array]]:
        for places, batch in _batches(self.whole):
            copy = batch.copy() if isinstance(batch, np.ndarray) else batch.get()
            for feature, values in self.columns.items():
                copy[:, feature] = values[places]
            yield places, copy


def _batches(cells: BatchedRows) -> Iterator[tuple[Places, Array]]:
    for places, batch in cells.read():
        yield places, to_dense(batch) if isinstance(batch, SparseRows) else batch
