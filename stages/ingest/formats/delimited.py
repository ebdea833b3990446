"""CSV and TSV as frames, several blocks of text at a time.

Polars parses each block. Its rows are looked at one by one only if that fails, or if it did not
give one whole row a line: Polars pads a short row without a word, and reports no line numbers.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import groupby, pairwise

import numpy as np
import polars as pl

from stages.core.errors import UserError
from stages.ingest.formats.columnar import Frames, TableFile
from stages.ingest.formats.dialect import Dialect, Sniffer, are_rows_alike
from stages.ingest.formats.text import MAX_LINE_BYTES, Block, count_byte, text_blocks
from stages.ingest.messages import Origin
from stages.ingest.parallel import parallel_map
from stages.ingest.params import DataParams
from stages.ingest.sources.files import DataFile, are_small

_DOUBLE, _TEXT = pl.Float64(), pl.String()
_NEWLINE = ord("\n")
_TOTAL = rb"""(?i)[\s"']*((grand )?totals?|sum):?[\s"']*(%b|$)"""


def open_delimited(files: list[DataFile], sniffer: Sniffer, threads: int) -> Iterator[TableFile]:
    """Several files must be small. Those of one dialect are then parsed in one call."""
    for dialect, run in groupby(files, sniffer.dialect_of):
        parser = _Parser(own := list(run), dialect, sniffer, 1 if are_small(own) else threads)
        title = f"{dialect.title_lines} line(s) above the table were skipped as a title."
        notes = tuple(f"{file}: {title}" for file in own if dialect.title_lines)
        names, has_header = dialect.names, dialect.has_header
        yield TableFile(str(own[0]), names, parser.frames, has_header, dialect.decimal, notes)


class _Parser:
    def __init__(
        self, files: list[DataFile], dialect: Dialect, sniffer: Sniffer, threads: int
    ) -> None:
        self._files, self._dialect, self._threads = files, dialect, threads
        self._params: DataParams = sniffer.params
        self._not_numbers, self._width = sniffer.not_numbers, len(dialect.names)
        self._separator = dialect.separator.encode()
        self._quote = (self._params.quote or "\0").encode()
        self._blank = b' \t"\n' + self._separator

    def frames(self, used: Collection[str], numeric: Collection[str]) -> Frames:
        blocks = [block for file in self._files[1:] for block in self._blocks(file)]
        if blocks:
            texts, lines = zip(*self._blocks(self._files[0]), *blocks, strict=True)
            return iter([self._read(b"".join(texts), Origin.joined(lines), numeric)])
        own = self._blocks(self._files[0])
        return parallel_map(lambda block: self._read(*block, numeric), own, self._threads)

    def _lines(self, file: DataFile) -> Iterator[Block]:
        """Those below the header, each with its newline."""
        # A frame has a fixed cost for each column, so wide tables take larger blocks.
        params = self._params
        rows = max(params.rows_of_batch(self._width), min(params.batch_rows, 8192))
        size = min(max(params.block_bytes, rows * self._width), 32 << 20)
        for text, lines in text_blocks(file, params.encoding, size):
            if (above := self._dialect.first_line - lines.numbers[0]) > 0:
                text, lines = b"".join(text.split(b"\n", above)[above:]), lines.take(np.s_[above:])
            if text:
                yield text if text.endswith(b"\n") else text + b"\n", lines

    def _blocks(self, file: DataFile) -> Iterator[Block]:
        """Whole rows: the lines of a quoted cell stay together."""
        rest, rest_lines = b"", Origin("", np.empty(0))
        for text, lines in self._lines(file):
            if rest:
                text, lines, rest = rest + text, Origin.joined([rest_lines, lines]), b""
            if self._quote in text and count_byte(text, self._quote.decode()) % 2:
                end = int(self._row_ends(text := self._tidy(text, lines)).max(initial=0))
                text, rest, whole = text[:end], text[end:], text.count(b"\n", 0, end)
                lines, rest_lines = lines.take(np.s_[:whole]), lines.take(np.s_[whole:])
            if text:
                self._refuse_totals(file, text)
                yield text, lines
            if len(rest) > MAX_LINE_BYTES:
                break
        if rest:
            raise UserError(
                f"{rest_lines(0)}: a quoted cell is never closed. If the file is not cut off "
                "and quote marks are plain text in it, set data.quote=null."
            )

    def _refuse_totals(self, file: DataFile, text: bytes) -> None:
        """The file is read again if this block ends in one, to see if it is the only and last."""
        total = re.compile(_TOTAL % re.escape(self._separator))
        if not total.match(text[-(1 << 18) :].rstrip(self._blank).rpartition(b"\n")[2]):
            return
        rows = (
            (row, lines(at))
            for text, lines in self._lines(file)
            for at, row in enumerate(text.split(b"\n"))
            if row.strip(self._blank)
        )
        place = next((place for row, place in rows if total.match(row)), None)
        if place and next(rows, None) is None:
            raise UserError(
                f"{place}: this looks like a row of totals. Remove it, or move it up if it is data."
            )

    def _tidy(self, text: bytes, lines: Origin) -> bytes:
        """Without the spaces that align columns or hide quotes. Refuses a quote inside a cell."""
        separator, quote = self._separator, self._quote
        if separator == b" ":
            quoted = rb"(%b[^%b]*%b)" % (quote, quote, quote)
            text = re.sub(quoted + rb"|(?m:^ +| +$|(?<= ) +)", lambda found: found[1] or b"", text)
        if quote not in text or not len(self._stray_quotes(text)):
            return text
        edge = re.escape(separator) + rb"\n"
        cell = rb"(?<![^%b]) *(%b(?:[^%b]|%b)*+%b?) *" % (edge, quote, quote, quote * 2, quote)
        text = text if separator == b" " else re.sub(cell, rb"\1", text)
        if len(strays := self._stray_quotes(text)):
            raise UserError(
                f"{lines(text.count(_NEWLINE, 0, strays[0]))}: there is a {quote.decode()} inside "
                "a cell. Quote the whole cell and double the mark, or set data.quote=null if no "
                "cell is quoted."
            )
        return text

    def _stray_quotes(self, text: bytes) -> np.ndarray:
        data = np.frombuffer(text, np.uint8)
        quotes = np.flatnonzero(data == ord(self._quote))
        # What precedes an opening quote or follows a closing one. The text ends in a newline.
        outside = data[quotes + np.where(np.arange(len(quotes)) % 2, 1, -1)]
        return quotes[~np.isin(outside, [*self._separator, _NEWLINE, *self._quote])]

    def _row_ends(self, text: bytes) -> np.ndarray:
        data = np.frombuffer(text, np.uint8)
        quotes, newlines = (np.flatnonzero(data == byte) for byte in (ord(self._quote), _NEWLINE))
        return newlines[quotes.searchsorted(newlines) % 2 == 0] + 1

    def _read(
        self, text: bytes, lines: Origin, numeric: Collection[str]
    ) -> tuple[pl.DataFrame, Origin]:
        frame, origin = self._parsed(text := self._tidy(text, lines), numeric), lines
        if frame is None or frame.height != len(lines) or self._has_short_rows(frame, text):
            rows = dict(self._whole_rows(text, lines))
            frame, origin = self._parsed(b"".join(rows.values()), numeric), lines.take([*rows])
        if frame is None or frame.height != len(origin):
            raise UserError(
                f"{lines(0)}: the rows from here are not valid CSV. Check data.separator and "
                "data.quote."
            )
        filled = _filled(frame)
        return (frame, origin) if filled.all() else (frame.filter(filled), origin.take(filled))

    def _has_short_rows(self, frame: pl.DataFrame, text: bytes) -> bool:
        """Only a row whose last cell came out null can be short."""
        if not frame.to_series(-1).has_nulls():
            return False
        separator = self._dialect.separator
        texts = [c for c in frame if c.dtype == _TEXT] if self._quote in text else []
        quoted = sum(c.alias("").str.count_matches(separator, literal=True).sum() for c in texts)
        return count_byte(text, separator) - quoted != frame.height * (frame.width - 1)

    def _whole_rows(self, text: bytes, lines: Origin) -> Iterator[tuple[int, bytes]]:
        """Each row after its place in `lines`, but for remarks and blanks. Refuses an odd width."""
        separator, width, at = self._dialect.separator, self._width, 0
        for start, end in pairwise([0, *self._row_ends(text).tolist()]):
            row = text[start:end]
            cells = b"".join(row.split(self._quote)[::2]).count(self._separator) + 1
            # Two plain quote marks, as in `"Best` and `12"`, would make one cell of all between.
            if (breaks := row.count(b"\n")) > 1:
                apart = [each.split(separator) for each in row.decode().split("\n") if each]
                if len(apart[0]) == width and are_rows_alike(apart):
                    raise UserError(
                        f"{lines(at)}: a quoted cell runs to line {lines.numbers[at + breaks - 1]},"
                        " yet each of those lines looks like a row. Set data.quote=null if quote "
                        "marks are plain text. If it is one cell, remove its line breaks."
                    )
            if cells == width:
                yield at, row
            elif row.strip(self._blank) and not row.startswith(b"# "):
                raise UserError(
                    f"{lines(at)}: there are {cells} cells, not {width}. Complete or remove the "
                    f"row, quote cells that hold {separator!r}, or set data.separator if that is "
                    "not the separator."
                )
            at += breaks

    def _parsed(self, text: bytes, numeric: Collection[str]) -> pl.DataFrame | None:
        """With numbers parsed at once if all are plain, and otherwise as text."""
        # Under a line of its own, Polars cannot take a first row for blank, packed or a BOM.
        if is_covered := not text[:1].isdigit():
            text = self._separator.join([b"0"] * self._width) + b"\n" + text
        tried = {*numeric} - self._not_numbers if self._dialect.decimal == "." else set()
        for parsed in [tried, set()] if tried else [tried]:
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_csv(
                    text,
                    has_header=False,
                    separator=self._dialect.separator,
                    quote_char=self._params.quote,
                    schema={n: _DOUBLE if n in parsed else _TEXT for n in self._dialect.names},
                )
                for name in tried - parsed:
                    if frame[name].cast(_DOUBLE, strict=False).count() < frame[name].count():
                        self._not_numbers.add(name)
                return frame[1:] if is_covered else frame
        return None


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
