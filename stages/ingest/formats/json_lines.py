"""JSON Lines as frames. A key that a line lacks, or a whole file, is missing there."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from stages.core.errors import UserError
from stages.ingest.columns.names import known_spellings
from stages.ingest.formats.columnar import Frames, Layout
from stages.ingest.formats.nested import Flattener
from stages.ingest.formats.text import text_blocks
from stages.ingest.messages import Origin, listed
from stages.ingest.parallel import parallel_map
from stages.ingest.params import DataParams
from stages.ingest.sources.files import DataFile

_STRING_OR_NAN = re.compile(rb'("(?:[^"\\\n]|\\.)*")|\bNaN\b')


def keys_of(files: Sequence["JsonLinesFile"], threads: int) -> tuple[str, ...]:
    """The columns of all the files, in order of first appearance."""

    def own_keys(file: JsonLinesFile) -> dict[str, None]:
        return dict.fromkeys(name for frame, _ in file.blocks() for name in frame.columns)

    names: dict[str, None] = {}
    for own in parallel_map(own_keys, files, min(threads, len(files))):
        known = known_spellings(own, names)
        names |= {name: None for name in own if name not in known}
    # A list or object that is null throughout one block shows there as a plain column.
    parents = {name.rpartition(".")[0] for name in names}
    return tuple(name for name in names if not name or name not in parents)


@dataclass
class JsonLinesFile:
    file: DataFile
    params: DataParams
    flatten: Flattener | None
    layout: Layout

    def __str__(self) -> str:
        return str(self.file)

    def frames(self, used: Collection[str], numeric: Collection[str]) -> Frames:
        keys = set(self.layout.names)
        for frame, origin in self.blocks():
            for name in set(frame.columns) - keys - known_spellings(frame.columns, keys).keys():
                if (given := frame[name].is_not_null()).any():
                    raise UserError(
                        f"{origin(given.arg_true()[0])}: {listed([name])} is a plain value here, "
                        "and a list or object elsewhere. Write it one way."
                    )
            yield frame, origin

    def blocks(self) -> Frames:
        for text, first in text_blocks(self.file, self.params.encoding, self.params.block_bytes):
            if b"NaN" in text:  # Not JSON, but Python writes it.
                text = _STRING_OR_NAN.sub(lambda found: found[1] or b"null", text)
            lines = {n: line for n, line in enumerate(text.split(b"\n"), first) if line.strip()}
            if not lines:
                continue
            origin = Origin(str(self), np.fromiter(lines, np.int64))
            try:
                frame = pl.read_ndjson(b"\n".join(lines.values()), infer_schema_length=None)
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
                raise self._error(lines) from None
            if frame.height != len(lines):
                raise self._error(lines)
            yield self.flatten(frame, origin) if self.flatten else (frame, origin)

    def _error(self, lines: dict[int, bytes]) -> UserError:
        def refuse(word: str) -> None:
            raise ValueError(f"{word} is not allowed")

        for number, line in lines.items():
            try:
                if not isinstance(json.loads(line, parse_constant=refuse), dict):
                    raise ValueError("it is not an object")
            except (ValueError, RecursionError) as error:
                return UserError(
                    f"{self}, line {number}: this is not JSON Lines ({getattr(error, 'msg', error)}"
                    "). Write one whole {…} object a line, and check that the file is not cut off."
                )
        return UserError(
            f"{self}, lines {min(lines)} to {max(lines)}: a key holds values of kinds that do not "
            "mix, such as lists and numbers, or a number out of range. Write it one way."
        )
