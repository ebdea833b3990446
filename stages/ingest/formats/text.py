"""A file's bytes, unpacked; its text, in blocks of whole lines; and which format it has."""

import codecs
import io
import re
import tempfile
from collections.abc import Iterator
from itertools import islice
from typing import IO, TypeAlias

import numpy as np

from stages.core.errors import UserError
from stages.ingest.memory import MemoryParams, size_text
from stages.ingest.messages import Origin, empty_error
from stages.ingest.params import FORMATS, DataParams
from stages.ingest.sources.files import DataFile, opened
from stages.ingest.sources.scratch import writing_in

MAX_LINE_BYTES = 64 << 20
_FORMAT_OF_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".svm", ".libsvm", ".svmlight", ".letor"), "libsvm"),
    ".npz": "npz",
}
_UNREAD_SUFFIXES = (".xls", ".xlsx", ".ods", ".zip", ".rar", ".7z", ".tar", ".npy", ".pkl")
_PAIR = rb"(?:\d+|qid|sid|cost):"
_LIBSVM_START = re.compile(rb"(?i)([^\s,;]+\s+|[\d,]+\s+)?%b[^\s,;:]+(\s|$)|(\S+\s+)?qid:" % _PAIR)
_LIBSVM_LINE = re.compile(rb"(?i)([-+.\de]+|%b[^\s,;]+)(\s+%b\S+)*" % (_PAIR, _PAIR))
_LINES_TO_JUDGE = 20
_ALWAYS_UNPACKED_BYTES = 64 << 20

Block: TypeAlias = tuple[bytes, Origin]
"""Whole lines of text, and the place of each."""


def shared_format(files: list[DataFile], key: str, source: str, params: DataParams) -> str:
    # The first and last with each suffix stand for the rest, whose reader would refuse a stranger.
    filled = [file for file in files if file.size]
    ends = ({f.uncompressed_name.suffix: f for f in order} for order in (filled, filled[::-1]))
    formats = {format_of(file, params): file for end in ends for file in end.values()}
    if not formats:
        raise empty_error(source)
    if len(formats) > 1:
        found = " and ".join(f"{file} is {name}" for name, file in formats.items())
        raise UserError(f"{key} covers several formats: {found}. Use a glob that picks one.")
    return next(iter(formats))


def format_of(file: DataFile, params: DataParams) -> str:
    if file.lake or file.scratch or file.frame is not None:
        return "parquet"
    if params.format != "auto":
        return params.format
    suffix = file.uncompressed_name.suffix.lower()
    if suffix in _UNREAD_SUFFIXES:
        raise UserError(
            f"{file}: {suffix} files are not read. Unpack it, or save it as one of "
            f"{', '.join(FORMATS[1:])}."
        )
    named = _FORMAT_OF_SUFFIX.get(suffix)
    if named not in (None, "csv", "jsonl"):
        return named
    if named is None:
        with opened(file) as stream:
            if stream.read(4) == b"PAR1":
                return "parquet"
    telling = islice(_telling_lines(file, params.encoding), _LINES_TO_JUDGE)
    if named is not None:
        fits = (_LIBSVM_LINE.fullmatch(line) for line in telling)
        return "libsvm" if next(fits, None) and all(fits) else named
    lines = list(telling)
    if lines and lines[0].startswith(b"{"):
        return "jsonl"
    return (
        "libsvm" if 2 * sum(map(bool, map(_LIBSVM_START.match, lines))) >= len(lines) > 0 else "csv"
    )


def _telling_lines(file: DataFile, encoding: str) -> Iterator[bytes]:
    """Without comments, and without lines that are blank or a bare label, as any format has."""
    for block, _ in text_blocks(file, encoding, 1 << 16):
        for line in block.split(b"\n"):
            if (content := line.partition(b"#")[0].strip()).strip(b"+-.0123456789eE"):
                yield content


def check_unpacked(file: DataFile, size: int, limits: MemoryParams) -> None:
    """Refuses a packed file that must be unpacked whole, and that would not fit."""
    if size > (most := max(limits.host_bytes(), _ALWAYS_UNPACKED_BYTES)):
        raise UserError(
            f"{file} unpacks to more than the {size_text(most)} that memory.host_limit allows. "
            "Raise that, or save the data as plain Parquet, which is read in parts."
        )


def unpacked(file: DataFile, limits: MemoryParams) -> IO[bytes]:
    """A temporary copy without a name, which goes when the result does."""
    with opened(file) as stream, writing_in(limits.folder):
        copy = tempfile.TemporaryFile(dir=limits.folder)  # noqa: SIM115
        while chunk := stream.read(1 << 22):
            check_unpacked(file, copy.tell() + len(chunk), limits)
            copy.write(chunk)
    copy.seek(0)
    return copy


def text_blocks(file: DataFile, encoding: str, size: int) -> Iterator[Block]:
    """Lines as UTF-8 that end in LF. A last one that lacks it comes in a block of its own."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
    line, rest, is_utf8 = 1, b"", codecs.lookup(encoding).name == "utf-8"
    with opened(file) as stream:
        while True:
            chunk = stream.read(_to_line_end(stream, max(size, len(rest))))
            is_ready = is_utf8 and decoder.getstate() == (b"", 0) and _is_plain(chunk)
            try:
                text = chunk if is_ready else decoder.decode(chunk, final=not chunk).encode()
                text = rest + text.replace(b"\r", b"")
            except UnicodeError as error:
                line += getattr(error, "object", b"")[: getattr(error, "start", 0)].count(b"\n")
                raise UserError(
                    f"{file}, line {line}: this is not {encoding} text. Set data.encoding, for "
                    "example to cp1252 or utf-16, or data.format if the file is not text."
                ) from None
            if line == 1:
                text = text.removeprefix(codecs.BOM_UTF8)
            if not is_ready and (nul := text.find(b"\0")) >= 0:
                line += text.count(b"\n", 0, nul)
                raise UserError(
                    f"{file}, line {line}: there is a zero byte. If the file is not damaged, set "
                    "data.encoding, for example to utf-16-le, or data.format."
                )
            if len(text) > MAX_LINE_BYTES and text.find(b"\n", 0, MAX_LINE_BYTES + 1) < 0:
                raise UserError(
                    f"{file}, line {line}: the line is longer than the limit of "
                    f"{MAX_LINE_BYTES >> 20} MiB. Write one row a line."
                )
            end = text.rfind(b"\n") + 1 if chunk else len(text)
            block, rest = text[:end], text[end:]
            if block:
                count = count_byte(block, "\n") or 1
                yield block, Origin(str(file), np.arange(line, line := line + count))
            if not chunk:
                return


def _is_plain(chunk: bytes) -> bool:
    """Whether it is ASCII with LF or CRLF. NumPy tells this while other threads parse."""
    data = np.frombuffer(chunk, np.int8)
    returns = np.flatnonzero(data == ord("\r")) if b"\r" in chunk else np.zeros(0, int)
    after = data.take(returns + 1, mode="clip")
    return bool(data.min(initial=1) > 0 and (after == ord("\n")).all())


def _to_line_end(stream: IO[bytes], size: int) -> int:
    """`size`, or a little more if a line ends there, which saves cutting and joining blocks."""
    if type(stream) is not io.BufferedReader or size < 1 << 16:
        return size
    start = stream.tell()
    stream.seek(start + size)
    size += len(stream.readline(1 << 16))
    stream.seek(start)
    return size


def count_byte(text: bytes, character: str) -> int:
    """Several times faster than `bytes.count`, and lets other threads run."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(character)))


def text_head(file: DataFile, encoding: str, lines: int = 200) -> bytes:
    """The file's first lines: at least `lines` of them, unless they are very long."""
    head = b""
    for block, origin in text_blocks(file, encoding, 1 << 18):
        head += block
        if origin.numbers[-1] >= lines or len(head) > 1 << 20:
            break
    return head
