"""Learns from all of a column's cells whether it holds numbers, dates or categories."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from stages.core.errors import UserError
from stages.core.types import Schema
from stages.ingest.cells import Cells, looks_numeric
from stages.ingest.encoding import FeatureColumns
from stages.ingest.lookalikes import lookalikes
from stages.ingest.markers import is_encoded, is_marked
from stages.ingest.params import MAX_IDS
from stages.ingest.spelling import listed, quoted

_FEWEST_IDS = 20


class TableSurvey:
    """Follows the first pass, and fills in the features that are not plain numbers."""

    def __init__(
        self, draft: Schema, declared: Collection[str], holds_text: Callable[[str], bool]
    ) -> None:
        self._draft = draft
        self._columns = [ColumnSurvey(name, name in declared, holds_text) for name in draft.names]
        self._numbers = np.zeros(len(draft.names), np.int64)
        self.declared = [index for index, column in enumerate(self._columns) if column.declared]

    def add(self, features: FeatureColumns) -> None:
        for index in np.flatnonzero((features.numbers > 0) & (self._numbers == 0)).tolist():
            row = int(np.isnan(features.values[index]).argmin())
            self._columns[index].note("number", features.cells, features.names[index], row)
        self._numbers += features.numbers
        for index, (cells, rows) in features.others.items():
            column = self._columns[index]
            values = column.add(cells, features.names[index], np.bincount(rows))
            features.fill(index, values, not (column.codes or column.counts["date"]))

    def finish(
        self, source: str, warnings: dict[object, str]
    ) -> tuple[Schema, dict[int, np.ndarray]]:
        """The schema, and by categorical feature its code for each that the pass gave."""
        categories, dates, recoding = {}, [], {}
        for index, column in enumerate(self._columns):
            column.counts += Counter(number=int(self._numbers[index]))
            kind = column.kind(source)
            if kind == "text" and column.codes:
                categories[index] = tuple(sorted(column.codes))
            elif kind == "date":
                dates.append(index)
            if warning := column.lookalike_warning():
                warnings[warning] = warning
        schema = replace(self._draft, categories=categories, dates=tuple(dates))
        for index, texts in categories.items():
            codes = recoding[index] = np.empty(len(texts), np.float32)
            codes[[self._columns[index].codes[text] for text in texts]] = np.arange(len(texts))
            if schema.missing_value is not None and not is_encoded(schema, index):
                codes[is_marked(codes, [schema.missing_value])] = np.nan
        return schema, recoding


@dataclass
class ColumnSurvey:
    name: str
    declared: bool
    """Whether `data.categorical` lists it."""
    holds_text: Callable[[str], bool]
    """Looks ahead in a column that has begun with nothing but words such as NA."""
    counts: Counter[str] = field(default_factory=Counter)
    """Cells by kind: number, date or text."""
    examples: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The first cell of each kind, and its place."""
    remedy: str = "Write the column one way."
    codes: dict[str, int] = field(default_factory=dict)
    """The categories, in order of first appearance."""
    is_numeric: bool = False
    """Whether looking ahead has found a number or a date."""

    def add(self, cells: Cells, name: str, repeats: np.ndarray) -> np.ndarray:
        """Each cell as a number, days or a code. It stands for `repeats` rows."""

        def count(kind: str, mask: np.ndarray) -> None:
            if mask.any():
                self.counts[kind] += int(repeats[mask].sum())
                self.note(kind, cells, name, int(mask.argmax()))

        is_typed = cells.frame[name].dtype in (pl.Categorical, pl.Enum)
        self.declared |= is_typed and self.examples.keys() <= {"text"}
        if self.declared:
            values, text = np.full(len(cells), np.nan), cells.literal.categories(name)
        else:
            numbers, not_numbers = cells.numbers(name)
            values = numbers.to_numpy()
            count("number", ~np.isnan(values))
            if (is_text := not_numbers).any():
                days, not_dates = cells.days(name)
                count("date", days.is_not_null().to_numpy())
                numbers, is_text = numbers.fill_null(days), not_numbers & not_dates
            if cells.has_nulls and cells.frame[name].dtype == pl.String:
                is_text |= self._words_that_are_text(cells, name, is_text.any())
            values = numbers.to_numpy(writable=True)
            if not is_text.any():
                return values
            text = cells.literal.categories(name).set(~is_text, None)
        count("text", given := text.is_not_null().to_numpy())
        codes = self.codes
        values[given] = [codes.setdefault(word, len(codes)) for word in text.drop_nulls().to_list()]
        if len(codes) > MAX_IDS:
            self._check_spelling()
            raise UserError(
                f"{cells.origin.source}: column {quoted(self.name)} has more distinct values than "
                f"the limit of {MAX_IDS:,} categories. Add it to data.ignore, or name it "
                "in data.doc if it is the document id."
            )
        return values

    def _words_that_are_text(self, cells: Cells, name: str, has_text: bool) -> pl.Series | bool:
        """A word such as NA is a category among text, and missing among numbers or dates."""
        words = cells.literal.text(name).is_in(cells.missing).fill_null(False)
        if not words.any() or self.is_numeric or self.examples.keys() - {"text"}:
            return False
        self.is_numeric = not (has_text or self.codes or self.holds_text(name))
        return False if self.is_numeric else words

    def note(self, kind: str, cells: Cells, name: str, row: int) -> None:
        """Keeps the first cell of each kind, for messages."""
        if kind not in self.examples:
            written = cells.frame[name][row]
            cell = str(written).strip().removesuffix(".0" if isinstance(written, float) else "")
            self.examples[kind] = cell, cells.place(name, row)
            if kind == "text":
                self.remedy = cells.remedy(cell)

    def kind(self, source: str) -> str:
        """Refuses a column that could be read in more than one way."""
        if self.declared and "number" not in self.counts:
            return "text"
        self.declared = False
        self._check_spelling()
        if len(self.codes) >= _FEWEST_IDS and 2 * len(self.codes) > self.counts["text"]:
            raise UserError(
                f"{source}: column {quoted(self.name)} looks like an id or free text, with "
                f"{len(self.codes):,} distinct values in {self.counts['text']:,} cells. Add it to "
                "data.ignore, or name it in data.doc, or in data.categorical to keep it."
            )
        return next(iter(self.counts), "number")

    def lookalike_warning(self) -> str | None:
        if not (alike := max(lookalikes(sorted(self.codes)), key=len, default=[])):
            return None
        return (
            f"Column {quoted(self.name)} has categories that look alike and are kept apart: "
            f"{listed(alike)}. If they mean the same, spell them the same."
        )

    def _check_spelling(self) -> None:
        if self.declared:
            return
        otherwise = "If the column holds categories, add it to data.categorical."
        if len(self.counts) > 1:
            (usual, _), *_, (odd, _) = self.counts.most_common()
            if "text" in self.counts and looks_numeric(pl.Series([self.examples["text"][0]]))[0]:
                usual, odd = next(kind for kind in self.counts if kind != "text"), "text"
            cell, place = self.examples[odd]
            raise UserError(
                f"{place}: {quoted(cell)} is not like the column's other cells, such as "
                f"{quoted(self.examples[usual][0])}. {self.remedy} {otherwise}"
            )
        if self.codes and 2 * looks_numeric(pl.Series(list(self.codes))).sum() > len(self.codes):
            cell, place = self.examples["text"]
            raise UserError(
                f"{place}: {quoted(cell)} is not a plain number or date. {self.remedy} {otherwise}"
            )
