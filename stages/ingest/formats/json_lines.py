"""JSON Lines as frames. A key that a line lacks, or a whole file, is missing there."""

import json
import re
from collections.abc import Iterable

import polars as pl

from stages.core.errors import UserError
from stages.ingest.columns.names import known_spellings, united
from stages.ingest.formats.columnar import POLARS_ERRORS, Frames, TableFile
from stages.ingest.formats.nested import Flattener
from stages.ingest.formats.text import text_blocks
from stages.ingest.messages import Origin, quoted
from stages.ingest.params import DataParams
from stages.ingest.sources.files import DataFile

_STRING_OR_NAN = re.compile(rb'("(?:[^"\\\n]|\\.)*")|\bNaN\b')


def open_json_lines(
    file: DataFile, params: DataParams, flatten: Flattener | None, keys: tuple[str, ...]
) -> TableFile:
    """`keys` are those of all the files. Without them, this file is read to find its own."""

    def frames(*_: object) -> Frames:
        for frame, origin in _blocks(file, params, flatten):
            for name in {*frame.columns} - {*keys} - known_spellings(frame.columns, keys).keys():
                if (given := frame[name].is_not_null()).any():
                    raise UserError(
                        f"{origin(given.arg_true()[0])}: {quoted(name)} is a plain value here, "
                        "and a list or object elsewhere. Write it one way."
                    )
            yield frame, origin

    own = (name for frame, _ in _blocks(file, params, flatten) for name in frame.columns)
    return TableFile(str(file), keys or tuple(dict.fromkeys(own)), frames)


def keys_of(files: Iterable[TableFile]) -> tuple[str, ...]:
    """A list or object that is null throughout one block shows there as a plain column."""
    names = united(file.names for file in files)
    parents = {name.rpartition(".")[0] for name in names}
    return tuple(name for name in names if not name or name not in parents)


def _blocks(file: DataFile, params: DataParams, flatten: Flattener | None) -> Frames:
    for text, origin in text_blocks(file, params.encoding, params.block_bytes):
        if b"NaN" in text:  # Not JSON, but Python writes it.
            text = _STRING_OR_NAN.sub(lambda found: found[1] or b"null", text)
        if not (lines := {at: line for at, line in enumerate(text.split(b"\n")) if line.strip()}):
            continue
        origin = origin.take([*lines])
        try:
            frame = pl.read_ndjson(b"\n".join(lines.values()), infer_schema_length=None)
        except POLARS_ERRORS:
            frame = pl.DataFrame()
        if frame.height != len(lines):
            raise _error(lines.values(), origin)
        yield flatten(frame, origin) if flatten else (frame, origin)


def _error(lines: Iterable[bytes], origin: Origin) -> UserError:
    def refuse(word: str) -> None:
        raise ValueError(f"{word} is not allowed")

    for row, line in enumerate(lines):
        try:
            if not isinstance(json.loads(line, parse_constant=refuse), dict):
                raise ValueError("it is not an object")
        except (ValueError, RecursionError) as error:
            return UserError(
                f"{origin(row)}: this is not JSON Lines ({getattr(error, 'msg', error)}). "
                "Write one whole {…} object a line, and check that the file is not cut off."
            )
    return UserError(
        f"{origin(0)} to line {origin.numbers[-1]}: a key holds values of kinds that do not mix, "
        "such as lists and numbers, or a number out of range. Write it one way."
    )
