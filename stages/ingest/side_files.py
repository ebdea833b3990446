"""LightGBM's side files: query sizes in `FILE.query`; one value a row in `.weight`, `.position`."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from pipelines.errors import UserError
from stages.ingest.files import DataFile, text_blocks
from stages.ingest.reader import Batch, Reader
from stages.ingest.spelling import NUMBER, quoted
from stages.ingest.targets import RowFacts, check_facts


def with_side_files(
    reader: Reader, files: list[DataFile], batches_of: Callable[[DataFile], Iterator[Batch]]
) -> Iterator[Batch]:
    """The batches of each file in turn, completed from the files beside it."""
    queries = 0
    for file in files:
        sides: dict[str, tuple[DataFile, int, Callable[[np.ndarray], np.ndarray]]] = {}
        if side := file.beside(".query") or file.beside(".group"):
            ends = np.cumsum(_read_numbers(side, reader, "sizes")).astype(np.int64)
            sides["query_ids"] = side, ends.max(initial=0), _query_of_row(ends, queries)
            queries += len(ends)
        for fact, suffix in ("weights", ".weight"), ("positions", ".position"):
            if side := file.beside(suffix):
                values = _read_numbers(side, reader, fact)
                sides[fact] = side, len(values), values.take
        rows = 0
        for batch in batches_of(file):
            first, rows = rows, rows + len(batch)
            for fact, (side, covered, values_at) in list(sides.items()):
                if getattr(batch.facts, fact) is not None:
                    reader.warnings[side.path] = f"{side} is not used: {file} has its own values."
                    del sides[fact]
                elif rows <= covered:
                    added = {fact: values_at(np.arange(first, rows))}
                    batch = replace(batch, facts=replace(batch.facts, **added))
                    reader.numbered_queries |= fact == "query_ids"
            if all(rows <= covered for _, covered, _ in sides.values()):
                yield batch
        for side, covered, _ in sides.values():
            if covered != rows:
                raise UserError(
                    f"{side} covers {covered:,} rows, but {file} has {rows:,}. "
                    "Write the two again together."
                )


def _query_of_row(ends: np.ndarray, first_id: int) -> Callable[[np.ndarray], np.ndarray]:
    return lambda rows: np.searchsorted(ends, rows, side="right") + first_id


def _read_numbers(file: DataFile, reader: Reader, fact: str) -> np.ndarray:
    blocks = [np.empty(0)]
    for text, first_line in text_blocks(file, reader.params.encoding, 1 << 20):
        lines = enumerate(map(str.strip, text.decode().split("\n")), first_line)
        blocks.append(_parse(file, {line: word for line, word in lines if word}, fact))
    return np.concatenate(blocks)


def _parse(file: DataFile, words: dict[int, str], fact: str) -> np.ndarray:
    for line, word in words.items():
        whole = fact == "sizes"
        if not NUMBER.fullmatch(word) or (whole and not _is_size(float(word))):
            wanted = "query size, a whole number from 1," if whole else "number"
            raise UserError(f"{file}, line {line}: write one {wanted} a line, not {quoted(word)}.")
    values = np.array([float(word) for word in words.values()])
    if fact != "sizes":
        check_facts(RowFacts(**{fact: values}), lambda row: f"{file}, line {list(words)[row]}")
    return values


def _is_size(number: float) -> bool:
    return number.is_integer() and 1 <= number < 2**40
