"""Features that stay in their files, and are read again for every pass."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from stages.core.content import digest
from stages.core.stage import Array
from stages.core.types import SparseRows
from stages.ingest.matrix.builder import places_of
from stages.ingest.matrix.host import rows_between
from stages.ingest.matrix.reader import Reader, ReadOptions
from stages.ingest.messages import changed_error
from stages.ingest.params import DataParams
from stages.ingest.sources.files import DataFile, opened


@dataclass(frozen=True)
class _PlacedFile:
    file: DataFile
    stamp: tuple[int, ...] | None
    chosen: np.ndarray | None
    places: range | np.ndarray
    """Where each of its rows belongs. A place outside the data set drops the row."""


@dataclass(frozen=True)
class FileRows:
    """A `BatchedRows.read` made of plain values, so that another process can call it."""

    files: tuple[_PlacedFile, ...]
    rows: int
    options: ReadOptions
    reader: Callable[[list[DataFile], ReadOptions], Reader]

    @property
    def reading(self) -> ReadOptions:
        return self.options

    @staticmethod
    def of(
        reader: Callable[..., Reader],
        found: Sequence[DataFile],
        sizes: Mapping[str, int],
        kept: np.ndarray | None,
        options: ReadOptions,
    ) -> "FileRows":
        """`sizes` has each file's rows, and `kept` the input row of each grouped row."""
        places: range | np.ndarray = range(sum(sizes.values()))
        rows = len(places if kept is None else kept)
        if kept is not None:
            places = places_of(kept, len(places))
        files, top = [], 0
        for file in found:
            if size := sizes.get(str(file)):
                chosen = None if options.chosen is None else options.chosen[str(file)]
                files.append(_PlacedFile(file, file.stamp(), chosen, places[top : top + size]))
                top += size
        return FileRows(tuple(files), rows, replace(options, chosen=None), reader).between(0, rows)

    def between(self, start: int, stop: int) -> "FileRows":
        """Only the grouped rows from `start` to `stop`, and only the files that hold any."""
        files = []
        for placed in self.files:
            places = placed.places
            if isinstance(places, range):
                needed = max(places.start, start) < min(places.stop, stop)
                places = range(places.start - start, places.stop - start)
            else:
                needed = bool(((places >= start) & (places < stop)).any())
                places = places - start
            if needed:
                files.append(replace(placed, places=places))
        return replace(self, files=tuple(files), rows=stop - start)

    def __call__(self) -> Iterator[tuple[slice | np.ndarray, Array | SparseRows]]:
        for placed in self.files:
            if placed.file.stamp() != placed.stamp:
                raise changed_error(str(placed.file))
            done, chosen = 0, None if placed.chosen is None else {str(placed.file): placed.chosen}
            for batch in self.reader([placed.file], replace(self.options, chosen=chosen)):
                own = placed.places[done : done + len(batch)]
                done += len(batch)
                if len(own) < len(batch):
                    break
                places = slice(own.start, own.stop) if isinstance(own, range) else own
                if kept := rows_between(places, batch.features, 0, self.rows):
                    yield kept
            if done != len(placed.places) or placed.file.stamp() != placed.stamp:
                raise changed_error(str(placed.file))

    def fingerprint(self) -> str:
        """Covers all that decides the features, but not where the files lie."""
        unused = ("train", "valid", "test", "dir", "tables", "batch_rows", "split_by", "qrels")
        keys = [key.name for key in fields(DataParams) if key.name not in unused]
        settings = {key: getattr(self.options.params, key) for key in keys}
        files = [
            (
                _content(placed.file),
                placed.file.partition,
                placed.chosen,
                placed.places.start if isinstance(placed.places, range) else placed.places,
            )
            for placed in self.files
        ]
        return digest((files, self.rows, self.options.schema, settings))


def _content(file: DataFile) -> str:
    with opened(file) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
