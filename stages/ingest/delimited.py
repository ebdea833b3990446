"""CSV and TSV as frames of text cells.

Polars reads the cells. It pads a short row without a word and reports no line numbers, so the rows
are first counted here.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from pipelines.errors import UserError
from stages.ingest.dialect import are_rows_alike, check_distinct, sniff
from stages.ingest.files import DataFile, count_byte, text_blocks, text_head
from stages.ingest.frames import Layout
from stages.ingest.params import MAX_LINE_BYTES, DataParams
from stages.ingest.reader import Origin

UNNAMED = "Unnamed: "
_NEWLINE = ord("\n")
_TOTAL = r"(?i)^\s*((grand )?totals?|sum):?\s*$"
_BYTES_PER_COLUMN = 8192


@dataclass(frozen=True)
class _Rows:
    """A block's complete rows, which quoted line breaks may spread over several lines."""

    ends: np.ndarray  # each row's final newline
    cells: np.ndarray  # how many each has
    lines: np.ndarray  # where each starts, from 0


class DelimitedTable:
    def __init__(self, file: DataFile, params: DataParams, known_names: Collection[str]) -> None:
        self._file, self._params = file, params
        head = text_head(file, params.encoding).decode()
        self._dialect = dialect = sniff(head, str(file), params, known_names)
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

    def __iter__(self) -> Iterator[tuple[pl.DataFrame, Origin]]:
        totals, last_total = 0, None
        for frame, origin in self._frames():
            is_total = frame.to_series().alias("").str.contains(_TOTAL).fill_null(False)
            totals += int(is_total.sum())
            last_total = origin(-1) if is_total[-1] else None
            yield frame, origin
        if totals == 1 and last_total is not None:
            raise UserError(
                f"{last_total}: this looks like a row of totals. Remove it, or move it up if it "
                "is data."
            )

    def _frames(self) -> Iterator[tuple[pl.DataFrame, Origin]]:
        params, line, rest = self._params, self._dialect.first_line, b""
        # A frame has a fixed cost for each column, so wide tables take larger blocks.
        size = max(
            params.block_bytes, min(_BYTES_PER_COLUMN, params.batch_rows) * self._dialect.width
        )
        for text, first_line in text_blocks(self._file, params.encoding, min(size, 32 << 20)):
            if (above := self._dialect.first_line - first_line) > 0:
                text = b"".join(text.split(b"\n", above)[above:])
            if not text:
                continue
            text = self._tidy(rest + text.removesuffix(b"\n") + b"\n")
            rows = self._find_rows(text, line)
            end = int(rows.ends.max(initial=-1)) + 1
            text, rest = text[:end], text[end:]
            if len(rest) > MAX_LINE_BYTES:
                line += count_byte(text, "\n")
                break
            if text:
                frame, origin = self._read(text, rows, line)
                line += count_byte(text, "\n")
                if frame.height:
                    yield frame, origin
        if rest:
            raise UserError(
                f"{self}, line {line}: a quoted cell is never closed. If the file is not cut off "
                "and quote marks are plain text in it, set data.quote=null."
            )

    def _tidy(self, text: bytes) -> bytes:
        """Drops the spaces that would hide a cell's quotes, or that align columns."""
        separator, quote = self._dialect.separator.encode(), (self._params.quote or "").encode()
        if separator == b" ":
            quoted = rb"(%b[^%b]*%b)" % (quote, quote, quote) if quote else rb"(?!)()"
            return re.sub(quoted + rb"|(?m:^ +| +$|(?<= ) +)", lambda m: m[1] or b"", text)
        if quote and quote in text and (b" " + quote in text or quote + b" " in text):
            edge = re.escape(separator) + rb"\n"
            cell = rb"(?<![^%b]) *(%b(?:[^%b]|%b)*+%b) *" % (edge, quote, quote, quote * 2, quote)
            return re.sub(cell, rb"\1", text)
        return text

    def _find_rows(self, text: bytes, line: int) -> _Rows:
        data = np.frombuffer(text, np.uint8)
        separator = ord(self._dialect.separator)
        ends = newlines = np.flatnonzero(data == _NEWLINE)
        separators = np.flatnonzero(data == separator)
        if (quote := self._params.quote) and quote.encode() in text:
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
            np.diff(np.searchsorted(separators, newlines), prepend=0) + 1 == self._dialect.width
        )
        lasts = np.flatnonzero(is_end)
        firsts = np.concatenate([[0], lasts + 1])[:-1]
        starts = np.concatenate([[0], newlines + 1])
        suspect = (lasts > firsts) & is_whole[firsts] & is_whole[lasts]
        for first, last in zip(firsts[suspect], lasts[suspect], strict=True):
            lines = text[starts[first] : newlines[last]].decode().split("\n")
            if are_rows_alike([each.split(self._dialect.separator) for each in lines if each]):
                raise UserError(
                    f"{self}, line {line + first}: a quoted cell runs to line {line + last}, yet "
                    "each of those lines looks like a row. Set data.quote=null if quote marks are "
                    "plain text. If it is one cell, remove its line breaks."
                )

    def _read(self, text: bytes, rows: _Rows, line: int) -> tuple[pl.DataFrame, Origin]:
        separator, width = self._dialect.separator, self._dialect.width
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
        try:
            # Under a line of its own, Polars cannot take a first row for blank, packed or a BOM.
            frame = pl.read_csv(
                separator.join(["c"] * width).encode() + b"\n" + text,
                has_header=False,
                separator=separator,
                quote_char=self._params.quote,
                schema=dict.fromkeys(self.layout.names, pl.String),
            )[1:]
        except pl.exceptions.PolarsError:
            frame = None
        if frame is None or frame.height != len(numbers):
            raise UserError(
                f"{self}: the rows from line {line} are not valid CSV. "
                "Check data.separator and data.quote."
            )
        filled = _filled(frame)
        return frame.filter(filled), Origin(str(self), numbers[filled])


def _filled(frame: pl.DataFrame) -> np.ndarray:
    """Marks the rows that hold more than spaces."""
    filled = np.zeros(frame.height, bool)
    for column in frame:
        filled |= (column.alias("").str.strip_chars() != "").fill_null(False).to_numpy()
        if filled.all():
            break
    return filled
