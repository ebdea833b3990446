"""Learns from all of a column's cells whether it holds numbers, times or categories."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from stages.core.errors import UserError
from stages.core.types import Schema
from stages.ingest.columns.categories import MAY_BE_TIME, lookalike_warnings, meaning
from stages.ingest.columns.cells import Cells, column_of, is_duration, looks_numeric
from stages.ingest.columns.features import FeatureColumns
from stages.ingest.columns.float32 import CloseValues
from stages.ingest.columns.missing import encoded_features, is_marked
from stages.ingest.messages import quoted
from stages.ingest.params import MAX_IDS, DataParams

_FEWEST_IDS = 20


class TableSurvey:
    """Follows the first pass, and fills in the features that are not plain numbers."""

    def __init__(
        self,
        draft: Schema,
        declared: Collection[str],
        holds_text: Callable[[str], bool],
        params: DataParams,
    ) -> None:
        self._draft, self._params = draft, params
        self._columns = [
            ColumnSurvey(name, name in declared, holds_text, self._params.literal_text)
            for name in draft.names
        ]
        self._numbers = np.zeros(len(draft.names), np.int64)
        self._ranges = np.full((2, len(draft.names)), np.nan)
        """Of the batches in which a column had no large number."""
        self._close: dict[int, CloseValues] = {}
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
            if column.counts["date"]:
                features.large[index] = values
        for index, values in features.large.items():
            column, features.ranges[:, index] = self._columns[index], np.nan
            fresh = CloseValues(column.name, is_time="date" in column.counts)
            self._close.setdefault(index, fresh).add(values)
        lows, highs = zip(self._ranges, features.ranges, strict=True)
        self._ranges = np.stack([np.fmin(*lows), np.fmax(*highs)])

    def finish(
        self, source: str, warnings: dict[object, str]
    ) -> tuple[Schema, dict[int, np.ndarray]]:
        """The schema, and for features that the pass gave as codes, the value of each code.

        If the schema has offsets, the pass did not subtract them, and must be made again.
        """
        categories, recoding, kinds = {}, {}, []
        for index, column in enumerate(self._columns):
            column.counts += Counter(number=int(self._numbers[index]))
            if (days := column.written_durations()) is not None:
                kinds.append("duration")
                recoding[index] = days
                continue
            kinds.append(column.kind(source))
            if kinds[-1] == "text" and column.codes:
                categories[index], recoding[index] = column.categories()
                subject = f"Column {quoted(column.name)} has categories"
                warnings |= {note: note for note in lookalike_warnings(categories[index], subject)}
        offsets = {}
        for index, close in sorted(self._close.items()) if self._params.offsets else ():
            close.add(self._ranges[:, index])
            if offset := close.offset(source):
                offsets[index] = offset
        schema = replace(
            self._draft,
            categories=categories,
            dates=tuple(index for index, kind in enumerate(kinds) if kind == "date"),
            durations=tuple(index for index, kind in enumerate(kinds) if kind == "duration"),
            offsets=offsets or None,
        )
        for index in offsets:
            warnings.pop(("rounding", schema.names[index]), None)
        if schema.missing_value is not None:
            for index in recoding.keys() - encoded_features(schema):
                recoding[index][is_marked(recoding[index], [schema.missing_value])] = np.nan
        return schema, recoding


@dataclass
class ColumnSurvey:
    name: str
    declared: bool
    """Whether `data.categorical` lists it."""
    holds_text: Callable[[str], bool]
    """Looks ahead in a column that has begun with nothing but words such as NA."""
    literal_text: bool
    counts: Counter[str] = field(default_factory=Counter)
    """Cells by kind: number, date, duration or text."""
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
            if cells.column(name).dtype.is_float() and not self.literal_text:
                text = text.set(cells.column(name).is_nan().fill_null(False), None)
        else:
            numbers, not_numbers = cells.numbers(name)
            values = numbers.to_numpy()
            count("duration" if is_duration(cells.column(name)) else "number", ~np.isnan(values))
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
                f"the limit of {MAX_IDS:,} categories. Leave it out (add it to data.ignore, "
                "or name it in data.doc if it is the document id)."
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
                f"{len(self.codes):,} distinct values in {self.counts['text']:,} cells. Leave it "
                "out (add it to data.ignore, or name it in data.doc), or declare it categorical "
                "(in data.categorical) to keep it."
            )
        return next(iter(self.counts), "number")

    def written_durations(self) -> np.ndarray | None:
        """The days that each code stands for, if every cell is a duration written as text."""
        if self.declared or self.literal_text or self.counts.keys() != {"text"}:
            return None
        if not all(map(MAY_BE_TIME.match, self.codes)):
            return None
        days, wrong = column_of(list(self.codes)).durations("")
        return None if wrong.any() else days.to_numpy().astype(np.float32)

    def categories(self) -> tuple[tuple[str, ...], np.ndarray]:
        """Their names in order, and the place among those of each code that the pass gave.

        Spellings with one meaning are one category, named by the first in order.
        """
        texts, first = sorted(self.codes), dict[str, str]()
        named = texts if self.literal_text else [first.setdefault(meaning(t), t) for t in texts]
        places = {name: place for place, name in enumerate(dict.fromkeys(named))}
        recoding = np.empty(len(texts), np.float32)
        recoding[[self.codes[text] for text in texts]] = [places[name] for name in named]
        return tuple(places), recoding

    def _check_spelling(self) -> None:
        if self.declared:
            return
        otherwise = "If the column holds categories, declare it so (add it to data.categorical)."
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
