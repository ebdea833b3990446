"""Reads LETOR, SVMlight, RankLib and LibSVM text, several blocks at a time."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import NoReturn

import numpy as np

from stages.core.errors import UserError
from stages.core.types import SparseRows
from stages.ingest.columns import missing
from stages.ingest.columns.float32 import adjusted, rounded
from stages.ingest.columns.targets import TEXT, RowFacts
from stages.ingest.formats import libsvm_scanner as scanner
from stages.ingest.formats.side_files import with_side_files
from stages.ingest.formats.text import Block, text_blocks, text_head
from stages.ingest.matrix.host import HostMatrix
from stages.ingest.matrix.reader import Batch, Reader, ReadOptions
from stages.ingest.messages import Origin, Place, quoted, refuse_first
from stages.ingest.parallel import parallel_map
from stages.ingest.params import FLOAT32_MAX, MAX_FEATURES, ROLES
from stages.ingest.sources.files import DataFile

_BLOCK_BYTES = 1 << 20
# A line's first pair can be no feature if its key is no index, or comes again.
_WEIGHTED_LABEL = re.compile(rb"(?m)^[ \t]*(?:(?:[-+]|\d*\.)[\d.]*:|(\d+):[^#\n]*[ \t]\1:)")
_NEWLINE = b"\n"
_BY_ROW = "the label", "the weight"
_NO_LABEL = (
    "the label is missing. Give the row one. If the lines begin label:weight, set "
    "data.weight=label."
)


class LibsvmReader(Reader):
    may_be_sparse = True

    def __init__(self, files: list[DataFile], options: ReadOptions) -> None:
        super().__init__(files, options)
        params, schema = options.params, options.schema
        self._lowest, self._highest = MAX_FEATURES, -1
        self._missing = missing.missing_words(params, schema)
        self._draft = schema or missing.draft_schema(params, params.absent)
        self._markers = missing.markers_of(self._missing, self._draft.missing_value)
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
        for key in (*named, *self.extras.settings):
            raise UserError(
                f"{key} names a table's column, but {files[0]} is LibSVM text. "
                f"Leave {key} unset, or set data.format if the file is a table."
            )

    @property
    def first_column(self) -> int:
        return (self.schema.index_base or 0) if self._base is None else self._base

    def scan(self) -> Iterator[Batch]:
        yield from with_side_files(
            self, self.files, lambda files: chain.from_iterable(map(self._batches, files))
        )
        if self.known_schema is None:
            base = min(self._lowest, 1) if self._base is None else self._base
            names = tuple(f"f{index}" for index in range(base, self._highest + 1))
            self.known_schema = replace(self._draft, names=names, index_base=base)
        # XGBoost's reader adds an empty column 0, so its model is one wider than such a file.
        names = self.known_schema.names
        if self._base == 1 and names[:1] != ("f1",) and self._highest == len(names) - 1:
            self.warnings["shift"] = (
                f"{self.files[0]} ends at index {self._highest}, and the model has {len(names)} "
                "features, so they may be read one column off. If XGBoost read such a file "
                "itself, index_base must be 0."
            )

    def _batches(self, file: DataFile) -> Iterator[Batch]:
        params, sizes, rows = self.params, set[int](), 0
        head = text_head(file, params.encoding)[: 1 << 16]
        is_weighted = params.weight == "label" or bool(_WEIGHTED_LABEL.search(head))

        def parsed(block: Block) -> tuple[Batch, SparseRows, dict[object, str], bool]:
            (text, lines), warnings = block, dict[object, str]()
            is_whole = text.endswith(b"\n")
            text = text if is_whole else text + b"\n"
            entries, facts, origin = self._scanned(text, lines, is_weighted)
            entries = self._checked(entries, origin, warnings)
            return Batch(_smaller_form(entries), facts, origin), entries, warnings, is_whole

        blocks = text_blocks(file, params.encoding, min(params.block_bytes, _BLOCK_BYTES))
        for batch, entries, warnings, is_whole in parallel_map(parsed, blocks, self.threads):
            if not len(batch):
                continue
            self.warn(warnings)
            self._lowest = min(self._lowest, int(entries.features.min(initial=MAX_FEATURES)))
            self._highest = max(self._highest, entries.shape[1] - 1)
            if batch.facts.weights is not None:
                self.unstated_weight = 1.0
            own = np.diff(entries.starts)
            # A line without its newline comes in a block of its own.
            if not is_whole and rows > 1 and len(sizes) == 1 and own[-1] < min(sizes):
                raise UserError(
                    f"{batch.origin(-1)}: the file looks cut off, with {own[-1]} features here "
                    f"and {min(sizes)} on every other line. Copy it again, or end it with a line "
                    "break if it is whole."
                )
            sizes |= {int(own.min()), int(own.max())}
            rows += len(batch)
            yield batch

    def _scanned(
        self, text: bytes, lines: Origin, is_weighted: bool
    ) -> tuple[SparseRows, RowFacts, Origin]:
        """The entries are float64, under the file's own indices."""

        def refuse(at: int, fault: str) -> NoReturn:
            raise UserError(f"{lines(text.count(_NEWLINE, 0, at))}: {fault}")

        first, most = 2 * len(lines), len(text) // 3  # An entry takes three bytes or more.
        numbers, indices = np.empty(first + most), np.empty(most, np.int32)
        by_row, values = numbers[:first].reshape(-1, 2), numbers[first:]
        by_row[:] = np.nan, 1
        filled, starts = np.empty(len(lines), np.int64), np.zeros(len(lines) + 1, np.int64)
        deferred, ids = np.empty((len(numbers), 3), np.int32), np.empty((2, len(text)), np.uint8)
        how = is_weighted, self._draft.double_thresholds is not None, MAX_FEATURES
        fault, rows, waiting, *id_bytes, has_weights, is_sorted = scanner.scan(
            np.frombuffer(text, np.uint8), *how, numbers, filled, starts, indices, deferred, *ids
        )
        if fault >= 0:
            refuse(fault, _pair_fault(text[fault : fault + 200]))
        for slot, start, end in deferred[:waiting].tolist():
            word = text[start:end].decode()
            number = float(word) if missing.NUMBER.fullmatch(word) else None
            if word in self._missing or (slot >= first and number in self._markers):
                number = np.nan
            if number is None or abs(number) > FLOAT32_MAX:
                name = _BY_ROW[slot % 2] if slot < first else f"feature {indices[slot - first]}"
                refuse(start, f"{name} {_number_fault(word)}")
            numbers[slot] = number
        origin, (labels, weights) = lines.take(filled[:rows]), by_row[:rows].T
        labels[np.isin(labels, missing.numbers_among(self._missing))] = np.nan
        if self.options.rules is not None and self.params.qrels is None:
            refuse_first(np.isnan(labels), origin, lambda _: _NO_LABEL)
        queries, docs = (_ids(own[:size], rows) for own, size in zip(ids, id_bytes, strict=True))
        facts = RowFacts(labels.copy(), queries, docs, weights.copy() if has_weights else None)
        starts, indices, values = (
            starts[: rows + 1],
            indices[: starts[rows]],
            values[: starts[rows]],
        )
        shape = rows, int(indices.max(initial=-1)) + 1
        entries = SparseRows(starts, indices, values, shape, self._draft.absent == "zero")
        return entries if is_sorted else _sorted(entries, origin), facts, origin

    def _checked(self, entries: SparseRows, origin: Origin, warnings: dict) -> SparseRows:
        """As float32. Refuses an index that the training data rules out."""
        indices, place, base = entries.features, _place_of_entry(entries, origin), self._base or 0
        fault = (
            "there is an index 0, but features are counted from 1. "
            "If all the files count from 0, train with data.index_base=0."
        )
        refuse_first(indices < base, place, lambda _: fault)
        if self._draft.names:
            last, highest = base + len(self._draft.names) - 1, entries.shape[1] - 1
            fault = f"is not in the training data, which ends at {last}. Remove it, or write "
            fault += f"{highest}:0 on one training line."
            refuse_first(indices > last, place, lambda entry: f"index {indices[entry]} {fault}")
        values = adjusted(entries.values[None], indices - base, self._draft, self._markers)
        values = rounded(values, indices, lambda _, at: (place(at), f"f{indices[at]}"), warnings)
        return replace(entries, values=values[0])


def _place_of_entry(entries: SparseRows, origin: Origin) -> Place:
    return lambda entry: origin(int(entries.starts.searchsorted(entry, side="right")) - 1)


def _sorted(entries: SparseRows, origin: Origin) -> SparseRows:
    rows = np.arange(entries.shape[0]).repeat(np.diff(entries.starts))
    order = (cells := rows * (MAX_FEATURES + 1) + entries.features).argsort()
    indices, place = entries.features[order], _place_of_entry(entries, origin)
    twice = np.diff(cells[order]) == 0
    refuse_first(twice, place, lambda entry: f"index {indices[entry]} appears twice. Keep one.")
    return replace(entries, features=indices, values=entries.values[order])


def _smaller_form(entries: SparseRows) -> HostMatrix:
    if entries.shape[0] * entries.shape[1] > 2 * len(entries.values):
        return entries
    dense = np.full(entries.shape, 0 if entries.absent_is_zero else np.nan, np.float32)
    scanner.scatter(entries.starts, entries.features, entries.values, dense)
    return dense


def _ids(lines: np.ndarray, rows: int) -> np.ndarray | None:
    if len(lines) == rows:
        return None
    return np.array(lines[:-1].tobytes().decode().split("\n"), TEXT)


def _number_fault(word: str) -> str:
    if not word:
        return "has no value after its colon. If the file is not cut off, write one, or nan."
    if all(map(missing.NUMBER.fullmatch, word.split(","))) and "," in word:
        return (
            f"is {quoted(word)}. Write one number, with a point for decimals and no thousands "
            "separators; a row has one label."
        )
    if missing.NUMBER.fullmatch(word):
        return f"is {quoted(word)}, beyond float32's 3.4e38. Write a smaller number, or nan."
    return (
        f"is {quoted(word)}, which is not a number such as 1.5. Correct it, start the line with # "
        "if it is a remark, or set data.format if the file is not LibSVM text."
    )


def _pair_fault(text: bytes) -> str:
    word = text.split()[0].decode(errors="replace")
    if re.match(r"[0-9]+:", word):
        return (
            f"the index in {quoted(word)} is above the limit of {MAX_FEATURES:,}. "
            "Number the features consecutively."
        )
    return (
        f"{quoted(word)} is not index:value. A line reads `label qid:ID index:value … # comment`. "
        "Correct it if the file is not cut off, or set data.format if it is not LibSVM text."
    )
