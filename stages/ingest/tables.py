"""Reads tables: one pass learns the schema, and each later pass encodes the cells with it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from pipelines.errors import UserError
from stages.ingest.cells import Cells, looks_numeric
from stages.ingest.column_kinds import ColumnSurvey
from stages.ingest.delimited import DelimitedTable
from stages.ingest.files import DataFile
from stages.ingest.frames import ColumnarTable, JsonLinesTable, Table, as_polars, open_columnar
from stages.ingest.markers import encoded_features, is_marked, markers_of, meaning_of_absent
from stages.ingest.matrix import loses_information
from stages.ingest.npz import NpzTable
from stages.ingest.params import DataParams, LabelRules
from stages.ingest.reader import Batch, Reader
from stages.ingest.roles import Names, Plan, header_words, plan_features, plan_later, plan_training
from stages.ingest.side_files import with_checked_margins, with_side_files
from stages.ingest.spelling import listed, missing_words, quoted, stored_missing_words
from stages.ingest.targets import FLOAT32_MAX, TEXT, RowFacts
from stages.types import Schema


@dataclass(frozen=True)
class Part:
    """One of the tables that together make the data."""

    table: Table
    file: DataFile | None = None

    @property
    def partition(self) -> Mapping[str, str | None]:
        given = {} if self.file is None else self.file.partition
        return {name: value for name, value in given.items() if name not in self.table.layout.names}

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.table.layout.names, *self.partition)


def read_tables(
    files: list[DataFile],
    form: str,
    params: DataParams,
    schema: Schema | None,
    rules: LabelRules | None,
) -> "TableReader":
    def open_table(file: DataFile) -> Table:
        if form == "csv":
            return DelimitedTable(file, params, header_words(params, schema))
        if form == "jsonl":
            return JsonLinesTable(file, params)
        return NpzTable(file, params) if form == "npz" else open_columnar(file, form, params)

    parts = [Part(open_table(file), file) for file in files if file.path.stat().st_size]
    return TableReader(parts, params, schema, rules)


def read_frame(
    table: Any,
    source: str,
    params: DataParams,
    schema: Schema | None,
    rules: LabelRules | None,
    *,
    only_features: bool = False,
) -> "TableReader":
    part = Part(ColumnarTable(as_polars(table, source), source, params, first_row=0))
    # Polars turns pandas' categories into plain numbers if that is what they hold.
    kinds = {} if isinstance(table, pl.DataFrame | pl.LazyFrame) else table.dtypes
    categories = {str(name).strip() for name, kind in kinds.items() if kind == "category"}
    return TableReader(
        [part], params, schema, rules, only_features=only_features, categories=categories
    )


class TableReader(Reader):
    def __init__(
        self,
        parts: Sequence[Part],
        params: DataParams,
        schema: Schema | None,
        rules: LabelRules | None,
        *,
        only_features: bool = False,
        categories: Collection[str] = (),
    ) -> None:
        super().__init__(params, schema)
        self._categories = categories
        self._parts = parts
        self._missing = missing_words(params, schema)
        self._only_features = only_features
        self._only_scoring = schema is not None and rules is None
        self._has_classes = bool(schema and schema.classes) or bool(rules and rules.classifies)
        for part in parts:
            self.warnings |= {note: note for note in part.table.layout.notes}

    def scan(self) -> Iterator[Batch]:
        if self.known_schema is None:
            self.known_schema = self._learn_schema()
        parts = {str(part.table): part for part in self._parts}
        files = [part.file for part in self._parts if part.file is not None]
        if files:
            yield from with_side_files(self, files, lambda file: self._batches(parts[str(file)]))
        else:
            for part in self._parts:
                batches = self._batches(part)
                yield from batches if self._only_features else with_checked_margins(self, batches)

    def _cells(self, part: Part, names: Sequence[str]) -> Iterator[Cells]:
        added = [pl.lit(value, pl.String).alias(name) for name, value in part.partition.items()]
        for frame, origin in part.table:
            frame = frame.with_columns(added) if added else frame
            if tuple(names) != part.names:
                frame = frame.rename(dict(zip(part.names, names, strict=True)))
            yield Cells(frame, origin, self._missing, part.table.layout.decimal)

    def _learn_schema(self) -> Schema:
        first, params = self._parts[0], self.params
        names, has_header = Names(first.names, str(first.table)), first.table.layout.has_header
        if not first.names:
            raise UserError(f"{first.table} is empty: it has no rows of data.")
        if self._only_features:
            declared = {names.require(column, "categorical") for column in params.categorical}
            plan = plan_features(names, {}, set(), declared)
        else:
            plan = plan_training(names, params, has_header)
        self.warnings |= {note: note for note in plan.notes}
        surveys = {
            name: ColumnSurvey(name, name in plan.categorical or name in self._categories)
            for name in plan.features
        }
        for part in self._parts:
            for cells in self._cells(part, _named_like(part, first)):
                plain = cells.plain_numbers([n for n, s in surveys.items() if not s.declared])
                for name, survey in surveys.items():
                    if name in plain:
                        survey.add_plain(cells, plain[name])
                    else:
                        survey.add(cells)
        kinds = [survey.kind(names.source) for survey in surveys.values()]
        self.warnings |= {w: w for survey in surveys.values() if (w := survey.lookalike_warning())}
        return Schema(
            plan.features,
            {
                index: tuple(sorted(survey.values))
                for index, survey in enumerate(surveys.values())
                if kinds[index] == "text" and survey.values
            },
            dates=tuple(index for index, kind in enumerate(kinds) if kind == "date"),
            roles=plan.roles,
            headerless=() if has_header else first.names,
            absent=meaning_of_absent("zero", markers_of(self._missing, self.missing_value)),
            missing=stored_missing_words(params),
            missing_value=self.missing_value,
        )

    def _batches(self, part: Part) -> Iterator[Batch]:
        names = self._names_in_training(part)
        by_position = not part.table.layout.has_header and "label" not in self.schema.roles
        plan = plan_later(Names(names, str(part.table)), self.params, self.schema, by_position)
        if self._only_features:
            plan = Plan(plan.features, {})
        self.warnings |= {note: note for note in plan.notes}
        for role in ("weight", "query_weight"):
            if role in self.schema.roles and role not in plan.roles and not self._only_scoring:
                self.warnings[role] = f"{part.table} has no {role} column, so it is not weighted."
        is_numbered = plan.roles.get("query") in part.table.layout.numbered
        for cells in self._cells(part, names):
            features, facts = self._features(cells, plan), self._facts(cells, plan)
            yield Batch(features, facts, cells.origin, is_numbered)

    def _names_in_training(self, part: Part) -> tuple[str, ...]:
        """Without a header, columns are known only by their place in the training data."""
        trained, label = self.schema.headerless, self.schema.roles.get("label")
        if part.table.layout.has_header or label is None:
            return part.names
        if not trained:
            raise UserError(
                f"{part.table} has no header, and the training data had one. Add it, or set "
                "data.header=true if it is there."
            )
        layouts = [trained]
        if self._only_scoring:
            layouts += [tuple(name for name in trained if name != label), self.schema.names]
        for names in layouts:
            if len(names) == len(part.names):
                return names
        raise UserError(
            f"{part.table} has {len(part.names)} columns, and the training data had "
            f"{len(trained)}. Without a header they must be the same, in the same order."
        )

    def _features(self, cells: Cells, plan: Plan) -> np.ndarray:
        schema = self.schema
        special = {*schema.categories, *schema.dates}
        plain = cells.plain_numbers([n for i, n in enumerate(plan.features) if i not in special])
        is_single = sum(c.dtype == np.float32 for c in plain.values()) == len(plan.features)
        columns = np.empty((len(plan.features), cells.frame.height), "f4" if is_single else "f8")
        for index, name in enumerate(plan.features):
            if name in plain:
                columns[index] = plain[name]
            elif index in schema.categories:
                columns[index] = self._codes(cells, name, schema.categories[index])
            else:
                columns[index] = cells.required_numbers(name, dates=index in schema.dates)
        if self.missing_value is not None:
            marked = is_marked(columns, [self.missing_value])
            marked[encoded_features(schema)] = False
            columns[marked] = np.nan
        if (too_large := abs(columns) > FLOAT32_MAX).any():
            row, index = np.argwhere(too_large.T)[0].tolist()
            raise UserError(
                f"{cells.place(plan.features[index], row)}: {columns[index, row]:g} is beyond "
                "float32's 3.4e38. Write a smaller number, or leave the cell empty."
            )
        if not is_single:
            damaged = loses_information(columns)
            for index in np.flatnonzero(damaged.any(axis=1)).tolist():
                row = int(damaged[index].argmax())
                name = f"Column {quoted(plan.features[index])}"
                self.warn_of_rounding(name, float(columns[index, row]), cells.origin(row))
        return columns.T.astype(np.float32, order="C")

    def _codes(self, cells: Cells, name: str, categories: tuple[str, ...]) -> np.ndarray:
        text, known = cells.categories(name), pl.Enum(categories)
        # An imported model's categories were never tidied, and may be "NA", "1.0" or " a".
        exact = cells.column(name).cast(pl.String).cast(known, strict=False).to_physical()
        codes = exact.fill_null(text.cast(known, strict=False).to_physical())
        if (unseen := codes.is_null() & text.is_not_null()).any():
            row = unseen.arg_true()[0]
            self.warnings.setdefault(
                ("unseen", name),
                f"{cells.place(name, row)}: {quoted(text[row])} is not in the training data. "
                "New categories are scored as missing values.",
            )
        return codes.cast(pl.Float64).to_numpy()

    def _facts(self, cells: Cells, plan: Plan) -> RowFacts:
        def numbers(role: str) -> np.ndarray | None:
            wanted = role in plan.roles and not self._only_scoring
            return cells.required_numbers(plan.roles[role]) if wanted else None

        query, doc = plan.roles.get("query"), plan.roles.get("doc")
        return RowFacts(
            self._labels(cells, plan.roles["label"]) if "label" in plan.roles else None,
            None if query is None else _query_ids(cells, query),
            None if doc is None else _text(replace(cells, missing=()).text(doc)),
            numbers("weight"),
            numbers("query_weight"),
            numbers("position"),
            np.column_stack([*map(cells.required_numbers, plan.margins)]) if plan.margins else None,
        )

    def _labels(self, cells: Cells, name: str) -> np.ndarray:
        values, wrong = cells.numbers(name)
        if self._has_classes:
            return _text(cells.text(name).zip_with(wrong, values.cast(pl.String)))
        if wrong.any() and not self._only_scoring:
            row = wrong.arg_true()[0]
            cell = str(cells.frame[name][row]).strip()
            raise UserError(
                f"{cells.place(name, row)}: the label {quoted(cell)} is not a number. "
                + (
                    cells.remedy(cell)
                    if looks_numeric(pl.Series([cell]))[0]
                    else "Correct or remove the row, or set data.label. Text labels need a "
                    "binary: or multi: objective."
                )
            )
        return values.to_numpy(writable=True)


def _named_like(part: Part, first: Part) -> list[str]:
    """The part's columns under the first part's spelling."""
    known = Names(first.names, "")
    names = [known.find(name) or name for name in part.names]
    if sorted(names) != sorted(first.names):
        different = sorted(set(names) ^ set(first.names)) or names
        raise UserError(
            f"{part.table} and {first.table} do not have the same columns: "
            f"{listed(different)}. Give them the same, or use a glob that picks files which do."
        )
    return names


def _query_ids(cells: Cells, name: str) -> np.ndarray:
    column = cells.column(name)
    if column.dtype.is_signed_integer() and column.dtype != pl.Int128 and not column.has_nulls():
        return column.cast(pl.Int64).to_numpy(writable=True)
    ids = cells.keys(name)
    if (shortened := ids.str.contains(r"^\d[.,]\d+E\+\d\d$")).any():
        row = shortened.arg_true()[0]
        raise UserError(
            f"{cells.place(name, row)}: the query id {quoted(ids[row])} has lost digits, so "
            "queries may have merged. Save the column from the spreadsheet as text."
        )
    return _text(ids)


def _text(column: pl.Series) -> np.ndarray:
    return np.array(column.fill_null("").to_list(), TEXT)
