"""CSV and TSV as frames, several blocks of text at a time.

Polars reads the cells. It pads a short row without a word and reports no line numbers, so the rows
are first counted here.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from stages.core.errors import UserError
from stages.ingest.dialect import Dialect, are_rows_alike, check_distinct, sniff
from stages.ingest.files import MAX_LINE_BYTES, DataFile, count_byte, text_blocks, text_head
from stages.ingest.frames import SMALL_FILE_BYTES, Layout, batch_rows
from stages.ingest.parallel import parallel_map
from stages.ingest.params import DataParams
from stages.ingest.reader import Origin

UNNAMED = "Unnamed: "
_DOUBLE, _TEXT = pl.Float64(), pl.String()
_NEWLINE = ord("\n")
_TOTAL = r"(?i)^\s*((grand )?totals?|sum):?\s*$"


@dataclass(frozen=True)
class _Rows:
    """A block's complete rows, which quoted line breaks may spread over several lines."""

    ends: np.ndarray  # each row's final newline
    cells: np.ndarray  # how many each has
    lines: np.ndarray  # where each starts, from 0


class DelimitedFiles:
    """Opens the files of one data set, which mostly share a dialect and kinds of column."""

    def __init__(self, params: DataParams, known_names: Collection[str], threads: int) -> None:
        self.params, self.threads, self._known_names = params, threads, known_names
        self.not_numbers: set[str] = set()
        """Columns that have failed to parse as numbers. This changes only the speed."""
        self._dialects: dict[bytes, Dialect] = {}

    def open(self, file: DataFile) -> "DelimitedTable":
        head = text_head(file, self.params.encoding)
        header, _, rows = head.partition(b"\n")
        dialect = self._dialects.get(header)
        if dialect is None or not self._is_plain(rows, dialect):
            dialect = sniff(head.decode(), str(file), self.params, self._known_names)
            if dialect.first_line == 2 and dialect.header and self._is_plain(rows, dialect):
                self._dialects[header] = dialect
        return DelimitedTable(file, dialect, self)

    def join(self, files: list[DataFile]) -> "_JoinedText | None":
        """None unless they are plain rows under one header."""
        first, bodies = self.open(files[0]), []
        for file in files:
            blocks = [text for text, _ in text_blocks(file, self.params.encoding, file.size, 1)]
            dialect = self._dialects.get(blocks[0].removesuffix(b"\n")) if blocks else None
            bodies.append(body := b"".join(blocks[1:]))
            if dialect is None or dialect != first.dialect or not self._is_plain(body, dialect):
                return None
            if not body.endswith(b"\n") or (self.params.quote or "\0").encode() in body:
                return None
        return _JoinedText(
            first, dict(zip(map(str, files), bodies, strict=True)), map(self.open, files)
        )

    def _is_plain(self, rows: bytes, dialect: Dialect) -> bool:
        """Whether the rows are as wide as the header, and can hold no decimal comma."""
        separator = dialect.separator.encode()
        hides_commas = (self.params.quote or "\0").encode() if separator == b"," else b","
        is_wide = rows.count(separator, 0, rows.find(b"\n") % (len(rows) + 1)) == dialect.width - 1
        return is_wide and hides_commas not in rows


class DelimitedTable:
    def __init__(self, file: DataFile, dialect: Dialect, files: DelimitedFiles) -> None:
        self._file, self.dialect, self._params = file, dialect, files.params
        self._not_numbers = files.not_numbers
        self._threads = files.threads if file.compressed or file.size > SMALL_FILE_BYTES else 1
        if dialect.header is None:
            names = tuple(f"column_{index}" for index in range(dialect.width))
        else:
            check_distinct(dialect.header, str(file))
            names = tuple(name or f"{UNNAMED}{i}" for i, name in enumerate(dialect.header))
        title = f"{file}: {dialect.title_lines} line(s) above the table were skipped as a title."
        notes = (title,) if dialect.title_lines else ()
        self.layout = Layout(names, dialect.header is not None, dialect.decimal, notes)

    def __str__(self) -> str:
        return str(self._file)

    def frames(
        self, used: Collection[str], numeric: Collection[str]
    ) -> Iterator[tuple[pl.DataFrame, Origin]]:
        # Each frame waits for the next, so that totals are refused before their cells are.
        totals, ends_in_total, last = 0, False, None
        for frame, origin in parallel_map(
            lambda block: self.parse(*block, numeric), self._blocks(), self._threads
        ):
            if not frame.height:
                continue
            if last is not None:
                yield last
            last, is_total = (frame, origin), _are_totals(frame)
            totals, ends_in_total = totals + int(is_total.sum()), bool(is_total[-1])
        if last is not None and totals == 1 and ends_in_total:
            raise UserError(
                f"{last[1](-1)}: this looks like a row of totals. Remove it, or move it up if it "
                "is data."
            )
        if last is not None:
            yield last

    def parse(
        self, text: bytes, line: int, has_quotes: bool, numeric: Collection[str]
    ) -> tuple[pl.DataFrame, Origin]:
        text = self._tidy(text, has_quotes)
        return self._read(text, self._find_rows(text, line, has_quotes), line, numeric)

    def _blocks(self) -> Iterator[tuple[bytes, int, bool]]:
        """Whole rows, the line of the first, and whether any has a quote mark."""
        params, line, rest = self._params, 0, b""
        quote = params.quote or ""
        # A frame has a fixed cost for each column, so wide tables take larger blocks.
        width = self.dialect.width
        size = max(
            params.block_bytes, max(batch_rows(params, width), min(params.batch_rows, 8192)) * width
        )
        for text, first_line in text_blocks(
            self._file, params.encoding, min(size, 32 << 20), self.dialect.first_line - 1
        ):
            if (above := self.dialect.first_line - first_line) > 0:
                text = b"".join(text.split(b"\n", above)[above:])
            if not text:
                continue
            line = line if rest else max(first_line, self.dialect.first_line)
            text, rest = rest + (text if text.endswith(b"\n") else text + b"\n"), b""
            has_quotes = bool(quote) and quote.encode() in text
            if has_quotes and count_byte(text, quote) % 2:
                text = self._tidy(text, True)
                end = int(self._find_rows(text, line, True).ends.max(initial=-1)) + 1
                text, rest = text[:end], text[end:]
            if text:
                yield text, line, has_quotes
            if rest:
                line += count_byte(text, "\n")
            if len(rest) > MAX_LINE_BYTES:
                break
        if rest:
            raise UserError(
                f"{self}, line {line}: a quoted cell is never closed. If the file is not cut off "
                "and quote marks are plain text in it, set data.quote=null."
            )

    def _tidy(self, text: bytes, has_quotes: bool) -> bytes:
        """Drops the spaces that would hide a cell's quotes, or that align columns."""
        separator, quote = self.dialect.separator.encode(), (self._params.quote or "").encode()
        if separator == b" ":
            quoted = rb"(%b[^%b]*%b)" % (quote, quote, quote) if quote else rb"(?!)()"
            return re.sub(quoted + rb"|(?m:^ +| +$|(?<= ) +)", lambda m: m[1] or b"", text)
        if has_quotes and _has_space_beside(text, quote):
            edge = re.escape(separator) + rb"\n"
            cell = rb"(?<![^%b]) *(%b(?:[^%b]|%b)*+%b) *" % (edge, quote, quote, quote * 2, quote)
            return re.sub(cell, rb"\1", text)
        return text

    def _find_rows(self, text: bytes, line: int, has_quotes: bool) -> _Rows:
        data = np.frombuffer(text, np.uint8)
        separator = ord(self.dialect.separator)
        ends = newlines = np.flatnonzero(data == _NEWLINE)
        separators = np.flatnonzero(data == separator)
        if has_quotes and (quote := self._params.quote):
            quotes = np.flatnonzero(data == ord(quote))
            # What precedes an opening quote or follows a closing one. The text ends in a newline.
            outside = data[quotes + np.where(np.arange(len(quotes)) % 2, 1, -1)]
            if (stray := ~np.isin(outside, (separator, _NEWLINE, ord(quote)))).any():
                line += int(np.searchsorted(newlines, quotes[stray.argmax()]))
                raise UserError(
                    f"{self}, line {line}: there is a {quote} inside a cell. Quote the whole cell "
                    "and double the mark, or set data.quote=null if no cell is quoted."
                )
            is_end = np.searchsorted(quotes, newlines) % 2 == 0
            if not is_end.all():
                self._check_not_swallowed(text, newlines, is_end, separators, line)
            ends = newlines[is_end]
            separators = separators[np.searchsorted(quotes, separators) % 2 == 0]
        cells = np.diff(np.searchsorted(separators, ends), prepend=0) + 1
        lines = np.concatenate([[0], np.searchsorted(newlines, ends) + 1])[:-1]
        return _Rows(ends, cells, lines)

    def _check_not_swallowed(
        self,
        text: bytes,
        newlines: np.ndarray,
        is_end: np.ndarray,
        separators: np.ndarray,
        line: int,
    ) -> None:
        """Two plain quote marks, as in `"Best` and `12"`, would make one cell of all between."""
        is_whole = (
            np.diff(np.searchsorted(separators, newlines), prepend=0) + 1 == self.dialect.width
        )
        lasts = np.flatnonzero(is_end)
        firsts = np.concatenate([[0], lasts + 1])[:-1]
        starts = np.concatenate([[0], newlines + 1])
        suspect = (lasts > firsts) & is_whole[firsts] & is_whole[lasts]
        for first, last in zip(firsts[suspect], lasts[suspect], strict=True):
            lines = text[starts[first] : newlines[last]].decode().split("\n")
            if are_rows_alike([each.split(self.dialect.separator) for each in lines if each]):
                raise UserError(
                    f"{self}, line {line + first}: a quoted cell runs to line {line + last}, yet "
                    "each of those lines looks like a row. Set data.quote=null if quote marks are "
                    "plain text. If it is one cell, remove its line breaks."
                )

    def _read(
        self, text: bytes, rows: _Rows, line: int, numeric: Collection[str]
    ) -> tuple[pl.DataFrame, Origin]:
        separator, width = self.dialect.separator, self.dialect.width
        lengths, whole = np.diff(rows.ends, prepend=-1), rows.cells == width
        for row in np.flatnonzero(~whole):
            content = text[rows.ends[row] + 1 - lengths[row] : rows.ends[row]]
            if content.strip(b' \t"' + separator.encode()) and not content.startswith(b"# "):
                raise UserError(
                    f"{self}, line {line + rows.lines[row]}: there are {rows.cells[row]} cells, "
                    f"not {width}. Complete or remove the row, quote cells that hold "
                    f"{separator!r}, or set data.separator if that is not the separator."
                )
        if not whole.all():
            text = np.frombuffer(text, np.uint8)[np.repeat(whole, lengths)].tobytes()
        numbers = rows.lines[whole] + line
        if not text[:1].isdigit():
            # Under a line of its own, Polars cannot take a first row for blank, packed or a BOM.
            text = separator.join(["0"] * width).encode() + b"\n" + text
        frame = self._parsed(text, numeric if self.dialect.decimal == "." else ())
        if frame is not None and len(text) > lengths[whole].sum():
            frame = frame[1:]
        if frame is None or frame.height != len(numbers):
            raise UserError(
                f"{self}: the rows from line {line} are not valid CSV. "
                "Check data.separator and data.quote."
            )
        filled = _filled(frame)
        return frame if filled.all() else frame.filter(filled), Origin(str(self), numbers[filled])

    def _parsed(self, text: bytes, numeric: Collection[str]) -> pl.DataFrame | None:
        """With numbers parsed at once if all are plain, and otherwise as text."""
        names, frame = self.layout.names, None
        tried = {name for name in names if name in numeric and name not in self._not_numbers}
        for parsed in [tried, set()] if tried else [tried]:
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_csv(
                    text,
                    has_header=False,
                    separator=self.dialect.separator,
                    quote_char=self._params.quote,
                    schema={name: _DOUBLE if name in parsed else _TEXT for name in names},
                )
                break
        if frame is not None and parsed != tried:
            before = frame[list(tried)]
            pairs = zip(before.cast(pl.Float64, strict=False), before, strict=True)
            self._not_numbers.update([a.name for a, b in pairs if a.null_count() > b.null_count()])
        return frame


class _JoinedText:
    """The rows of small files, parsed as one block. A fault has them read one by one."""

    def __init__(
        self, first: DelimitedTable, bodies: dict[str, bytes], tables: Iterator[DelimitedTable]
    ) -> None:
        self._first, self._bodies, self._tables, self.layout = first, bodies, tables, first.layout

    def __str__(self) -> str:
        return str(self._first)

    def frames(
        self, used: Collection[str], numeric: Collection[str]
    ) -> Iterator[tuple[pl.DataFrame, Origin]]:
        frame = None
        with suppress(UserError):
            frame, origin = self._first.parse(b"".join(self._bodies.values()), 0, False, numeric)
        if frame is None or _are_totals(frame).any():
            for table in self._tables:
                yield from table.frames(used, numeric)
            return
        starts = np.cumsum([0, *(count_byte(body, "\n") for body in self._bodies.values())])
        numbers = np.split(origin.numbers, origin.numbers.searchsorted(starts[1:-1]))
        parts = zip(self._bodies, numbers, starts, strict=False)
        yield frame, Origin.joined([Origin(name, own - start + 2) for name, own, start in parts])


def _are_totals(frame: pl.DataFrame) -> np.ndarray:
    if (first := frame.to_series()).dtype != pl.String:
        return np.zeros(frame.height, bool)
    return first.alias("").str.contains(_TOTAL).fill_null(False).to_numpy()


def _has_space_beside(text: bytes, quote: bytes) -> bool:
    """The text ends in a newline."""
    data = np.frombuffer(text, np.uint8)
    quotes = np.flatnonzero(data == ord(quote))
    return bool((data[quotes - 1] == ord(" ")).any() or (data[quotes + 1] == ord(" ")).any())


def _filled(frame: pl.DataFrame) -> np.ndarray:
    """Marks the rows that hold more than spaces."""
    filled = np.zeros(frame.height, bool)
    for column in map(frame.to_series, range(frame.width)):
        if column.dtype == pl.String:
            filled |= (column.alias("").str.strip_chars() != "").fill_null(False).to_numpy()
        else:
            filled |= column.is_not_null().to_numpy()
        if filled.all():
            break
    return filled
