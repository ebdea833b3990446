"""Reads tables in one pass, which also learns the schema if there is none yet.

Files are opened ahead, small frames are joined, and several frames are encoded at once. Only what
depends on order happens in the caller's thread: the survey of columns that are not plain numbers.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from stages.core.types import Schema
from stages.ingest.cells import Cells
from stages.ingest.column_kinds import TableSurvey
from stages.ingest.delimited import DelimitedFiles
from stages.ingest.encoding import NUMBER_FACTS, FeatureColumns, category_codes, row_facts
from stages.ingest.files import DataFile, empty_error
from stages.ingest.frames import (
    SMALL_FILE_BYTES,
    ColumnarTable,
    JoinedFiles,
    Layout,
    Table,
    batch_rows,
    open_columnar,
    pandas_index,
)
from stages.ingest.in_memory import as_frame, as_polars
from stages.ingest.json_lines import JsonLinesTable, keys_of
from stages.ingest.lookahead import Lookahead
from stages.ingest.markers import is_encoded, markers_of, meaning_of_absent
from stages.ingest.npz import NpzTable
from stages.ingest.parallel import parallel_map
from stages.ingest.reader import Batch, Origin, Reader, Reading
from stages.ingest.roles import (
    Names,
    Plan,
    check_same_columns,
    found_extras,
    header_words,
    named_columns,
    names_in_training,
    plan_features,
    plan_later,
    plan_training,
    spelt_extras,
)
from stages.ingest.selection import RowFilter, Split
from stages.ingest.side_files import with_checked_margins, with_side_files
from stages.ingest.spelling import (
    MISSING_WORDS,
    listed,
    missing_words,
    name_key,
    quoted,
    stored_missing_words,
)
from stages.ingest.targets import RowFacts

_MOST_JOINED_FILES = 64
_Joiner: TypeAlias = Callable[[list[DataFile]], Table | None]


def read_tables(files: list[DataFile], form: str, reading: Reading) -> "TableReader":
    params, files = reading.params, [file for file in files if file.size]
    if form == "jsonl":
        reading = replace(reading, keys=reading.keys or keys_of(files, reading))
    threads = params.reading_threads(reading.threads)
    delimited = DelimitedFiles(params, header_words(params, reading.schema), threads)
    joiners: dict[str, _Joiner] = {
        "csv": delimited.join,
        "parquet": partial(JoinedFiles.of, params=params),
    }
    openers: dict[str, Callable[[DataFile], Table]] = {
        "csv": delimited.open,
        "jsonl": partial(JsonLinesTable, params=params, keys=reading.keys),
        "npz": partial(NpzTable, params=params),
    }
    columnar = partial(open_columnar, form=form, params=params, room=reading.room)
    return TableReader(
        files,
        openers.get(form, columnar),
        reading,
        join=joiners.get(form),
        form=form,
    )


def read_frame(
    table: Any, source: str, reading: Reading, *, only_features: bool = False
) -> "TableReader":
    table = as_frame(table, source)
    frame = ColumnarTable(as_polars(table, source), source, reading.params, first_row=0)
    if frame.is_whole:
        reading = replace(reading, threads=1)
    # Polars turns pandas' categories into plain numbers if that is what they hold.
    kinds = {} if isinstance(table, pl.DataFrame | pl.LazyFrame) else table.dtypes
    categories = {str(name) for name, kind in kinds.items() if kind == "category"}
    return TableReader([None], lambda _: frame, reading, only_features, categories)


@dataclass(frozen=True, eq=False)
class _Uses:
    """What the columns are for, in every table that has the same ones."""

    plan: Plan
    renamed: dict[str, str]
    filtered: tuple[str, ...]
    numeric: frozenset[str]
    """The columns that text may give as numbers at once."""
    used: frozenset[str]
    decimal: str
    is_numbered: bool


@dataclass(frozen=True)
class _Frame:
    table: pl.DataFrame
    origin: Origin
    uses: _Uses
    notes: tuple[str, ...]


class TableReader(Reader):
    def __init__(
        self,
        files: Sequence[Any],
        open_table: Callable[[Any], Table],
        reading: Reading,
        only_features: bool = False,
        categories: Collection[str] = (),
        join: _Joiner | None = None,
        form: str | None = None,
    ) -> None:
        """`files` is `[None]` for a table in memory."""
        super().__init__(reading)
        params, schema, rules = self.params, reading.schema, reading.rules
        self._files, self._only_features, self._categories = files, only_features, categories
        self._join, self._form = join, form
        self._first, self._open_table = open_table(files[0]), open_table
        self._missing = missing_words(params, schema)
        self._has_nulls = form not in ("csv", "npz") and self._missing is MISSING_WORDS
        orders = reading.date_orders or (schema and schema.date_orders) or {}
        self._ahead = Lookahead(self._column, orders)
        self._only_scoring = schema is not None and rules is None
        self._has_classes = bool(schema and schema.classes) or bool(rules and rules.classifies)
        self._filter = None if params.filter is None else RowFilter(params.filter)
        filtered = () if self._filter is None else self._filter.columns
        self._named = named_columns(params, schema, (*filtered, *self.extras.columns))
        if rules is not None:
            own = (*self._first.layout.names, *self._partition(files[0], self._first.layout))
            self.extras = found_extras(self.extras, Names(own, str(self._first)))
        self._uses: dict[object, _Uses] = {}
        self._survey: TableSurvey | None = None
        self._draft = schema or self._draft_schema()
        """The schema, less the columns' kinds while those are being learned."""
        self._split = None if reading.part is None else Split(params, reading.part)

    @property
    def rereading(self) -> Reading:
        return replace(super().rereading, date_orders=self._ahead.date_orders)

    def scan(self) -> Iterator[Batch]:
        if self.known_schema is None:
            self._survey = TableSurvey(self._draft, self._declared, self._ahead.holds_text)
        self._settle_straddlers()
        if self._files[0] is not None:
            yield from with_side_files(self, self._files, self._batches)
        else:
            batches = self._batches(self._files)
            yield from batches if self._only_features else with_checked_margins(self, batches)
        if self._survey is not None:
            schema, self.recoding = self._survey.finish(str(self._first), self.warnings)
            self.known_schema = replace(schema, date_orders=self._ahead.date_orders or None)
            self._draft, self._survey, self._uses = self.known_schema, None, {}

    def _draft_schema(self) -> Schema:
        first, params = self._first, self.params
        columns = (*first.layout.names, *self._partition(self._files[0], first.layout))
        if not columns:
            raise empty_error(str(first))
        self._first_names = names = Names(columns, str(first))
        if self._only_features:
            declared = {names.require(column, "categorical") for column in params.categorical}
            plan = plan_features(names, {}, set(), declared, self._categories)
        else:
            plan = plan_training(names, params, first.layout.has_header, self.extras.outcomes)
        if self._form == "parquet" and params.features is None:
            plan.notes.extend(
                f"Column {quoted(name)} was a pandas index, and is used as a feature. If it is not "
                "one, add it to data.ignore."
                for name in pandas_index(self._files[0])
                if name in plan.features and not any(quoted(name) in note for note in plan.notes)
            )
        self._declared = {*plan.categorical, *self._categories}
        self.warnings |= {note: note for note in (*first.layout.notes, *plan.notes)}
        return Schema(
            plan.features,
            roles=plan.roles,
            headerless=() if first.layout.has_header else columns,
            absent=meaning_of_absent("zero", markers_of(self._missing, self.missing_value)),
            missing=stored_missing_words(params),
            missing_value=self.missing_value,
        )

    def _partition(self, file: DataFile | None, layout: Layout) -> dict[str, str | None]:
        """The columns that a file's folders add. Those above the given folder must be asked for."""
        if file is None:
            return {}
        given = {name: value for name, value in file.partition.items() if name not in layout.names}
        if outer := [name for name in file.outer_partition if name_key(name) in self._named]:
            own = Names((*layout.names, *given), "")
            given |= {name: file.outer_partition[name] for name in outer if not own.find(name)}
        return given

    def _uses_of(self, table: Table, partition: Collection[str]) -> _Uses:
        key = replace(table.layout, notes=()), tuple(partition)
        if key not in self._uses:
            self._uses[key] = self._plan(table, (*table.layout.names, *partition))
        return self._uses[key]

    def _plan(self, table: Table, written: tuple[str, ...]) -> _Uses:
        schema, layout, params, source = self._draft, table.layout, self.params, str(table)
        if self._survey is not None:
            check_same_columns(Names(written, source), self._first_names)
        columns = written
        if not layout.has_header:
            columns = names_in_training(Names(written, source), schema, self._only_scoring)
        names = Names(columns, source)
        by_position = not layout.has_header and "label" not in schema.roles and bool(schema.names)
        plan = plan_later(names, params, schema, by_position)
        if self._only_features:
            plan = Plan(plan.features, {})
        plan = replace(plan, extras=spelt_extras(self.extras, names))
        for role in ("weight", "query_weight", "propensity", "baseline"):
            wanted = role in schema.roles and (role != "baseline" or params.baseline is not None)
            if wanted and role not in plan.roles and not self._only_scoring:
                lack = "has no baseline" if role == "baseline" else "is not weighted"
                plan.notes.append(f"{table} has no {role} column, so it {lack}.")
        if self.reading.shares_file and params.splitter and params.splitter not in plan.roles:
            names.require(getattr(params, params.splitter), f"data.{params.splitter}")
        filtered = () if self._filter is None else self._filter.found_in(names)
        special = {*schema.categories, *schema.dates}
        numeric = {name for index, name in enumerate(plan.features) if index not in special}
        numeric -= set() if self._survey is None else self._declared
        numeric |= {plan.roles[role] for role in (*NUMBER_FACTS, "label") if role in plan.roles}
        as_text = {plan.roles.get(role) for role in ("query", "doc", "split", "time")}
        as_text |= {*filtered, *plan.extras.columns}
        used = {*plan.features, *plan.roles.values(), *plan.margins, *as_text}
        pairs = list(zip(written, columns, strict=True))
        return _Uses(
            plan,
            {old: new for old, new in pairs if old != new},
            filtered,
            frozenset(old for old, new in pairs if new in numeric and new not in as_text),
            frozenset(old for old, new in pairs if new in used),
            layout.decimal,
            plan.roles.get("query") in layout.numbered,
        )

    def _tables(self, files: list[Any]) -> Iterator[tuple[Table, list[Any]]]:
        if len(files) > 1 and self._join and (joined := self._join(files)):
            yield joined, files
            return
        for file in files:
            yield self._first if file is self._files[0] else self._open_table(file), [file]

    def _frames_of(self, table: Table, files: list[Any], only_split: bool) -> Iterator[_Frame]:
        partitions = {str(file): self._partition(file, table.layout) for file in files}
        partition = partitions[str(files[0])]
        uses = self._uses_of(table, partition)
        used = uses.used
        if only_split:
            needed = {*uses.filtered, *map(uses.plan.roles.get, ("query", "time"))}
            used = frozenset(name for name in used if uses.renamed.get(name, name) in needed)
        for frame, origin in table.frames(used, uses.numeric):
            if partition:
                sources, sizes = zip(*origin.sizes(), strict=True)
                values = pl.DataFrame(
                    [partitions[s] for s in sources], dict.fromkeys(partition, pl.String)
                )
                frame = frame.hstack(values[np.arange(len(sizes)).repeat(sizes)])
            frame = frame.rename(uses.renamed, strict=False) if uses.renamed else frame
            yield _Frame(frame, origin, uses, table.layout.notes)

    def _frames(self, files: Sequence[Any], only_split: bool = False) -> Iterator[_Frame]:
        def begun(group: list[Any]) -> Iterator[_Frame]:
            frames = (
                f for table in self._tables(group) for f in self._frames_of(*table, only_split)
            )
            is_small = group[0] is not None and group[0].size <= SMALL_FILE_BYTES
            return chain(list(islice(frames, 2 * is_small)), frames)

        groups = _small_groups(files) if self._join else [[file] for file in files]
        run: list[_Frame] = []
        rows, types = 0, None
        for frame in chain.from_iterable(
            parallel_map(begun, groups, min(self.threads, len(groups)))
        ):
            rows, own_types = rows + frame.table.height, frame.table.dtypes
            fits = rows <= batch_rows(self.params, frame.table.width) and not frame.uses.is_numbered
            if run and not (fits and frame.uses is run[0].uses and own_types == types):
                yield _joined(run)
                run, rows = [], frame.table.height
            run.append(frame)
            types = own_types
        if run:
            yield _joined(run)

    def _cells(self, frame: _Frame) -> Cells:
        how = self._missing, frame.uses.decimal, self._has_nulls, self._ahead.date_order
        return Cells(frame.table, frame.origin, *how)

    def _column(self, name: str) -> Iterator[tuple[Cells, str]]:
        for file in self._files:
            for frame in self._frames_of(*next(self._tables([file])), only_split=False):
                if (own := Names(frame.table.columns, "").find(name)) is not None:
                    yield self._cells(frame), own

    def _filtered(self, frame: _Frame) -> Cells:
        cells = self._cells(frame)
        return cells.where(self._filter(cells, frame.uses.filtered)) if self._filter else cells

    def _settle_straddlers(self) -> None:
        if self._split is None or self.params.time is None:
            return
        if self.straddlers is None:
            frames = self._frames(self._files, only_split=True)
            log = ((self._filtered(frame), frame.uses.plan.roles) for frame in frames)
            self.straddlers = self._split.keeping_queries_whole(
                p for p in log if len(p[0])
            ).straddlers
        self._split = replace(self._split, straddlers=self.straddlers)
        if self.straddlers and self._split.part == "train":
            self.warnings["straddlers"] = (
                f"{len(self.straddlers):,} queries have rows on both sides of a time split "
                f"({listed(list(self.straddlers), 4)}). Each is kept whole, in the later split."
            )

    def _encoded(self, frame: _Frame) -> tuple[_Frame, FeatureColumns, RowFacts] | None:
        cells, plan, schema = self._filtered(frame), frame.uses.plan, self._draft
        if self._split is not None and self.params.splitter in plan.roles and len(cells):
            cells = cells.where(self._split(cells, plan.roles))
        if not len(cells):
            return None
        special = {
            *schema.categories,
            *schema.dates,
            *(self._survey.declared if self._survey else ()),
        }
        features = FeatureColumns(cells, plan.features, self.missing_value)
        features.fill_plain([index for index in range(len(plan.features)) if index not in special])
        return frame, features, row_facts(cells, plan, self._has_classes, self._only_scoring)

    def _batches(self, files: Sequence[Any]) -> Iterator[Batch]:
        encoded = parallel_map(self._encoded, self._frames(files), self.threads)
        for frame, features, facts in filter(None, encoded):
            if self._survey is not None:
                self._survey.add(features)
            else:
                _fill_as_trained(features, self._draft)
            self.warnings |= {note: note for note in (*frame.notes, *frame.uses.plan.notes)}
            for subject, warning in features.warnings.items():
                self.warnings.setdefault(subject, warning)
            yield Batch(features.values.T, facts, features.cells.origin, frame.uses.is_numbered)


def _small_groups(files: Sequence[DataFile]) -> list[list[DataFile]]:
    """Runs of files that are worth reading in one call."""
    groups: list[list[DataFile]] = []
    size, last_kind = 0, None
    for file in files:
        size += file.size
        kind = file if file.compressed else tuple(file.partition)
        if kind != last_kind or size > SMALL_FILE_BYTES or len(groups[-1]) == _MOST_JOINED_FILES:
            groups.append([])
            size = file.size
        groups[-1].append(file)
        last_kind = kind
    return groups


def _joined(frames: list[_Frame]) -> _Frame:
    if len(frames) == 1:
        return frames[0]
    return _Frame(
        pl.concat([frame.table for frame in frames]),
        Origin.joined([frame.origin for frame in frames]),
        frames[0].uses,
        tuple(note for frame in frames for note in frame.notes),
    )


def _fill_as_trained(features: FeatureColumns, schema: Schema) -> None:
    for index, (cells, _) in features.others.items():
        name = features.names[index]
        if index in schema.categories:
            values = category_codes(cells, name, schema.categories[index], features.warnings)
        else:
            values = cells.required_numbers(name, dates=index in schema.dates)
        features.fill(index, values, not is_encoded(schema, index))
