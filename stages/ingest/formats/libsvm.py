"""Reads LETOR, SVMlight, RankLib and LibSVM text, several blocks at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from stages.core.errors import UserError
from stages.core.types import Schema, SparseRows
from stages.ingest.columns.float32 import (
    FLOAT32_MAX,
    keeping_sides,
    loses_information,
    rounding_warning,
)
from stages.ingest.columns.missing import (
    NUMBER,
    is_marked,
    markers_of,
    meaning_of_absent,
    missing_words,
    numbers_among,
    stored_missing_words,
)
from stages.ingest.columns.targets import TEXT, RowFacts
from stages.ingest.formats import libsvm_scanner as scanner
from stages.ingest.formats.side_files import with_side_files
from stages.ingest.formats.text import count_byte, text_blocks, text_head
from stages.ingest.matrix.host import HostMatrix
from stages.ingest.matrix.reader import Batch, Reader, ReadOptions
from stages.ingest.messages import Origin, quoted, refuse_first
from stages.ingest.parallel import parallel_map
from stages.ingest.params import MAX_FEATURES, ROLES
from stages.ingest.sources.files import DataFile

_BLOCK_BYTES = 1 << 20
# A line's first pair can be no feature if its key is no index, or comes again.
_WEIGHTED_LABEL = re.compile(rb"(?m)^[ \t]*(?:(?:[-+]|\d*\.)[\d.]*:|(\d+):[^#\n]*[ \t]\1:)")


@dataclass(frozen=True)
class _Block:
    batch: Batch
    sizes: np.ndarray  # entries in each row
    lowest: int
    highest: int
    ends_in_newline: bool
    rounded: list[tuple[str, float, str]]


class LibsvmReader(Reader):
    may_be_sparse = True

    def __init__(self, files: list[DataFile], options: ReadOptions) -> None:
        super().__init__(options)
        params, schema = options.params, options.schema
        self._files = files
        self._lowest, self._highest = MAX_FEATURES, -1
        self._missing = missing_words(params, schema)
        self._markers = markers_of(self._missing, self.missing_value)
        self._absent = (
            meaning_of_absent(params.absent, self._markers) if schema is None else schema.absent
        )
        stored_base = None if schema is None else schema.index_base
        self._base = params.index_base if stored_base is None else stored_base
        if schema is not None and not schema.names:
            self._base = 0
        if schema is not None and self._base is None:
            raise UserError(
                f"{files[0]} is LibSVM text, and the model does not record which index is its "
                "first column. Set data.index_base to 0 or 1. It is 0 if XGBoost read such a "
                "file itself, even one that starts at index 1."
            )
        if schema is not None and (schema.categories or schema.offsets):
            raise UserError(
                f"{files[0]} is LibSVM text, which cannot hold the training data's categories or "
                "columns with an offset. Give it as a table."
            )
        keys = ["filter", "baseline", *(("split", "time") if options.shares_file else ())]
        keys += (*ROLES, "ignore", "categorical", "features") if schema is None else ()
        named = [f"data.{key}" for key in keys if getattr(params, key) not in (None, ())]
        named = [key for key in named if (key, params.weight) != ("data.weight", "label")]
        named += ["evaluation.segments"] * bool(self.extras.segments)
        named += ["evaluation.units"] * bool(self.extras.units)
        for key in named + ["compare.guardrails"] * bool(self.extras.outcomes):
            raise UserError(
                f"{key} names a table's column, but {files[0]} is LibSVM text. "
                f"Leave {key} unset, or set data.format if the file is a table."
            )

    @property
    def first_column(self) -> int:
        return (self.schema.index_base or 0) if self._base is None else self._base

    def scan(self) -> Iterator[Batch]:
        yield from with_side_files(
            self, self._files, lambda files: chain.from_iterable(map(self._batches, files))
        )
        if self.known_schema is None:
            base = min(self._lowest, 1) if self._base is None else self._base
            self.known_schema = Schema(
                tuple(f"f{index}" for index in range(base, self._highest + 1)),
                index_base=base,
                absent=self._absent,
                missing=stored_missing_words(self.params),
                missing_value=self.missing_value,
            )
        self._warn_of_shift(self.known_schema.names)

    def _warn_of_shift(self, names: tuple[str, ...]) -> None:
        """XGBoost's reader adds an empty column 0, so its model is one wider than such a file."""
        if self._base == 1 and names[:1] != ("f1",) and self._highest == len(names) - 1:
            self.warnings["shift"] = (
                f"{self._files[0]} ends at index {self._highest}, and the model has {len(names)} "
                "features, so they may be read one column off. If XGBoost read such a file "
                "itself, index_base must be 0."
            )

    def _batches(self, file: DataFile) -> Iterator[Batch]:
        earlier_sizes: set[int] = set()
        rows = 0
        for block in self._blocks(file):
            if not len(block.batch):
                continue
            if block.batch.facts.weights is not None:
                self.unstated_weight = 1.0
            self._lowest = min(self._lowest, block.lowest)
            self._highest = max(self._highest, block.highest)
            for column, value, place in block.rounded:
                self.warnings.setdefault(
                    ("rounding", column), rounding_warning(column, value, place)
                )
            # A line without its newline comes in a block of its own.
            if not block.ends_in_newline and rows > 1 and len(earlier_sizes) == 1:
                usual = min(earlier_sizes)
                if block.sizes[-1] < usual:
                    raise UserError(
                        f"{block.batch.origin(-1)}: the file looks cut off, with "
                        f"{block.sizes[-1]} features here and {usual} on every other line. "
                        "Copy it again, or end it with a line break if it is whole."
                    )
            earlier_sizes |= {int(block.sizes.min()), int(block.sizes.max())}
            rows += len(block.batch)
            yield block.batch

    def _blocks(self, file: DataFile) -> Iterator[_Block]:
        size = min(self.params.block_bytes, _BLOCK_BYTES)
        texts = text_blocks(file, self.params.encoding, size)
        head = text_head(file, self.params.encoding)[: 1 << 16]
        is_weighted = self.params.weight == "label" or bool(_WEIGHTED_LABEL.search(head))
        return parallel_map(
            lambda text: self._parse(*text, str(file), is_weighted), texts, self.threads
        )

    def _parse(self, text: bytes, first_line: int, source: str, is_weighted: bool) -> _Block:
        ends_in_newline = text.endswith(b"\n")
        text = text if ends_in_newline else text + b"\n"
        room, colons = count_byte(text, "\n"), count_byte(text, ":")
        labels, weights, lines = np.empty(room), np.ones(room), np.empty(room, np.int64)
        starts, report = np.empty(room + 1, np.int64), np.zeros(9, np.int64)
        exact = None if self.known_schema is None else self.known_schema.double_thresholds
        indices = np.empty(colons, np.int32)
        values = np.empty(colons, np.float32 if exact is None else np.float64)
        deferred = np.empty((room + colons, 3), np.int32)
        query_ids, doc_ids = np.empty((2, len(text)), np.uint8)
        scanner.scan(
            *(np.frombuffer(text, np.uint8), MAX_FEATURES, labels, weights, lines, starts, indices),
            *(values, deferred, query_ids, doc_ids, np.zeros(MAX_FEATURES + 1, bool), report),
            is_weighted,
        )
        if report[scanner.STATUS] != scanner.OK:
            raise _syntax_error(text, report, source, first_line)
        rows = int(report[scanner.ROWS])
        starts, origin = starts[: rows + 1], Origin(source, lines[:rows] + first_line)
        entries = _Entries(starts, indices[: starts[-1]], values[: starts[-1]], origin)
        rounded = self._read_deferred(text, deferred[: report[scanner.DEFERRED]], labels, entries)
        is_needed = self.options.rules is not None and self.params.qrels is None
        if is_needed and report[scanner.UNLABELLED]:
            raise UserError(
                f"{origin(int(np.isnan(labels[:rows]).argmax()))}: the label is missing. Give the "
                "row one. If the lines begin label:weight, set data.weight=label."
            )
        if self._markers:
            entries.values[is_marked(entries.values, self._markers)] = np.nan
            labels[:rows][np.isin(labels[:rows], numbers_among(self._missing))] = np.nan
        if report[scanner.UNSORTED]:
            entries.sort()
        lowest = int(entries.indices.min(initial=MAX_FEATURES))
        highest = int(entries.indices.max(initial=-1))
        self._check_indices(entries, lowest, highest)
        if exact is not None:
            singles = keeping_sides(entries.values, entries.indices - self.first_column, exact)
            entries, rounded = replace(entries, values=singles), []
        facts = RowFacts(
            labels[:rows],
            _ids(query_ids[: report[scanner.QUERY_BYTES]], rows),
            _ids(doc_ids[: report[scanner.DOC_BYTES]], rows),
            weights[:rows] if report[scanner.WEIGHTED] else None,
        )
        batch = Batch(entries.matrix(highest + 1, self._absent == "zero"), facts, origin)
        return _Block(batch, np.diff(starts), lowest, highest, ends_in_newline, rounded)

    def _read_deferred(
        self, text: bytes, deferred: np.ndarray, labels: np.ndarray, entries: "_Entries"
    ) -> list[tuple[str, float, str]]:
        """Fills in the values that the scanner left, and lists those that float32 damages."""
        slots, numbers = deferred[:, 0], np.empty(len(deferred))

        def name(item: int) -> str:
            slot = slots[item]
            return "the label" if slot < 0 else f"feature {entries.indices[slot]}"

        def place(item: int) -> str:
            slot = slots[item]
            return entries.origin(-1 - slot) if slot < 0 else entries.place(slot)

        for item, (_, start, end) in enumerate(deferred.tolist()):
            word = text[start:end].decode()
            is_number = NUMBER.fullmatch(word) is not None
            if word in self._missing or (
                is_number and slots[item] >= 0 and float(word) in self._markers
            ):
                numbers[item] = np.nan
            elif is_number and not abs(float(word)) > FLOAT32_MAX:
                numbers[item] = float(word)
            else:
                raise UserError(f"{place(item)}: {name(item)} {_fault(word)}")
        labels[-1 - slots[slots < 0]] = numbers[slots < 0]
        entries.values[slots[slots >= 0]] = numbers[slots >= 0]
        damaged = np.flatnonzero(loses_information(numbers) & (slots >= 0))
        _, firsts = np.unique(entries.indices[slots[damaged]], return_index=True)
        return [(name(i).capitalize(), float(numbers[i]), place(i)) for i in damaged[firsts]]

    def _check_indices(self, entries: "_Entries", lowest: int, highest: int) -> None:
        indices = entries.indices
        if self._base is not None and lowest < self._base:
            refuse_first(
                indices < self._base,
                entries.place,
                lambda _: (
                    "there is an index 0, but features are counted from 1. "
                    "If all the files count from 0, train with data.index_base=0."
                ),
            )
        if self.known_schema is None or not self.known_schema.names:
            return
        last = self.first_column + len(self.known_schema.names) - 1
        if highest > last:
            refuse_first(
                indices > last,
                entries.place,
                lambda entry: (
                    f"index {indices[entry]} is not in the training data, which ends at {last}. "
                    f"Remove it, or write {highest}:0 on one training line."
                ),
            )


@dataclass(frozen=True)
class _Entries:
    """A block's `index:value` pairs."""

    starts: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    origin: Origin

    def place(self, entry: int) -> str:
        return self.origin(int(np.searchsorted(self.starts, entry, side="right")) - 1)

    def sort(self) -> None:
        rows = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
        cells = rows * (MAX_FEATURES + 1) + self.indices
        order = cells.argsort()
        self.indices[:], self.values[:] = self.indices[order], self.values[order]
        refuse_first(
            np.diff(cells[order]) == 0,
            self.place,
            lambda entry: f"index {self.indices[entry]} appears twice. Keep one.",
        )

    def matrix(self, width: int, absent_is_zero: bool) -> HostMatrix:
        """Dense or sparse, whichever is smaller."""
        shape = (len(self.starts) - 1, width)
        if shape[0] * width > 2 * len(self.values):
            return SparseRows(self.starts, self.indices, self.values, shape, absent_is_zero)
        dense = np.full(shape, 0 if absent_is_zero else np.nan, np.float32)
        scanner.scatter(self.starts, self.indices, self.values, dense)
        return dense


def _ids(lines: np.ndarray, rows: int) -> np.ndarray | None:
    if len(lines) == rows:
        return None
    return np.array(lines[:-1].tobytes().decode().split("\n"), TEXT)


def _fault(word: str) -> str:
    if not word:
        return "has no value after its colon. If the file is not cut off, write one, or nan."
    if all(map(NUMBER.fullmatch, word.split(","))) and "," in word:
        return (
            f"is {quoted(word)}. Write one number, with a point for decimals and no thousands "
            "separators; a row has one label."
        )
    if NUMBER.fullmatch(word):
        return f"is {quoted(word)}, beyond float32's 3.4e38. Write a smaller number, or nan."
    return (
        f"is {quoted(word)}, which is not a number such as 1.5. Correct it, start the line with # "
        "if it is a remark, or set data.format if the file is not LibSVM text."
    )


def _syntax_error(text: bytes, report: np.ndarray, source: str, first_line: int) -> UserError:
    at = report[scanner.AT]
    line = first_line + text.count(b"\n", 0, at)
    word = re.split(rb"\s", text[at : at + 200])[0].decode(errors="replace")
    if report[scanner.STATUS] == scanner.INDEX_TOO_LARGE:
        return UserError(
            f"{source}, line {line}: the index in {quoted(word)} is above the limit of "
            f"{MAX_FEATURES:,}. Number the features consecutively."
        )
    return UserError(
        f"{source}, line {line}: {quoted(word)} is not index:value. A line reads "
        "`label qid:ID index:value … # comment`. Correct it if the file is not cut off, or set "
        "data.format if it is not LibSVM text."
    )
