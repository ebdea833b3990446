"""LightGBM's side files: query sizes in `.query`; rows in `.weight`, `.position`, `.init`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from stages.core.errors import UserError
from stages.ingest.columns.missing import NUMBER
from stages.ingest.columns.targets import RowFacts, check_facts
from stages.ingest.formats.text import text_blocks
from stages.ingest.matrix.reader import Batch, Reader
from stages.ingest.messages import quoted
from stages.ingest.sources.files import SIDE_SUFFIXES, DataFile

MARGIN_SUFFIX = ".init"
_FACTS_BY_ROW = {"weights": ".weight", "positions": ".position", "base_margins": MARGIN_SUFFIX}
_WANTED = {"sizes": "one query size, a whole number from 1,", "base_margins": "{} number(s)"}


def with_side_files(
    reader: Reader,
    files: Sequence[DataFile],
    batches_of: Callable[[list[DataFile]], Iterator[Batch]],
) -> Iterator[Batch]:
    """The batches of the files in turn, completed from the files beside them."""

    def batches() -> Iterator[Batch]:
        for has_sides, run in groupby(files, lambda file: any(map(file.beside, SIDE_SUFFIXES))):
            if not has_sides:
                yield from batches_of(list(run))
                continue
            for file in run:
                yield from _completed(reader, file, batches_of([file]))

    return _with_checked_margins(reader, _numbered_across_files(reader, batches()))


def _with_checked_margins(reader: Reader, batches: Iterator[Batch]) -> Iterator[Batch]:
    """Trees that were fitted on top of base margins mean little without them."""
    schema, first_count = reader.known_schema, None
    trained_with = None if schema is None else schema.roles.get("base_margin")
    for batch in batches:
        margins, source = batch.facts.base_margins, batch.origin.source
        count = 0 if margins is None else margins.shape[1]
        if not count and (trained_with or reader.params.base_margin is not None):
            cause = "the training data had" if trained_with else "data.base_margin asks for"
            raise UserError(
                f"{source} has no base margins, which {cause}. Add their column and name it "
                f"with data.base_margin, or put them in a {MARGIN_SUFFIX} file beside it."
            )
        if first_count not in (None, count):
            raise UserError(
                f"{source} has {count} base margin(s) a row, and the files before it have "
                f"{first_count}. Give them all the same."
            )
        first_count = count
        check_facts(RowFacts(base_margins=margins), batch.origin)
        yield batch


def _numbered_across_files(reader: Reader, batches: Iterator[Batch]) -> Iterator[Batch]:
    """Each file counts its queries from 0. Counting on keeps those of two files apart."""
    last_source: dict[bool, str] = {}
    first_id = next_id = 0
    for batch in batches:
        ids, source = batch.facts.query_ids, batch.origin.source
        if ids is not None and len(batch):
            if source != last_source.get(batch.numbered_queries):
                first_id, last_source[batch.numbered_queries] = next_id, source
            if len(last_source) > 1:
                raise UserError(
                    f"{last_source[True]} has query sizes and {last_source[False]} has query ids, "
                    "so their queries cannot be told apart. Give every file ids, or every file "
                    "sizes."
                )
            if batch.numbered_queries:
                reader.numbered_queries, next_id = True, first_id + int(ids[-1]) + 1
                batch = replace(batch, facts=replace(batch.facts, query_ids=ids + first_id))
        yield batch


def _completed(reader: Reader, file: DataFile, batches: Iterator[Batch]) -> Iterator[Batch]:
    if reader.params.filter is not None or reader.options.part is not None:
        raise UserError(
            f"{file} has side files, whose rows data.filter, data.split and data.time cannot "
            "choose. Put their values in columns."
        )
    sides: dict[str, tuple[DataFile, int, Callable[[np.ndarray], Any]]] = {}
    if side := file.beside(".query") or file.beside(".group"):
        ends = np.cumsum(_read_numbers(side, reader, "sizes")).astype(np.int64)
        sides["query_ids"] = side, ends.max(initial=0), partial(ends.searchsorted, side="right")
    for fact, suffix in _FACTS_BY_ROW.items():
        if side := file.beside(suffix):
            values = _read_numbers(side, reader, fact)
            sides[fact] = side, len(values), values.__getitem__
    rows = 0
    for batch in batches:
        first, rows = rows, rows + len(batch)
        for fact, (side, covered, values_at) in list(sides.items()):
            if getattr(batch.facts, fact) is not None:
                reader.warnings[side.path] = f"{side} is not used: {file} has its own values."
                del sides[fact]
            elif rows <= covered:
                added = {fact: values_at(np.arange(first, rows))}
                is_numbered = batch.numbered_queries or fact == "query_ids"
                batch = replace(
                    batch, facts=replace(batch.facts, **added), numbered_queries=is_numbered
                )
        if all(rows <= covered for _, covered, _ in sides.values()):
            yield batch
    for side, covered, _ in sides.values():
        if covered != rows:
            raise UserError(
                f"{side} covers {covered:,} rows, but {file} has {rows:,}. "
                "Write the two again together."
            )


def _read_numbers(file: DataFile, reader: Reader, fact: str) -> np.ndarray:
    """One number a line, or for base margins one for each output."""
    is_valid = _is_size if fact == "sizes" else NUMBER.fullmatch
    blocks, width = [], 0 if fact == "base_margins" else 1
    for text, lines in text_blocks(file, reader.params.encoding, 1 << 20):
        split = enumerate(map(str.split, text.decode().split("\n")))
        if not (rows := {at: words for at, words in split if words}):
            continue
        for at, words in rows.items():
            if len(words) != (width := width or len(words)) or not all(map(is_valid, words)):
                wanted = _WANTED.get(fact, "one number").format(width)
                raise UserError(
                    f"{lines(at)}: write {wanted} a line, not {quoted(' '.join(words))}."
                )
        values = np.array(list(rows.values()), np.float64)
        blocks.append(values if fact == "base_margins" else values[:, 0])
        if fact != "sizes":
            check_facts(RowFacts(**{fact: blocks[-1]}), lines.take([*rows]))
    return np.concatenate(blocks or [np.empty(0)])


def _is_size(word: str) -> bool:
    return bool(NUMBER.fullmatch(word)) and float(word).is_integer() and 1 <= float(word) < 2**40
