"""The reader of every table. It takes one pass, which also learns the schema if there is none yet.

Several batches are encoded at once. Only what depends on order happens in the caller's thread: the
survey of columns that are not plain numbers.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from stages.core.types import Schema
from stages.ingest.columns import roles
from stages.ingest.columns.categories import Categories
from stages.ingest.columns.cells import Cells
from stages.ingest.columns.features import NUMBER_FACTS, FeatureColumns, row_facts
from stages.ingest.columns.kinds import TableSurvey
from stages.ingest.columns.missing import draft_schema
from stages.ingest.columns.names import Names, is_id_name
from stages.ingest.columns.targets import RowFacts
from stages.ingest.formats.columnar import pandas_index, reading
from stages.ingest.formats.frames import as_frame, as_polars
from stages.ingest.formats.side_files import with_side_files
from stages.ingest.matrix.reader import Batch, Reader, ReadOptions
from stages.ingest.messages import empty_error, quoted
from stages.ingest.parallel import parallel_map
from stages.ingest.params import PARTS
from stages.ingest.sources.files import DataFile
from stages.ingest.sources.scratch import once_a_run
from stages.ingest.table.selection import filter_columns, select_rows, with_masks
from stages.ingest.table.table import Table

_ID_ROWS = 1000
_SMALL_ROWS = 1 << 16


def read_frame(
    table: Any, source: str, options: ReadOptions, *, only_features: bool = False
) -> "TableReader":
    frame: Any = as_polars(table := as_frame(table, source), source)
    with reading(source):
        if (head := frame.head(_SMALL_ROWS).collect()).height < _SMALL_ROWS:
            frame, options = head, replace(options, threads=1)
    # Polars turns pandas' categories into plain numbers if that is what they hold.
    kinds = {} if isinstance(table, pl.DataFrame | pl.LazyFrame) else table.dtypes
    categories = {str(name) for name, kind in kinds.items() if kind == "category"}
    file = DataFile(Path(), url=source, frame=frame)
    return TableReader([file], options, only_features, categories)


class TableReader(Reader):
    def __init__(
        self,
        files: list[DataFile],
        options: ReadOptions,
        only_features: bool = False,
        categories: Collection[str] = (),
    ) -> None:
        super().__init__(files, options)
        schema, rules = options.schema, options.rules
        asked = (*filter_columns(self.params), *self.extras.columns)
        self._table = table = Table(files, options, asked, has_searches=not only_features)
        self._only_features, self._declared = only_features, set(categories)
        self._only_scoring = schema is not None and rules is None
        self._has_classes = bool(schema and schema.classes) or bool(rules and rules.classifies)
        names = Names(table.names, str(table))
        if rules is not None:
            self.extras = roles.found_extras(self.extras, names)
        self._draft = schema or self._draft_schema(names)
        """The schema, less the columns' kinds while those are being learned."""
        if not table.first.has_header:
            table.rename(roles.names_in_training(names, self._draft, self._only_scoring))
            names = Names(table.names, str(table))
        self._plan = self._planned(names)
        table.optional = self._plan.extras.likely_units

    @property
    def rereading(self) -> ReadOptions:
        table = self._table
        own = tuple(n for n in table.names if table.first.has_header and n not in table.partitions)
        return replace(
            self.options, chosen=self._chosen, columns=own, date_orders=table.date_orders
        )

    def scan(self) -> Iterator[Batch]:
        table, survey = self._table, None
        if self.known_schema is None:
            survey = TableSurvey(self._draft, self._declared, table.holds_text, self.params)
        batches_of = partial(self._batches, survey)
        if self._only_features:
            yield from batches_of(table.files)
        else:
            yield from with_side_files(self, table.files, batches_of)
        if survey is not None:
            schema, self.recoding = survey.finish(str(table), self.warnings)
            self.known_schema = self._draft = replace(schema, date_orders=table.date_orders or None)

    def _draft_schema(self, names: Names) -> Schema:
        table, params, has_header = self._table, self.params, self._table.first.has_header
        if not table.names:
            raise empty_error(str(table))
        if self._only_features:
            declared = {names.require(column, "categorical") for column in params.categorical}
            plan = roles.plan_features(names, {}, set(), declared, self._declared)
        else:
            plan = roles.plan_training(names, params, has_header, self.extras.outcomes)
            if params.categorical_ids and table.form != "npz" and (ids := self._ids(plan.features)):
                params = replace(params, categorical=(*params.categorical, *ids))
                plan = roles.plan_training(names, params, has_header, self.extras.outcomes)
        if table.form == "parquet" and params.features is None and table.files[0].frame is None:
            plan.notes.extend(
                f"Column {quoted(name)} was a pandas index, and is used as a feature. If it is not "
                "one, add it to data.ignore."
                for name in pandas_index(table.files[0])
                if name in plan.features and not any(quoted(name) in note for note in plan.notes)
            )
        self._declared |= plan.categorical
        self.warn(plan.notes)
        schema, headerless = draft_schema(params, "zero"), () if has_header else table.names
        return replace(schema, names=plan.features, roles=plan.roles, headerless=headerless)

    def _ids(self, features: Sequence[str]) -> list[str]:
        """The features that are named as ids, and begin with nothing but whole numbers."""
        ids, rows = list(filter(is_id_name, features)), _ID_ROWS
        for cells in self._table.batches(ids) if ids else ():
            head = cells.where(np.arange(len(cells)) < rows)
            ids = [name for name in ids if head.keys(name).str.contains(r"^-?\d+$").all()]
            if (rows := rows - len(cells)) <= 0:
                break
        return ids

    def _planned(self, names: Names) -> roles.Plan:
        schema, params, table = self._draft, self.params, self._table
        is_bare = not table.first.has_header and "label" not in schema.roles
        plan = roles.plan_later(names, params, schema, is_bare and bool(schema.names))
        if self._only_features:
            plan = roles.Plan(plan.features, {})
        for role in ("weight", "query_weight", "propensity", "baseline"):
            wanted = role in schema.roles and (role != "baseline" or params.baseline is not None)
            if wanted and role not in plan.roles and not self._only_scoring:
                lack = "has no baseline" if role == "baseline" else "is not weighted"
                plan.notes.append(f"{table} has no {role} column, so it {lack}.")
        if self.options.shares_file and params.splitter and params.splitter not in plan.roles:
            names.require(getattr(params, params.splitter), f"data.{params.splitter}")
        self.warn(plan.notes)
        return replace(plan, extras=roles.spelt_extras(self.extras, names))

    @cached_property
    def _chosen(self) -> Mapping[str, np.ndarray] | None:
        """The three splits of a log share one selection."""
        table, params, part = self._table, self.params, self.options.part
        column = self._plan.roles.get(params.splitter or "") if part else None
        if self.options.chosen is not None or not (column or params.filter is not None):
            return self.options.chosen
        select = partial(select_rows, table, params, column, self._plan.roles.get("query"))
        stamps = [(str(f), f.stamp() if f.frame is None else object()) for f in table.files]
        inputs = repr(params), stamps, table.names, table.missing, select.args[2:]
        places, warning = once_a_run("selection", params.made_at, select, inputs)
        if warning and part == "train":
            self.warn([warning])
        wanted = PARTS.index(part) if part and column else 0
        return {name: own == wanted for name, own in places.items()}

    def _batches(self, survey: TableSurvey | None, files: list[DataFile]) -> Iterator[Batch]:
        plan, schema, columns = self._plan, self._draft, self._plan.roles
        categories = {index: Categories.of(names) for index, names in schema.categories.items()}
        special = {*categories, *schema.dates, *(schema.durations or ())}
        special.update(survey.declared if survey else ())
        plain = [index for index in range(len(plan.features)) if index not in special]
        as_text = {*filter(None, map(columns.get, ("query", "doc"))), *plan.extras.columns}
        numeric = {plan.features[index] for index in plain}
        numeric |= {columns[role] for role in (*NUMBER_FACTS, "label") if role in columns}
        used = {*plan.features, *plan.margins, *as_text, *numeric}

        def encoded(batch: tuple[Cells, np.ndarray | None]) -> tuple[FeatureColumns, RowFacts]:
            cells = batch[0] if batch[1] is None else batch[0].where(batch[1])
            features = FeatureColumns(cells, plan.features, schema, plain)
            if survey is None:
                features.fill_as_trained(categories)
            return features, row_facts(cells, plan, self._has_classes, self._only_scoring)

        chosen, batches = self._chosen, self._table.batches(used, numeric - as_text, files)
        masked = (
            ((cells, None) for cells in batches) if chosen is None else with_masks(batches, chosen)
        )
        for features, facts in parallel_map(encoded, masked, self.threads):
            if survey is not None:
                survey.add(features)
            self.warn(self._table.notes.copy())
            self.warn(features.warnings)
            is_numbered = columns.get("query") in self._table.numbered
            yield Batch(features.values.T, facts, features.cells.origin, is_numbered)
