"""The files of a source as one table with one set of columns, a batch of cells at a time.

Files are opened ahead, and small frames are joined.
"""

import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from stages.core.errors import UserError
from stages.ingest.columns.cells import Cells
from stages.ingest.columns.dates import DateOrder, order_shown
from stages.ingest.columns.missing import MISSING_WORDS, missing_words
from stages.ingest.columns.names import SEARCH_NUMBER, USUAL_NAMES, known_spellings, name_key
from stages.ingest.columns.roles import named_columns
from stages.ingest.formats import columnar
from stages.ingest.formats.columnar import ColumnarFile, Layout, TableFile, batch_rows
from stages.ingest.formats.delimited import DelimitedFiles, JoinedText
from stages.ingest.formats.json_lines import JsonLinesFile, keys_of
from stages.ingest.formats.nested import Flattener
from stages.ingest.formats.npz import NpzFile
from stages.ingest.formats.text import format_of
from stages.ingest.matrix.reader import ReadOptions
from stages.ingest.messages import Origin, listed
from stages.ingest.parallel import parallel_map
from stages.ingest.sources.files import DataFile

_MOST_JOINED_FILES = 64
_SURVEYED_FILES = 32


class Table:
    """Its columns are the first file's, and then those that later files add."""

    def __init__(
        self,
        files: Sequence[DataFile] | ColumnarFile,
        options: ReadOptions,
        asked: Iterable[str] = (),
        *,
        is_flat: bool = True,
        header_words: Collection[str] = (),
    ) -> None:
        """`asked` has the names that something other than the roles and features asks for."""
        params, schema = options.params, options.schema
        self._params = params
        self._options, self._is_flat = options, is_flat
        self._threads = params.reading_threads(options.threads)
        self._named = asked_for(options, asked)
        self.missing, self.notes = missing_words(params, schema), dict[str, str]()
        self.optional: Collection[str] = ()
        """The columns that any file may lack."""
        self._orders: dict[str, Any] = dict(
            options.date_orders or (schema and schema.date_orders) or {}
        )
        self._lock, self._known_as = threading.Lock(), dict[str, str]()
        self._keys, self._first = (
            options.columns,
            files if isinstance(files, ColumnarFile) else None,
        )
        self.files = (
            [] if isinstance(files, ColumnarFile) else [file for file in files if file.size]
        )
        self.form = format_of(self.files[0], params) if self.files else None
        words = {*USUAL_NAMES["label"], *USUAL_NAMES["query"], *named_columns(params, schema)}
        words = {word for word in (*words, *header_words) if not word.isdigit()}
        self._delimited = DelimitedFiles(params, words, self._threads)
        if self.form == "jsonl" and not self._keys:
            self._keys = keys_of([*map(self._open, self.files)], options.threads)
        self.first: TableFile = self._first or self._open(self.files[0])
        self.layout = self.first.layout
        self.partitions = self._partition(self.files[0], self.layout) if self.files else {}
        self._required = () if options.columns else (*self.layout.names, *self.partitions)
        self._written = self.names = self._all_names()

    def __str__(self) -> str:
        return str(self.first)

    def rename(self, names: tuple[str, ...]) -> None:
        self.names, self._known_as = names, dict(zip(self._written, names, strict=True))

    @property
    def numbered(self) -> tuple[str, ...]:
        """The columns that count queries, afresh in each file."""
        return (*self.layout.numbered, *({SEARCH_NUMBER} & {*self.names}))

    @property
    def date_orders(self) -> dict[str, str]:
        """By the key of a column's name."""
        return {key: order for key, order in sorted(self._orders.items()) if order}

    def date_order(self, name: str) -> DateOrder | None:
        """The first cell that shows it decides, so the size of a batch never changes the answer."""
        with self._lock:
            if (key := name_key(name)) not in self._orders:
                shown = (order_shown(cells.text(name)) for cells in self.batches([name]))
                self._orders[key] = next(filter(None, shown), None)
            return self._orders[key]

    def holds_text(self, name: str) -> bool:
        """Whether it has no number or date before its first word, not counting NA and the like."""
        for cells in self.batches([name]):
            if (given := cells.text(name).is_not_null()).any():
                first = cells.where(given.to_numpy() & (given.cum_sum() == 1).to_numpy())
                return bool(first.numbers(name)[1][0] and first.days(name)[1][0])
        return True

    def batches(
        self,
        used: Collection[str],
        numeric: Collection[str] = (),
        files: list[DataFile] | None = None,
    ) -> Iterator[Cells]:
        """A pass, with at least the `used` columns. Text may come parsed for the `numeric` ones."""
        used, numeric = set(used), set(numeric)

        def begun(group: list[DataFile]) -> Iterator[Cells]:
            parts = (c for each in self._opened(group) for c in self._cells(*each, used, numeric))
            return chain(list(islice(parts, 2 * len(group) * _is_small(group))), parts)

        groups, run, rows = _groups(files or self.files), list[Cells](), 0
        for cells in chain.from_iterable(
            parallel_map(begun, groups, min(self._threads, len(groups)))
        ):
            rows += len(cells)
            is_full = rows > batch_rows(self._params, cells.frame.width) or self.numbered
            if run and (is_full or _shape(cells) != _shape(run[0])):
                yield _joined(run)
                run, rows = [], len(cells)
            run.append(cells)
        if run:
            yield _joined(run)

    def _open(self, file: DataFile) -> Any:
        params, options = self._params, self._options
        flatten = Flattener(params, options.schema, self._named) if self._is_flat else None
        if self.form == "csv":
            return self._delimited.open(file)
        if self.form == "jsonl":
            return JsonLinesFile(file, params, flatten, Layout(self._keys))
        if self.form == "npz":
            return NpzFile(file, params)
        return columnar.open_columnar(file, str(self.form), params, flatten, options.room)

    def _all_names(self) -> tuple[str, ...]:
        """Opening every file twice would be slow, so a spread of them stands for the rest."""
        names = dict.fromkeys((*self._options.columns, *self._required, *self.partitions))
        later = self.files[:0:-1]
        if self.layout.has_header and self.form != "npz":
            for file in later[:: len(later) // _SURVEYED_FILES + 1][::-1]:
                own = (*(layout := self._open(file).layout).names, *self._partition(file, layout))
                known = known_spellings(own, names)
                names |= {name: None for name in own if name not in known}
        return tuple(names)

    def _partition(self, file: DataFile, layout: Layout) -> dict[str, str | None]:
        """The columns that a file's folders add. Those above the given folder must be asked for."""
        given = {name: value for name, value in file.partition.items() if name not in layout.names}
        if outer := [name for name in file.outer_partition if name_key(name) in self._named]:
            own = {*map(name_key, (*layout.names, *given))}
            given |= {
                name: file.outer_partition[name] for name in outer if name_key(name) not in own
            }
        return given

    def _opened(self, files: list[DataFile]) -> Iterator[tuple[TableFile, list[DataFile]]]:
        is_joinable = self.form == "parquet" and _is_small(files)
        if joined := self._first or (is_joinable and columnar.read_together(files, self._params)):
            yield joined, files
            return
        parts: list[Any] = [self.first if f is self.files[0] else self._open(f) for f in files]
        if self.form == "csv" and len(files) > 1 and len({part.layout for part in parts}) == 1:
            yield JoinedText(parts), files
        else:
            yield from zip(parts, ([file] for file in files), strict=True)

    def _cells(
        self, part: TableFile, files: list[DataFile], used: set[str], numeric: set[str]
    ) -> Iterator[Cells]:
        """One file's rows, under the table's names."""
        layout, params = part.layout, self._params
        partitions = {str(file): self._partition(file, layout) for file in files}
        folders = dict.fromkeys(next(iter(partitions.values()), ()), pl.String)
        known_as = self._names_for((*layout.names, *folders))
        self._check_columns(part, known_as, used)
        asked = ({own for own, name in known_as.items() if name in of} for of in (used, numeric))
        has_nulls = self.form not in ("csv", "npz") and self.missing is MISSING_WORDS
        how = self.missing, layout.decimal or params.decimal_mark or ".", has_nulls, self.date_order
        for frame, origin in part.frames(*asked):
            if not frame.height:
                continue
            if folders:
                sources, sizes = zip(*origin.sizes(), strict=True)
                values = pl.DataFrame([partitions[source] for source in sources], folders)
                frame = frame.hstack(values[np.arange(len(sizes)).repeat(sizes)])
            names = self._names_for(frame.columns)
            if changed := {own: name for own, name in names.items() if own != name}:
                frame = frame.rename(changed)
            if absent := sorted(used - {*names.values()}):
                frame = frame.hstack(
                    [pl.Series(n, dtype=pl.Null).clear(len(frame)) for n in absent]
                )
            yield Cells(frame, origin, *how)

    def _names_for(self, own: Sequence[str]) -> dict[str, str]:
        spelt = known_spellings(own, self._written)
        return {name: self._known_as.get(new := spelt.get(name, name), new) for name in own}

    def _check_columns(self, part: TableFile, known_as: dict[str, str], used: set[str]) -> None:
        layout, own = part.layout, {*known_as.values()}
        lacking = sorted(used - own - {*self.optional})
        extra = sorted(own - {*self.names})
        odd = {*layout.numbered} ^ {*self.layout.numbered}
        added = sorted(own - {*self._required}) if layout.has_header else extra
        if odd or {*lacking} & {*self._required} or (not layout.has_header and (extra or lacking)):
            raise UserError(
                f"{part} and {self} do not have the same columns: "
                f"{listed([*lacking, *added, *odd])}. Give them the same, add those to "
                "data.ignore, or use a glob that picks files which agree."
            )
        self.notes |= {note: note for note in layout.notes}
        if lacking and not self._options.columns:
            note = f"{part} lacks {listed(lacking)}, which later files have. It is missing there."
            self.notes.setdefault(listed(lacking), note)
        if extra and self._options.schema is None and self._params.features is None:
            note = f"{part} has {listed(extra)}, which few other files have. It is not used."
            self.notes.setdefault(listed(extra), note)


def asked_for(options: ReadOptions, others: Iterable[str]) -> set[str]:
    """The keys of all the names that the settings or the schema give."""
    params = options.params
    named = (*(params.features or ()), *params.ignore, *params.categorical, *others)
    return named_columns(params, options.schema, named)


def _groups(files: list[DataFile]) -> list[list[DataFile]]:
    """Runs of files that are worth reading in one go."""
    groups = [files[:1]]
    for file in files[1:]:
        is_alike = (last := groups[-1])[0].partition.keys() == file.partition.keys()
        if is_alike and len(last) < _MOST_JOINED_FILES and _is_small([*last, file]):
            last.append(file)
        else:
            groups.append([file])
    return groups


def _is_small(files: list[DataFile]) -> bool:
    is_plain = not any(file.lake or file.compressed for file in files[:1] + files[-1:])
    return is_plain and 0 < sum(file.size for file in files) <= columnar.SMALL_FILE_BYTES


def _shape(cells: Cells) -> object:
    return cells.decimal, cells.frame.columns, cells.frame.dtypes


def _joined(run: list[Cells]) -> Cells:
    if len(run) == 1:
        return run[0]
    frame = pl.concat([cells.frame for cells in run])
    return replace(run[0], frame=frame, origin=Origin.joined([cells.origin for cells in run]))
