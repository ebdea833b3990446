"""CSV and TSV as frames, several blocks of text at a time.

Polars parses each block. Its rows are looked at one by one only if that fails, or if it did not
give one whole row a line: Polars pads a short row without a word, and reports no line numbers.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np
import polars as pl

from stages.core.errors import UserError
from stages.ingest.columns.names import UNNAMED
from stages.ingest.formats.columnar import SMALL_FILE_BYTES, Frames, Layout, batch_rows
from stages.ingest.formats.dialect import Dialect, are_rows_alike, sniff
from stages.ingest.formats.text import MAX_LINE_BYTES, count_byte, text_blocks, text_head
from stages.ingest.messages import Origin
from stages.ingest.parallel import parallel_map
from stages.ingest.params import DataParams
from stages.ingest.sources.files import DataFile

_DOUBLE, _TEXT = pl.Float64(), pl.String()
_NEWLINE = ord("\n")
_TOTAL = r"(?i)^\s*((grand )?totals?|sum):?\s*$"


class DelimitedFiles:
    """Opens the files of one data set, which mostly share a dialect and kinds of column."""

    def __init__(self, params: DataParams, known_names: Collection[str], threads: int) -> None:
        self.params, self.threads, self._known_names = params, threads, known_names
        self.not_numbers: set[str] = set()
        """Columns that have failed to parse as numbers. This changes only the speed."""
        self._dialects: dict[bytes, Dialect] = {}

    def open(self, file: DataFile) -> "DelimitedFile":
        head = text_head(file, self.params.encoding)
        header, _, rows = head.partition(b"\n")
        dialect = self._dialects.get(header)
        if dialect is None or not self._is_plain(rows, dialect):
            dialect = sniff(head.decode(), str(file), self.params, self._known_names)
            if dialect.first_line == 2 and dialect.header and self._is_plain(rows, dialect):
                self._dialects[header] = dialect
        return DelimitedFile(file, dialect, self)

    def _is_plain(self, rows: bytes, dialect: Dialect) -> bool:
        """Whether the rows are as wide as the header, and can hold no decimal comma."""
        separator = dialect.separator.encode()
        hides_commas = (self.params.quote or "\0").encode() if separator == b"," else b","
        is_wide = rows.count(separator, 0, rows.find(b"\n") % (len(rows) + 1)) == dialect.width - 1
        return is_wide and hides_commas not in rows


class DelimitedFile:
    def __init__(self, file: DataFile, dialect: Dialect, files: DelimitedFiles) -> None:
        self._file, self._dialect, self._params = file, dialect, files.params
        self._not_numbers, self._quote = files.not_numbers, (files.params.quote or "\0").encode()
        self._threads = files.threads if file.compressed or file.size > SMALL_FILE_BYTES else 1
        header = dialect.header or [f"column_{index}" for index in range(dialect.width)]
        names = tuple(name or f"{UNNAMED}{index}" for index, name in enumerate(header))
        title = f"{file}: {dialect.title_lines} line(s) above the table were skipped as a title."
        notes = (title,) if dialect.title_lines else ()
        self.layout = Layout(names, dialect.header is not None, dialect.decimal, notes)

    def __str__(self) -> str:
        return str(self._file)

    def frames(self, used: Collection[str], numeric: Collection[str]) -> Frames:
        # Each frame waits for the next, so that totals are refused before their cells are.
        totals, ends_in_total, last = 0, False, None
        blocks = parallel_map(
            lambda each: self._read(*each, numeric), self._blocks(), self._threads
        )
        for frame, origin in (block for block in blocks if block[0].height):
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

    def read_with(self, others: list["DelimitedFile"], numeric: Collection[str]) -> Frames:
        """Small files of one layout are parsed in one call, unless anything in them is odd."""
        files, frame = [self, *others], None
        with suppress(UserError):
            blocks = [(str(file), *block) for file in files for block in file._blocks()]
            text = b"".join(text for _, text, _ in blocks)
            if self._quote not in text and all(file._dialect == self._dialect for file in others):
                frame, _ = self._read(text, 0, numeric)
        if (
            frame is None
            or not 0 < frame.height == count_byte(text, "\n")
            or _are_totals(frame).any()
        ):
            yield from (each for file in files for each in file.frames((), numeric))
        else:
            lines = ((name, np.arange(count_byte(own, "\n")) + line) for name, own, line in blocks)
            yield frame, Origin.joined([Origin(*each) for each in lines])

    def _blocks(self) -> Iterator[tuple[bytes, int]]:
        """Whole rows, and the line of the first."""
        params, width, start = self._params, self._dialect.width, self._dialect.first_line
        # A frame has a fixed cost for each column, so wide tables take larger blocks.
        rows = max(batch_rows(params, width), min(params.batch_rows, 8192))
        size, line, rest = min(max(params.block_bytes, rows * width), 32 << 20), 0, b""
        for text, first in text_blocks(self._file, params.encoding, size):
            if (above := start - first) > 0 and not (
                text := b"".join(text.split(b"\n", above)[above:])
            ):
                continue
            line = line if rest else max(first, start)
            text, rest = rest + (text if text.endswith(b"\n") else text + b"\n"), b""
            if self._quote in text and count_byte(text, self._quote.decode()) % 2:
                text = self._tidy(text, line)
                end = int(self._row_ends(text).max(initial=0))
                text, rest = text[:end], text[end:]
            if text:
                yield text, line
            line += count_byte(text, "\n") if rest else 0
            if len(rest) > MAX_LINE_BYTES:
                break
        if rest:
            raise UserError(
                f"{self}, line {line}: a quoted cell is never closed. If the file is not cut off "
                "and quote marks are plain text in it, set data.quote=null."
            )

    def _tidy(self, text: bytes, line: int) -> bytes:
        """Without the spaces that align columns or hide quotes. Refuses a quote inside a cell."""
        separator, quote = self._dialect.separator.encode(), self._quote
        if separator == b" ":
            quoted = rb"(%b[^%b]*%b)" % (quote, quote, quote)
            text = re.sub(quoted + rb"|(?m:^ +| +$|(?<= ) +)", lambda found: found[1] or b"", text)
        if quote not in text or not len(self._stray_quotes(text)):
            return text
        edge = re.escape(separator) + rb"\n"
        cell = rb"(?<![^%b]) *(%b(?:[^%b]|%b)*+%b?) *" % (edge, quote, quote, quote * 2, quote)
        text = text if separator == b" " else re.sub(cell, rb"\1", text)
        if len(strays := self._stray_quotes(text)):
            line += text.count(b"\n", 0, strays[0])
            raise UserError(
                f"{self}, line {line}: there is a {quote.decode()} inside a cell. Quote the whole "
                "cell and double the mark, or set data.quote=null if no cell is quoted."
            )
        return text

    def _stray_quotes(self, text: bytes) -> np.ndarray:
        data = np.frombuffer(text, np.uint8)
        quotes = np.flatnonzero(data == ord(self._quote))
        # What precedes an opening quote or follows a closing one. The text ends in a newline.
        outside = data[quotes + np.where(np.arange(len(quotes)) % 2, 1, -1)]
        return quotes[~np.isin(outside, (ord(self._dialect.separator), _NEWLINE, ord(self._quote)))]

    def _row_ends(self, text: bytes) -> np.ndarray:
        data = np.frombuffer(text, np.uint8)
        quotes, newlines = (np.flatnonzero(data == byte) for byte in (ord(self._quote), _NEWLINE))
        return newlines[quotes.searchsorted(newlines) % 2 == 0] + 1

    def _read(
        self, text: bytes, line: int, numeric: Collection[str]
    ) -> tuple[pl.DataFrame, Origin]:
        text = self._tidy(text, line)
        frame, lines = self._parsed(text, numeric), np.arange(count_byte(text, "\n")) + line
        if frame is None or frame.height != len(lines) or self._has_short_rows(frame, text):
            rows = dict(self._whole_rows(text, line))
            frame, lines = self._parsed(b"".join(rows.values()), numeric), np.fromiter(rows, int)
        if frame is None or frame.height != len(lines):
            raise UserError(
                f"{self}: the rows from line {line} are not valid CSV. "
                "Check data.separator and data.quote."
            )
        filled = _filled(frame)
        return frame if filled.all() else frame.filter(filled), Origin(str(self), lines[filled])

    def _has_short_rows(self, frame: pl.DataFrame, text: bytes) -> bool:
        """Only a row whose last cell came out null can be short."""
        if not frame.to_series(-1).has_nulls():
            return False
        separator = self._dialect.separator
        texts = [c for c in frame if c.dtype == _TEXT] if self._quote in text else []
        quoted = sum(c.alias("").str.count_matches(separator, literal=True).sum() for c in texts)
        return count_byte(text, separator) - quoted != frame.height * (frame.width - 1)

    def _whole_rows(self, text: bytes, line: int) -> Iterator[tuple[int, bytes]]:
        """Each row with its line, but for remarks and blanks. Refuses one of another width."""
        separator, width, ends = self._dialect.separator, self._dialect.width, self._row_ends(text)
        for start, end in zip([0, *ends.tolist()], ends.tolist(), strict=False):
            row = text[start:end]
            cells = b"".join(row.split(self._quote)[::2]).count(separator.encode()) + 1
            # Two plain quote marks, as in `"Best` and `12"`, would make one cell of all between.
            if (breaks := row.count(b"\n")) > 1:
                apart = [each.split(separator) for each in row.decode().split("\n") if each]
                if len(apart[0]) == width and are_rows_alike(apart):
                    raise UserError(
                        f"{self}, line {line}: a quoted cell runs to line {line + breaks - 1}, yet "
                        "each of those lines looks like a row. Set data.quote=null if quote marks "
                        "are plain text. If it is one cell, remove its line breaks."
                    )
            if cells == width:
                yield line, row
            elif row.strip(b' \t"\n' + separator.encode()) and not row.startswith(b"# "):
                raise UserError(
                    f"{self}, line {line}: there are {cells} cells, not {width}. Complete or "
                    f"remove the row, quote cells that hold {separator!r}, or set data.separator "
                    "if that is not the separator."
                )
            line += breaks

    def _parsed(self, text: bytes, numeric: Collection[str]) -> pl.DataFrame | None:
        """With numbers parsed at once if all are plain, and otherwise as text."""
        names, frame = self.layout.names, None
        # Under a line of its own, Polars cannot take a first row for blank, packed or a BOM.
        is_safe = text[:1].isdigit()
        text = (
            text
            if is_safe
            else self._dialect.separator.join("0" * len(names)).encode() + b"\n" + text
        )
        tried = {*numeric} - self._not_numbers if self._dialect.decimal == "." else set()
        for parsed in [tried, set()] if tried else [tried]:
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_csv(
                    text,
                    has_header=False,
                    separator=self._dialect.separator,
                    quote_char=self._params.quote,
                    schema={name: _DOUBLE if name in parsed else _TEXT for name in names},
                )
                break
        if frame is not None and parsed != tried:
            before = frame[list(tried)]
            pairs = zip(before.cast(pl.Float64, strict=False), before, strict=True)
            self._not_numbers.update([a.name for a, b in pairs if a.null_count() > b.null_count()])
        return frame if frame is None or is_safe else frame[1:]


class JoinedText:
    def __init__(self, files: list[DelimitedFile]) -> None:
        self._files, self.layout = files, files[0].layout

    def __str__(self) -> str:
        return str(self._files[0])

    def frames(self, used: Collection[str], numeric: Collection[str]) -> Frames:
        return self._files[0].read_with(self._files[1:], numeric)


def _are_totals(frame: pl.DataFrame) -> np.ndarray:
    if (first := frame.to_series()).dtype != pl.String:
        return np.zeros(frame.height, bool)
    return first.alias("").str.contains(_TOTAL).fill_null(False).to_numpy()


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
