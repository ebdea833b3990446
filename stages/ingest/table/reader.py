"""The reader of every table. It takes one pass, which also learns the schema if there is none yet.

Several batches are encoded at once. Only what depends on order happens in the caller's thread: the
survey of columns that are not plain numbers.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from stages.core.types import Schema
from stages.ingest.columns.cells import Cells
from stages.ingest.columns.features import NUMBER_FACTS, FeatureColumns, TrainedColumns, row_facts
from stages.ingest.columns.kinds import TableSurvey
from stages.ingest.columns.missing import markers_of, meaning_of_absent, stored_missing_words
from stages.ingest.columns.names import Names, is_id_name
from stages.ingest.columns.roles import (
    Plan,
    found_extras,
    names_in_training,
    plan_features,
    plan_later,
    plan_training,
    spelt_extras,
)
from stages.ingest.columns.targets import Extras, RowFacts
from stages.ingest.formats.columnar import SMALL_ROWS, ColumnarFile, pandas_index, reading
from stages.ingest.formats.frames import as_frame, as_polars
from stages.ingest.formats.nested import Flattener
from stages.ingest.formats.side_files import with_checked_margins, with_side_files
from stages.ingest.matrix.reader import Batch, Reader, ReadOptions
from stages.ingest.messages import changed_error, empty_error, quoted
from stages.ingest.parallel import parallel_map
from stages.ingest.params import PARTS
from stages.ingest.sources.files import DataFile
from stages.ingest.sources.scratch import once_a_run
from stages.ingest.table.selection import filter_columns, select_rows
from stages.ingest.table.table import Table, asked_for

_ID_ROWS = 1000


def read_frame(
    table: Any, source: str, options: ReadOptions, *, only_features: bool = False
) -> "TableReader":
    table = as_frame(table, source)
    frame: Any = as_polars(table, source)
    with reading(source):
        if is_small := (head := frame.lazy().head(SMALL_ROWS).collect()).height < SMALL_ROWS:
            frame, options = head, replace(options, threads=1)
    named = None if only_features else asked_for(options, _asked(options))
    flatten = Flattener(options.params, options.schema, named)
    file = ColumnarFile(frame, source, options.params, flatten, 0, is_small)
    # Polars turns pandas' categories into plain numbers if that is what they hold.
    kinds = {} if isinstance(table, pl.DataFrame | pl.LazyFrame) else table.dtypes
    categories = {str(name) for name, kind in kinds.items() if kind == "category"}
    return TableReader(file, options, only_features, categories)


def _asked(options: ReadOptions) -> list[str]:
    return [*filter_columns(options.params), *Extras.asked_by(options.rules).columns]


class TableReader(Reader):
    def __init__(
        self,
        files: Sequence[DataFile] | ColumnarFile,
        options: ReadOptions,
        only_features: bool = False,
        categories: Collection[str] = (),
    ) -> None:
        super().__init__(options)
        schema, rules = options.schema, options.rules
        self._table = table = Table(files, options, _asked(options))
        self._only_features, self._only_scoring = (
            only_features,
            schema is not None and rules is None,
        )
        self._has_classes = bool(schema and schema.classes) or bool(rules and rules.classifies)
        self._declared = set(categories)
        self._survey: TableSurvey | None = None
        if rules is not None:
            self.extras = found_extras(self.extras, Names(table.names, str(table)))
        self._draft = schema or self._draft_schema()
        """The schema, less the columns' kinds while those are being learned."""
        if not table.layout.has_header:
            table.rename(
                names_in_training(Names(table.names, str(table)), self._draft, self._only_scoring)
            )
        self._plan = self._planned(Names(table.names, str(table)))
        table.optional = self._plan.extras.likely_units

    @property
    def rereading(self) -> ReadOptions:
        table = self._table
        columns = tuple(
            n for n in table.names if table.layout.has_header and n not in table.partitions
        )
        return replace(
            self.options, chosen=self._chosen, columns=columns, date_orders=table.date_orders
        )

    def scan(self) -> Iterator[Batch]:
        table = self._table
        if self.known_schema is None:
            self._survey = TableSurvey(self._draft, self._declared, table.holds_text, self.params)
        if table.files:
            yield from with_side_files(self, table.files, self._batches)
        else:
            yield from (
                self._batches(None)
                if self._only_features
                else with_checked_margins(self, self._batches(None))
            )
        if self._survey is not None:
            schema, self.recoding = self._survey.finish(str(table), self.warnings)
            self.known_schema = replace(schema, date_orders=table.date_orders or None)
            self._draft, self._survey = self.known_schema, None

    def _draft_schema(self) -> Schema:
        table, params = self._table, self.params
        if not table.names:
            raise empty_error(str(table))
        names, has_header = Names(table.names, str(table)), table.layout.has_header
        if self._only_features:
            declared = {names.require(column, "categorical") for column in params.categorical}
            plan = plan_features(names, {}, set(), declared, self._declared)
        else:
            plan = plan_training(names, params, has_header, self.extras.outcomes)
            if params.categorical_ids and table.form != "npz" and (ids := self._ids(plan)):
                params = replace(params, categorical=(*params.categorical, *ids))
                plan = plan_training(names, params, has_header, self.extras.outcomes)
        if table.form == "parquet" and params.features is None:
            plan.notes.extend(
                f"Column {quoted(name)} was a pandas index, and is used as a feature. If it is not "
                "one, add it to data.ignore."
                for name in pandas_index(table.files[0])
                if name in plan.features and not any(quoted(name) in note for note in plan.notes)
            )
        self._declared |= plan.categorical
        self.warnings |= {note: note for note in plan.notes}
        return Schema(
            plan.features,
            roles=plan.roles,
            headerless=() if has_header else table.names,
            absent=meaning_of_absent("zero", markers_of(table.missing, self.missing_value)),
            missing=stored_missing_words(params),
            missing_value=self.missing_value,
        )

    def _ids(self, plan: Plan) -> list[str]:
        """The features that are named as ids, and begin with nothing but whole numbers."""
        ids, rows = list(filter(is_id_name, plan.features)), _ID_ROWS
        for cells in self._table.batches(ids) if ids else ():
            head = cells.where(np.arange(len(cells)) < rows)
            ids = [name for name in ids if head.keys(name).str.contains(r"^-?\d+$").all()]
            if (rows := rows - len(cells)) <= 0:
                break
        return ids

    def _planned(self, names: Names) -> Plan:
        schema, params, table = self._draft, self.params, self._table
        by_position = (
            not table.layout.has_header and "label" not in schema.roles and bool(schema.names)
        )
        plan = plan_later(names, params, schema, by_position)
        if self._only_features:
            plan = Plan(plan.features, {})
        for role in ("weight", "query_weight", "propensity", "baseline"):
            wanted = role in schema.roles and (role != "baseline" or params.baseline is not None)
            if wanted and role not in plan.roles and not self._only_scoring:
                lack = "has no baseline" if role == "baseline" else "is not weighted"
                plan.notes.append(f"{table} has no {role} column, so it {lack}.")
        if self.options.shares_file and params.splitter and params.splitter not in plan.roles:
            names.require(getattr(params, params.splitter), f"data.{params.splitter}")
        self.warnings |= {note: note for note in plan.notes}
        return replace(plan, extras=spelt_extras(self.extras, names))

    @cached_property
    def _chosen(self) -> Mapping[str, np.ndarray] | None:
        """The three splits of a log share one selection."""
        table, params, roles, part = self._table, self.params, self._plan.roles, self.options.part
        column = roles.get(params.splitter or "") if part else None
        if self.options.chosen is not None or not (column or params.filter is not None):
            return self.options.chosen
        select = partial(select_rows, table, params, column, roles.get("query"))
        stamps = [(str(file), file.stamp()) for file in table.files] or object()
        inputs = repr(params), stamps, table.names, table.missing, column, roles.get("query")
        selection = once_a_run("selection", params.made_at, select, inputs)
        if selection.warning and part == "train":
            self.warnings["straddlers"] = selection.warning
        wanted = PARTS.index(part) if part and column else 0
        return {name: parts == wanted for name, parts in selection.parts.items()}

    def _with_masks(self, batches: Iterator[Cells]) -> Iterator[tuple[Cells, np.ndarray | None]]:
        chosen, done = self._chosen, Counter[str]()
        for cells in batches:
            masks = []
            for name, size in cells.origin.sizes() if chosen is not None else ():
                masks.append(
                    (chosen or {}).get(name, np.zeros(0, bool))[done[name] : done[name] + size]
                )
                done[name] += size
                if len(masks[-1]) < size:
                    raise changed_error(name)
            if not masks or any(mask.any() for mask in masks):
                yield cells, np.concatenate(masks) if masks else None

    def _batches(self, files: list[DataFile] | None) -> Iterator[Batch]:
        plan, schema, roles = self._plan, self._draft, self._plan.roles
        special = {
            *schema.categories,
            *schema.dates,
            *(schema.durations or ()),
            *(self._survey.declared if self._survey else ()),
        }
        plain = [index for index in range(len(plan.features)) if index not in special]
        as_text = {*filter(None, map(roles.get, ("query", "doc"))), *plan.extras.columns}
        numeric = {plan.features[index] for index in plain}
        numeric |= {roles[role] for role in (*NUMBER_FACTS, "label") if role in roles}
        used = {*plan.features, *plan.margins, *as_text, *numeric}

        def encoded(batch: tuple[Cells, np.ndarray | None]) -> tuple[FeatureColumns, RowFacts]:
            cells = batch[0] if batch[1] is None else batch[0].where(batch[1])
            features = FeatureColumns(cells, plan.features, self.missing_value)
            features.fill_plain(plain)
            return features, row_facts(cells, plan, self._has_classes, self._only_scoring)

        batches = self._with_masks(self._table.batches(used, numeric - as_text, files))
        trained = TrainedColumns(schema)
        for features, facts in parallel_map(encoded, batches, self.threads):
            if self._survey is not None:
                self._survey.add(features)
            else:
                trained.fill(features)
            for subject, warning in (*self._table.notes.copy().items(), *features.warnings.items()):
                self.warnings.setdefault(subject, warning)
            is_numbered = roles.get("query") in self._table.numbered
            yield Batch(features.values.T, facts, features.cells.origin, is_numbered)
