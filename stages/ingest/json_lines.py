"""JSON Lines as frames. A key that a line lacks, or a whole file, is missing there."""

import json
import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import polars as pl

from stages.core.errors import UserError
from stages.ingest.files import DataFile, text_blocks
from stages.ingest.frames import Layout
from stages.ingest.nested import Flattener
from stages.ingest.parallel import parallel_map
from stages.ingest.params import DataParams
from stages.ingest.reader import Origin, Reading
from stages.ingest.spelling import listed, name_key

_STRING_OR_NAN = re.compile(rb'("(?:[^"\\\n]|\\.)*")|\bNaN\b')


def keys_of(files: Sequence[DataFile], reading: Reading) -> tuple[str, ...]:
    """The columns of all the files, in order of first appearance."""

    def own_keys(file: DataFile) -> dict[str, None]:
        frames = JsonLinesTable(file, reading.params, ()).blocks()
        return dict.fromkeys(name for frame, _ in frames for name in frame.columns)

    threads = min(reading.threads, len(files))
    names: dict[str, None] = {}
    for own in parallel_map(own_keys, files, threads):
        respelt = _respelt(own, names)
        names |= {name: None for name in own if name not in respelt}
    # A list or object that is null throughout one block shows there as a plain column.
    parents = {name.rpartition(".")[0] for name in names}
    return tuple(name for name in names if not name or name not in parents)


def _respelt(own: Collection[str], known: Collection[str]) -> dict[str, str]:
    """The `known` spelling of each key that another file writes in another letter case or so."""
    lacking = {name_key(name): name for name in known if name not in own}
    strange = (name for name in own if name not in known)
    return {name: lacking.pop(name_key(name)) for name in strange if name_key(name) in lacking}


class JsonLinesTable:
    def __init__(self, file: DataFile, params: DataParams, keys: tuple[str, ...]) -> None:
        self._file, self._params, self._flatten = file, params, Flattener(params)
        self.layout = Layout(keys, decimal=params.decimal_mark or ".")

    def __str__(self) -> str:
        return str(self._file)

    def frames(
        self, used: Collection[str], numeric: Collection[str]
    ) -> Iterator[tuple[pl.DataFrame, Origin]]:
        for frame, origin in self.blocks():
            frame = frame.rename(_respelt(set(frame.columns), set(self.layout.names)))
            if strays := [
                name
                for name in set(frame.columns) - set(self.layout.names)
                if frame[name].null_count() < frame.height
            ]:
                row = frame[strays[0]].is_not_null().arg_true()[0]
                raise UserError(
                    f"{origin(row)}: {listed(strays)} is a plain value here, and a list or object "
                    "elsewhere. Write it one way."
                )
            absent = set(self.layout.names) - set(frame.columns)
            frame = frame.with_columns(pl.lit(None).alias(name) for name in absent)
            yield frame[list(self.layout.names)], origin

    def blocks(self) -> Iterator[tuple[pl.DataFrame, Origin]]:
        for text, first in text_blocks(self._file, self._params.encoding, self._params.block_bytes):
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
            yield self._flatten(frame, origin), origin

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
