"""Works out a delimited file's separator, header and decimal mark from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import dropwhile, islice
from operator import not_
from typing import Literal

from stages.core.errors import UserError
from stages.ingest.columns.missing import MISSING_WORDS, NUMBER
from stages.ingest.columns.names import UNNAMED, USUAL_NAMES, name_key, repeated
from stages.ingest.formats.text import text_head
from stages.ingest.messages import empty_error, listed, quoted
from stages.ingest.params import DataParams
from stages.ingest.sources.files import DataFile

_SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 200
_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Dialect:
    separator: str
    names: tuple[str, ...]
    has_header: bool
    first_line: int
    """Where the rows start."""
    decimal: str
    title_lines: int


class Sniffer:
    """For the files of one data set, which mostly share a dialect and kinds of column."""

    def __init__(self, params: DataParams, header_words: Collection[str]) -> None:
        """`header_words` are the keys of names that only a header would hold, as "label" is."""
        words = (*header_words, *USUAL_NAMES["label"], *USUAL_NAMES["query"])
        self.params, self._words = params, {word for word in words if not word.isdigit()}
        self.not_numbers: set[str] = set()
        """Columns that have failed to parse as numbers. This changes only the speed."""
        self._by_header: dict[bytes, Dialect] = {}

    def dialect_of(self, file: DataFile) -> Dialect:
        header, _, rows = (head := text_head(file, self.params.encoding)).partition(b"\n")
        dialect = self._by_header.get(header)
        if dialect is None or not self._is_plain(rows, dialect):
            dialect = _sniff(head.decode(), str(file), self.params, self._words)
            if dialect.first_line == 2 and dialect.has_header and self._is_plain(rows, dialect):
                self._by_header[header] = dialect
        return dialect

    def _is_plain(self, rows: bytes, dialect: Dialect) -> bool:
        """Whether the rows are as wide as the header, and can hold no decimal comma."""
        separator = dialect.separator.encode()
        hides_commas = (self.params.quote or "\0").encode() if separator == b"," else b","
        width = rows.count(separator, 0, rows.find(b"\n") % (len(rows) + 1)) + 1
        return width == len(dialect.names) and hides_commas not in rows


@dataclass(frozen=True)
class _Record:
    first_line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def _sniff(head: str, source: str, params: DataParams, known: Collection[str]) -> Dialect:
    separator = params.delimiter or _separator(head, params)
    records = _records(head, separator, params)
    if not records:
        raise empty_error(source)
    width = _usual_width(records)
    header = None if params.header is False else _header(records, width, known, params, source)
    first = header or next((each for each in records if not _is_title(each, width)), records[0])
    first_line = header.last_line + 1 if header else first.first_line
    rows = [record for record in records if record.first_line >= first_line]
    names = _names(header, rows) if header else tuple(f"column_{at}" for at in range(width))
    if twice := repeated(names):
        raise UserError(
            f"{source}: the header has {quoted(twice)} more than once. Rename one, or "
            "set data.header=false if that line is a row."
        )
    decimal = params.decimal_mark or _decimal(rows)
    return Dialect(separator, names, bool(header), first_line, decimal, records.index(first))


def _records(head: str, separator: str, params: DataParams) -> list[_Record]:
    if separator == " ":
        head = re.sub(r"(?m) +$", "", head)
    reader = csv.reader(
        io.StringIO(head),
        delimiter=separator,
        quotechar=params.quote,
        quoting=csv.QUOTE_MINIMAL if params.quote else csv.QUOTE_NONE,
        skipinitialspace=True,
    )
    records, line = [], 1
    try:
        for cells in islice(reader, 10 * _SAMPLE_ROWS):
            if any(cells := list(map(str.strip, cells))):
                records.append(_Record(line, reader.line_num, cells))
            line = reader.line_num + 1
    except csv.Error:  # A cell too long for this module: the rows before it are sample enough.
        pass
    return records[:_SAMPLE_ROWS]


def _usual_width(records: list[_Record]) -> int:
    counts = Counter(len(record.cells) for record in records)
    return max(counts, key=lambda width: (width > 1, counts[width], width), default=1)


def _separator(head: str, params: DataParams) -> str:
    """The one that cuts most rows alike and leaves the most numbers. Spaces are the last resort."""

    def merit(separator: str) -> tuple[bool, int, int]:
        records = _records(head, separator, params) if separator in head else []
        if not records:
            return False, 0, 0
        width = _usual_width(records)
        alike = [record for record in records if len(record.cells) == width > 1]
        numbers = sum(_is_number(cell) for record in alike[:20] for cell in record.cells)
        return 3 * len(alike) >= len(records) and separator != " ", numbers, len(alike)

    return max(_SEPARATORS + " ", key=merit)


def _is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or _COMMA_NUMBER.fullmatch(cell))


def _is_word(cell: str) -> bool:
    return bool(cell) and cell not in MISSING_WORDS and not _is_number(cell)


def _is_title(record: _Record, width: int) -> bool:
    is_short = 2 * len(record.cells) <= width or (width > 2 and record.filled == 1)
    return is_short and _is_word(record.cells[0])


def _header(
    records: list[_Record], width: int, known: Collection[str], params: DataParams, source: str
) -> _Record | None:
    def is_full(record: _Record) -> bool:
        return len(record.cells) >= width - 1 and 2 * record.filled > min(width, 6)

    for index, record in enumerate(records):
        named = [cell for cell in record.cells if name_key(cell.lstrip("# ")) in known]
        recurs = any(
            set(named) & set(row.cells) for row in records[index + 1 :] if row.cells != record.cells
        )
        if named and is_full(record) and not recurs:
            return record
        if is_full(record) and any(map(_is_number, record.cells)) and index > 10:
            break
    index = next((i for i, r in enumerate(records) if is_full(r) or _is_number(r.cells[0])), 0)
    first, below = records[index], records[index + 1 :]
    numbering = _numbering(first, below)
    if params.header or numbering == "certain":
        return first
    columns = [
        (cell, [row.cells[i] for row in below if i < len(row.cells)])
        for i, cell in enumerate(first.cells)
    ]
    over_numbers = [c for c, rest in columns if _is_word(c) and any(map(_is_number, rest))]
    if not any(map(_is_number, first.cells)):
        recurring = sum(cell in rest for cell, rest in columns if cell)
        return first if over_numbers or 2 * recurring < first.filled else None
    if over_numbers or numbering:
        raise UserError(
            f"{source}, line {first.first_line}: this could be a header or a row "
            f"({listed(first.cells, 6)}). Set data.header to true or false."
        )
    return None


def _numbering(first: _Record, below: list[_Record]) -> Literal["certain", "likely", ""]:
    """Whether the line numbers the columns, as pandas does after blanks for the index."""
    cells = list(dropwhile(not_, first.cells))
    if len(cells) < 2 or not all(cell.isascii() and cell.isdigit() for cell in cells):
        return ""
    numbers = list(map(int, cells))
    has_index = len(cells) < len(first.cells) and all(row.cells[0] for row in below)
    if numbers == list(range(len(numbers))):
        return "certain" if has_index else "likely" if len(first.cells) > 2 else ""
    is_from_one = len(numbers) > 4 and numbers == list(range(1, len(numbers) + 1))
    return "likely" if is_from_one or (has_index and numbers == sorted(set(numbers))) else ""


def _names(header: _Record, rows: list[_Record]) -> tuple[str, ...]:
    """As many as the rows have cells, where only a trailing separator makes the difference."""
    names = [re.sub(r"^#\s+", "", header.cells[0]), *header.cells[1:]]
    width = _usual_width(rows) if rows else len(names)
    if names[0] == "#" and len(names) == width + 1:
        names = names[1:]
    if not any(names[width:]) and not any(any(row.cells[len(names) :]) for row in rows):
        names = [*names, *[""] * width][:width]
    return tuple(name or f"{UNNAMED}{at}" for at, name in enumerate(names))


def _decimal(rows: list[_Record]) -> str:
    """A comma only where it cannot mark thousands; otherwise such a cell is refused later."""
    cells = [cell for row in rows for cell in row.cells]
    commas = [cell for cell in cells if "," in cell and _COMMA_NUMBER.fullmatch(cell)]
    if not commas:
        return "."
    points = sum("." in cell and NUMBER.fullmatch(cell) is not None for cell in cells)
    certain = any(not _THOUSANDS.fullmatch(cell) for cell in commas)
    return "," if certain and len(commas) > points else "."


def are_rows_alike(rows: list[list[str]]) -> bool:
    """Whether they are equally long, share a column of numbers, and mix none with words."""
    if len(set(map(len, rows))) != 1:
        return False
    columns = [[cell.strip() for cell in column] for column in zip(*rows, strict=True)]
    return any(all(map(_is_number, column)) for column in columns) and not any(
        any(map(_is_number, column)) and any(map(_is_word, column)) for column in columns
    )
