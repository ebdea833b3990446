"""Learns from all of a column's cells whether it holds numbers, dates or categories."""

import unicodedata
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from pipelines.errors import UserError
from stages.ingest.cells import Cells, looks_numeric
from stages.ingest.params import MAX_CATEGORIES
from stages.ingest.spelling import listed, quoted

_FEWEST_IDS = 20


@dataclass
class ColumnSurvey:
    name: str
    declared: bool
    """Whether `data.categorical` lists it."""
    counts: Counter[str] = field(default_factory=Counter)
    """Cells by kind: number, date or text."""
    examples: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The first cell of each kind, and its place."""
    remedy: str = "Write the column one way."
    values: set[str] = field(default_factory=set)

    def add_plain(self, cells: Cells, numbers: np.ndarray) -> None:
        self._count("number", cells, ~np.isnan(numbers))

    def add(self, cells: Cells) -> None:
        dtype = cells.frame[self.name].dtype
        self.declared |= dtype in (pl.Categorical, pl.Enum)
        if self.declared:
            text = cells.categories(self.name)
        else:
            numbers, not_numbers = cells.numbers(self.name)
            self.add_plain(cells, numbers.to_numpy())
            if not not_numbers.any():
                return
            days, not_dates = cells.days(self.name)
            self._count("date", cells, days.is_not_null().to_numpy())
            text = cells.categories(self.name).set(~(not_numbers & not_dates), None)
        self._count("text", cells, text.is_not_null().to_numpy())
        self.values.update(text.drop_nulls().unique())
        if len(self.values) > MAX_CATEGORIES:
            self._check_spelling()
            raise UserError(
                f"{cells.origin.source}: column {quoted(self.name)} has more distinct values than "
                f"the limit of {MAX_CATEGORIES:,} categories. Add it to data.ignore, or name it "
                "in data.doc if it is the document id."
            )

    def kind(self, source: str) -> str:
        """Refuses a column that could be read in more than one way."""
        if self.declared:
            return "text"
        self._check_spelling()
        if len(self.values) >= _FEWEST_IDS and 2 * len(self.values) > self.counts["text"]:
            raise UserError(
                f"{source}: column {quoted(self.name)} looks like an id or free text, with "
                f"{len(self.values):,} distinct values in {self.counts['text']:,} cells. Add it to "
                "data.ignore, or name it in data.doc, or in data.categorical to keep it."
            )
        return next(iter(self.counts), "number")

    def lookalike_warning(self) -> str | None:
        spellings: dict[str, list[str]] = {}
        for value in sorted(self.values):
            plain = unicodedata.normalize("NFKC", value).casefold().removesuffix(".")
            spellings.setdefault(plain, []).append(value)
        alike = max(spellings.values(), key=len, default=[])
        if len(alike) < 2:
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
            cell, place = self.examples[odd]
            raise UserError(
                f"{place}: {quoted(cell)} is not like the column's other cells, such as "
                f"{quoted(self.examples[usual][0])}. {self.remedy} {otherwise}"
            )
        if self.values and 2 * looks_numeric(pl.Series(list(self.values))).sum() > len(self.values):
            cell, place = self.examples["text"]
            raise UserError(
                f"{place}: {quoted(cell)} is not a plain number or date. {self.remedy} {otherwise}"
            )

    def _count(self, kind: str, cells: Cells, mask: np.ndarray) -> None:
        if count := int(np.count_nonzero(mask)):
            self.counts[kind] += count
            if kind not in self.examples:
                row = int(mask.argmax())
                cell = str(cells.frame[self.name][row]).strip()
                self.examples[kind] = cell, cells.place(self.name, row)
                if kind == "text":
                    self.remedy = cells.remedy(cell)
