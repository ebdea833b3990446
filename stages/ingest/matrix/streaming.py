"""Features that stay in their files, and are read again for every pass."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, replace

import numpy as np

from stages.core.content import digest
from stages.core.stage import Array
from stages.core.types import Schema, SparseRows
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
    """Where each of its rows belongs, or -1."""

    def has_rows_in(self, rows: range) -> bool:
        if isinstance(places := self.places, range):
            return max(places.start, rows.start) < min(places.stop, rows.stop)
        return bool(((places >= rows.start) & (places < rows.stop)).any())


@dataclass(frozen=True)
class FileRows:
    """A `BatchedRows.read` made of plain values, so that another process can call it."""

    files: tuple[_PlacedFile, ...]
    rows: range
    """The grouped rows that a pass gives."""
    options: ReadOptions
    reader: Callable[..., Reader]

    @staticmethod
    def of(
        reader: Reader, schema: Schema, sizes: Mapping[str, int], kept: np.ndarray | None
    ) -> "FileRows":
        """`sizes` has each file's rows, and `kept` the input row of each grouped row."""
        options, total = reader.rereading, sum(sizes.values())
        places = range(total) if kept is None else places_of(kept, total)
        files, top = [], 0
        for file in reader.files:
            chosen = None if options.chosen is None else options.chosen.get(str(file))
            own = places[top : (top := top + sizes.get(str(file), 0))]
            files.append(_PlacedFile(file, file.stamp(), chosen, own))
        options = replace(options, schema=schema, rules=None, chosen=None)
        whole = FileRows(tuple(files), range(total), options, type(reader))
        return whole.between(0, total if kept is None else len(kept))

    def between(self, start: int, stop: int) -> "FileRows":
        """Only the rows from `start` to `stop`, and only the files that hold any."""
        rows = self.rows[start:stop]
        return replace(self, rows=rows, files=tuple(f for f in self.files if f.has_rows_in(rows)))

    def __call__(self) -> Iterator[tuple[slice | np.ndarray, Array | SparseRows]]:
        for placed in self.files:
            if placed.file.stamp() != placed.stamp:
                raise changed_error(str(placed.file))
            done, chosen = 0, None if placed.chosen is None else {str(placed.file): placed.chosen}
            for batch in self.reader([placed.file], replace(self.options, chosen=chosen)):
                if len(own := placed.places[done : (done := done + len(batch))]) < len(batch):
                    break
                places = slice(own.start, own.stop) if isinstance(own, range) else own
                if kept := rows_between(places, batch.features, self.rows.start, self.rows.stop):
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
        return digest((files, len(self.rows), self.options.schema, settings))


def _content(file: DataFile) -> str:
    with opened(file) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
