"""The files of a source as one table with one set of columns, a batch of cells at a time.

Files are opened ahead, and small frames are joined.
"""

import glob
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
from stages.ingest.columns.names import SEARCH_NUMBER, known_spellings, name_key, united
from stages.ingest.columns.roles import named_columns
from stages.ingest.formats.columnar import TableFile, open_columnar, read_together
from stages.ingest.formats.delimited import open_delimited
from stages.ingest.formats.dialect import Sniffer
from stages.ingest.formats.json_lines import keys_of, open_json_lines
from stages.ingest.formats.nested import Flattener
from stages.ingest.formats.npz import open_npz
from stages.ingest.formats.text import format_of
from stages.ingest.matrix.reader import ReadOptions
from stages.ingest.messages import Origin, listed
from stages.ingest.parallel import parallel_map
from stages.ingest.sources.files import DataFile, are_small

_MOST_JOINED_FILES = 64
_SURVEYED_FILES = 32


class Table:
    """Its columns are the first file's, and then those that later files add."""

    def __init__(
        self,
        files: Sequence[DataFile],
        options: ReadOptions,
        asked: Iterable[str] = (),
        *,
        is_flat: bool = True,
        has_searches: bool = True,
        header_words: Collection[str] = (),
    ) -> None:
        """`asked` has the names that something other than the roles and features asks for."""
        params, schema = options.params, options.schema
        self._params = params
        self._options, self._is_flat, self._has_searches = options, is_flat, has_searches
        self._threads = params.reading_threads(options.threads)
        named = (*(params.features or ()), *params.ignore, *params.categorical, *asked)
        self._named = named_columns(params, schema, named)
        self._sniffer = Sniffer(params, {*named_columns(params, schema), *header_words})
        self.missing, self.notes = missing_words(params, schema), dict[str, str]()
        self.optional: Collection[str] = ()
        """The columns that any file may lack."""
        self._orders: dict[str, Any] = dict(
            options.date_orders or (schema and schema.date_orders) or {}
        )
        self._lock, self._known_as = threading.Lock(), dict[str, str]()
        self._by_name = {str(file): file for file in files if file.size}
        self.files, self._keys = [*self._by_name.values()], options.columns
        self.form = format_of(self.files[0], params)
        if self.form == "jsonl" and not self._keys:
            threads = min(options.threads, len(self.files))
            self._keys = keys_of(parallel_map(self._open, self.files, threads))
        self.first = self._open(self.files[0])
        self.partitions = self._partition(str(self), self.first.names)
        self._required = () if options.columns else (*self.first.names, *self.partitions)
        self.names = self._all_names(_SURVEYED_FILES)
        wanted = {name_key(n) for n in named if isinstance(n, str) and not glob.has_magic(n)}
        if is_flat and not wanted <= {*map(name_key, self.names)}:
            self.names = self._all_names(len(self.files))
        self._written = self.names

    def __str__(self) -> str:
        return self.first.source

    def rename(self, names: tuple[str, ...]) -> None:
        self.names, self._known_as = names, dict(zip(self._written, names, strict=True))

    @property
    def numbered(self) -> tuple[str, ...]:
        """The columns that count queries, afresh in each file."""
        return (*self.first.numbered, *({SEARCH_NUMBER} & {*self.names}))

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
            if len(given := cells.where(cells.text(name).is_not_null().to_numpy())):
                return bool(given.numbers(name)[1][0] and given.days(name)[1][0])
        return True

    def batches(
        self,
        used: Collection[str],
        numeric: Collection[str] = (),
        files: list[DataFile] | None = None,
    ) -> Iterator[Cells]:
        """A pass, with at least the `used` columns. Text may come parsed for the `numeric` ones."""

        def begun(group: list[DataFile]) -> Iterator[Cells]:
            parts = (
                c for own in self._opened(group) for c in self._cells(own, {*used}, {*numeric})
            )
            return chain(list(islice(parts, 2 * len(group) * are_small(group))), parts)

        groups, run, rows = _groups(files or self.files), list[Cells](), 0
        for cells in chain.from_iterable(
            parallel_map(begun, groups, min(self._threads, len(groups)))
        ):
            rows += len(cells)
            is_full = rows > self._params.rows_of_batch(cells.frame.width) or self.numbered
            if run and (is_full or _shape(cells) != _shape(run[0])):
                yield _joined(run)
                run, rows = [], len(cells)
            run.append(cells)
        if run:
            yield _joined(run)

    def _open(self, file: DataFile) -> TableFile:
        params, options = self._params, self._options
        named = self._named if self._has_searches else None
        flatten = Flattener(params, options.schema, named) if self._is_flat else None
        if self.form == "csv":
            return next(open_delimited([file], self._sniffer, self._threads))
        if self.form == "jsonl":
            return open_json_lines(file, params, flatten, self._keys)
        if self.form == "npz":
            return open_npz(file, params)
        return open_columnar(file, self.form, params, flatten, options.room)

    def _all_names(self, most: int) -> tuple[str, ...]:
        """Opening every file twice would be slow, so a spread of `most` stands for the rest."""
        later = self.files[:0:-1] if self.first.has_header and self.form != "npz" else []
        spread = map(self._open, later[:: len(later) // most + 1][::-1])
        added = ((*each.names, *self._partition(each.source, each.names)) for each in spread)
        return united([(*self._options.columns, *self._required, *self.partitions), *added])

    def _opened(self, files: list[DataFile]) -> Iterable[TableFile]:
        is_joinable = self.form == "parquet" and are_small(files)
        if is_joinable and (joined := read_together(files, self._params)):
            return [joined]
        if self.form == "csv" and len(files) > 1:
            return open_delimited(files, self._sniffer, self._threads)
        return (self.first if file is self.files[0] else self._open(file) for file in files)

    def _partition(self, source: str, names: Collection[str]) -> dict[str, str | None]:
        """The columns that a file's folders add. Those above the given folder must be asked for."""
        file = self._by_name[source]
        given = {name: value for name, value in file.partition.items() if name not in names}
        outer = {
            n: value for n, value in file.outer_partition.items() if name_key(n) in self._named
        }
        own = {*map(name_key, (*names, *given))} if outer else ()
        return given | {name: value for name, value in outer.items() if name_key(name) not in own}

    def _cells(self, part: TableFile, used: set[str], numeric: set[str]) -> Iterator[Cells]:
        """One file's rows, under the table's names."""
        folders = dict.fromkeys(self._partition(part.source, part.names), pl.String)
        known_as = self._names_for((*part.names, *folders))
        self._check_columns(part, {*known_as.values()}, used)
        asked = ({own for own, name in known_as.items() if name in of} for of in (used, numeric))
        has_nulls = self.form not in ("csv", "npz") and self.missing is MISSING_WORDS
        decimal = part.decimal or self._params.decimal_mark or "."
        for frame, origin in (each for each in part.frames(*asked) if len(each[1])):
            if folders:
                sources, sizes = zip(*origin.sizes(), strict=True)
                values = pl.DataFrame([self._partition(s, part.names) for s in sources], folders)
                frame = frame.hstack(values[np.arange(len(sizes)).repeat(sizes)])
            names = self._names_for(frame.columns)
            if changed := {own: name for own, name in names.items() if own != name}:
                frame = frame.rename(changed)
            if absent := sorted(used - {*names.values()}):
                frame = frame.hstack(
                    [pl.Series(n, dtype=pl.Null).clear(len(frame)) for n in absent]
                )
            yield Cells(frame, origin, self.missing, decimal, has_nulls, self.date_order)

    def _names_for(self, own: Sequence[str]) -> dict[str, str]:
        spelt = known_spellings(own, self._written)
        return {name: self._known_as.get(new := spelt.get(name, name), new) for name in own}

    def _check_columns(self, part: TableFile, own: set[str], used: set[str]) -> None:
        lacking, extra = sorted(used - own - {*self.optional}), sorted(own - {*self.names})
        odd = {*part.numbered} ^ {*self.first.numbered}
        added = sorted(own - {*self._required}) if part.has_header else extra
        if odd or {*lacking} & {*self._required} or (not part.has_header and (extra or lacking)):
            raise UserError(
                f"{part.source} and {self} do not have the same columns: "
                f"{listed([*lacking, *added, *odd])}. Give them the same, add those to "
                "data.ignore, or use a glob that picks files which agree."
            )
        self.notes |= {note: note for note in part.notes}
        if lacking and not self._options.columns:
            note = f"lacks {listed(lacking)}, which later files have. It is missing there."
            self.notes.setdefault(listed(lacking), f"{part.source} {note}")
        if extra and self._options.schema is None and self._params.features is None:
            note = f"has {listed(extra)}, as few files do. To use it, name it in data.features."
            self.notes.setdefault(listed(extra), f"{part.source} {note}")


def _groups(files: list[DataFile]) -> list[list[DataFile]]:
    """Runs of files that are worth reading in one go."""
    groups = [files[:1]]
    for file in files[1:]:
        is_alike = (last := groups[-1])[0].partition.keys() == file.partition.keys()
        if is_alike and len(last) < _MOST_JOINED_FILES and are_small([*last, file]):
            last.append(file)
        else:
            groups.append([file])
    return groups


def _shape(cells: Cells) -> object:
    return cells.decimal, cells.frame.columns, cells.frame.dtypes


def _joined(run: list[Cells]) -> Cells:
    if len(run) == 1:
        return run[0]
    frame = pl.concat([cells.frame for cells in run])
    return replace(run[0], frame=frame, origin=Origin.joined([cells.origin for cells in run]))
