"""Features that stay in their files, and are read again for every pass."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from stages.core.content import digest
from stages.core.errors import UserError
from stages.core.stage import Array
from stages.core.types import SparseRows
from stages.ingest.builder import places_of
from stages.ingest.files import DataFile, opened
from stages.ingest.formats import reader_of
from stages.ingest.matrix import rows_between
from stages.ingest.params import DataParams
from stages.ingest.reader import Reading


@dataclass(frozen=True)
class _PlacedFile:
    file: DataFile
    stamp: tuple[int, int] | None
    places: range | np.ndarray
    """Where each of its rows belongs. A place outside the data set drops the row."""


@dataclass(frozen=True)
class FileRows:
    """A `BatchedRows.read` made of plain values, so that another process can call it."""

    files: tuple[_PlacedFile, ...]
    rows: int
    reading: Reading

    @staticmethod
    def of(
        found: Sequence[DataFile],
        sizes: Mapping[str, int],
        kept: np.ndarray | None,
        reading: Reading,
    ) -> "FileRows":
        """`sizes` has each file's rows, and `kept` the input row of each grouped row."""
        places: range | np.ndarray = range(sum(sizes.values()))
        rows = len(places if kept is None else kept)
        if kept is not None:
            places = places_of(kept, len(places))
        files, top = [], 0
        for file in found:
            if size := sizes.get(str(file)):
                files.append(_PlacedFile(file, _stamp(file), places[top : top + size]))
                top += size
        return FileRows(tuple(files), rows, reading).between(0, rows)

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
            if _stamp(placed.file) != placed.stamp:
                raise _changed_error(placed.file)
            done = 0
            for batch in reader_of([placed.file], self.reading):
                own = placed.places[done : done + len(batch)]
                done += len(batch)
                if len(own) < len(batch):
                    break
                places = slice(own.start, own.stop) if isinstance(own, range) else own
                if kept := rows_between(places, batch.features, 0, self.rows):
                    yield kept
            if done != len(placed.places) or _stamp(placed.file) != placed.stamp:
                raise _changed_error(placed.file)

    def fingerprint(self) -> str:
        """Covers all that decides the features, but not where the files lie."""
        unused = ("train", "valid", "test", "dir", "batch_rows", "split_by", "qrels")
        params = self.reading.params
        # The keyword-only settings count only when set, so that stored digests stay true.
        settings = {
            key.name: getattr(params, key.name)
            for key in fields(DataParams)
            if not key.kw_only or getattr(params, key.name) is not None
        }
        settings |= {"part": self.reading.part} if self.reading.part else {}
        files = [
            (
                _content(placed.file),
                placed.file.partition,
                placed.places.start if isinstance(placed.places, range) else placed.places,
            )
            for placed in self.files
        ]
        return digest((files, self.rows, self.reading.schema, settings | dict.fromkeys(unused)))


def _stamp(file: DataFile) -> tuple[int, int] | None:
    if not file.path.exists():
        return None
    status = file.path.stat()
    return status.st_size, status.st_mtime_ns


def _content(file: DataFile) -> str:
    with opened(file) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]


def _changed_error(file: DataFile) -> UserError:
    return UserError(
        f"{file} changed or went away between two passes over it. "
        "Leave it as it is until the run ends, and run again."
    )
