"""Finds the files that a setting names, and reads them as blocks of text."""

import codecs
import glob
import importlib
import io
import lzma
import os
import re
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import IO, Protocol, TypeAlias
from urllib.parse import unquote

import numpy as np

from stages.core.errors import UserError
from stages.ingest import object_stores
from stages.ingest.memory import MemoryParams, size_text
from stages.ingest.spool import scratch_error

FORMATS = ("auto", "libsvm", "csv", "parquet", "arrow", "jsonl", "npz")
MAX_LINE_BYTES = 64 << 20
SIDE_SUFFIXES = (".query", ".group", ".weight", ".position", ".init")
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_DECOMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": _ZSTD, ".zstd": _ZSTD}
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
_LIBSVM_START = re.compile(rb"(?i)([^\s,;:]+\s+|[\d,]+\s+)?%b[^\s,;:]+(\s|$)|(\S+\s+)?qid:" % _PAIR)
_LIBSVM_LINE = re.compile(rb"(?i)([-+.\de]+|%b[^\s,;]+)(\s+%b\S+)*" % (_PAIR, _PAIR))
_LINES_TO_JUDGE = 20
_FOLD_NAMES = {"train": ("train",), "valid": ("vali", "valid"), "test": ("test",)}
_ALWAYS_UNPACKED_BYTES = 64 << 20

Location: TypeAlias = str | tuple[str, ...]
"""A file, glob or folder, or a list of them."""


@dataclass(frozen=True)
class DataFile:
    path: Path
    partition: dict[str, str | None] = field(default_factory=dict)
    """The columns that folders named `column=value` give to every row."""
    outer_partition: dict[str, str | None] = field(default_factory=dict)
    """Those of the folders at or above the one that was named."""
    url: str | None = None
    """The object of which it is a copy."""

    def __str__(self) -> str:
        return self.url or str(self.path)

    @cached_property
    def size(self) -> int:
        return self.path.stat().st_size

    @property
    def compressed(self) -> bool:
        return self.path.suffix.lower() in _DECOMPRESSORS

    @property
    def uncompressed_name(self) -> Path:
        return self.path.with_suffix("") if self.compressed else self.path

    def beside(self, suffix: str) -> "DataFile | None":
        names = (self.path, self.uncompressed_name) if self.compressed else (self.path,)
        paths = (f"{name}{suffix}" for name in names)
        return next((DataFile(Path(path)) for path in paths if os.path.isfile(path)), None)


class FileSettings(Protocol):
    """The `data.*` settings that say where the files are and what they hold."""

    @property
    def dir(self) -> str | None: ...

    @property
    def format(self) -> str: ...

    @property
    def encoding(self) -> str: ...

    @property
    def made_at(self) -> float: ...

    def setting_of(self, part: str) -> str: ...


def location_of(part: str, params: FileSettings) -> Location | None:
    """Where the train, valid or test data is: in its setting, `data.train` or `data.dir`."""
    part = params.setting_of(part)
    if getattr(params, part) is not None or params.dir is None:
        return getattr(params, part)
    for name in _FOLD_NAMES[part]:
        for suffix in ("", *_DECOMPRESSORS):
            if (path := Path(params.dir, f"{name}.txt{suffix}").expanduser()).is_file():
                return str(path)
    if part == "train":
        raise UserError(
            f"data.dir: there is no train.txt in {params.dir}. "
            "Name one fold, such as MSLR-WEB10K/Fold1."
        )
    return None


def spelt(location: Location) -> str:
    """How messages name it."""
    if isinstance(location, str):
        return location
    return location[0] + (f" and {len(location) - 1:,} more" if len(location) > 1 else "")


def empty_error(source: str) -> UserError:
    return UserError(f"{source} is empty: it has no rows of data.")


def find_files(location: Location, key: str, params: FileSettings) -> list[DataFile]:
    """In the order listed. Partitions are the folders below the one that all entries share."""
    found = []
    urls: dict[Path, str] = {}
    for entry in [location] if isinstance(location, str) else location:
        if object_stores.is_url(entry):
            root, copies = object_stores.fetched(entry, key, params.made_at, partial(_copy, params))
            if not copies:
                raise UserError(f"{key}: there is no file at {entry}.")
            found.append((root, sorted(copies, key=_natural_order)))
            urls |= copies
        else:
            found.append(_expanded(entry, key))
    shared = Path(os.path.commonpath([root.absolute() for root, _ in found]))
    outer = _partition(shared.parts)
    files: dict[Path, DataFile] = {}
    for path in (path for _, paths in found for path in paths):
        if (whole := path.absolute()) in files:
            raise UserError(f"{key} covers {urls.get(path, path)} twice. List it once.")
        files[whole] = DataFile(
            path, _partition(whole.parts[len(shared.parts) : -1]), outer, urls.get(path)
        )
    return list(files.values())


def _copy(params: FileSettings, url: str) -> Path | None:
    """An object's copy, with those of a text's side files. None if it is a side file itself."""
    file = DataFile(object_stores.local_path(url))
    name, suffix = file.uncompressed_name, file.uncompressed_name.suffix.lower()
    if file.path.suffix in SIDE_SUFFIXES:
        return None
    form = _FORMAT_OF_SUFFIX.get(suffix, "text") if params.format == "auto" else params.format
    if form == "npz" or suffix in _UNREAD_SUFFIXES:
        raise UserError(f"{url} must be Parquet, an Arrow file or UTF-8 text. Download it first.")
    # Polars unpacks it, so the copy's name must not end as a packed file's does.
    path = (
        name.with_name(f"{name.stem}{file.path.suffix}{suffix or '.txt'}")
        if file.compressed
        else name
    )
    object_stores.save_copy(url, path, form)
    stems = dict.fromkeys((url, url.removesuffix(file.path.suffix) if file.compressed else url))
    for side in () if form in ("parquet", "arrow") else SIDE_SUFFIXES:
        beside = Path(f"{path}{side}")
        if not any(object_stores.save_copy_if_present(f"{stem}{side}", beside) for stem in stems):
            beside.unlink(missing_ok=True)
    return path


def _expanded(location: str, key: str) -> tuple[Path, list[Path]]:
    """A folder, and the one file, or those in it or matching a glob, with part-2 before part-10."""
    root = Path(location).expanduser()
    if root.is_file():
        return root.parent, [root]
    if root.is_dir():
        paths = list(root.rglob("*"))
    elif root.exists():
        raise UserError(f"{key}: {location} is not a regular file. Save its contents in one.")
    else:
        paths = [Path(path) for path in glob.glob(str(root), recursive=True)]
        root = next((parent for parent in root.parents if not glob.has_magic(str(parent))), root)
    depth = len(root.parts)
    files = [
        path
        for path in sorted(paths, key=_natural_order)
        if path.is_file()
        and path.suffix not in SIDE_SUFFIXES
        and not any(part.startswith((".", "_")) for part in path.parts[depth:])
    ]
    if not files:
        raise UserError(f"{key}: there is no file at {location} (looking from {Path.cwd()}).")
    return root, files


def input_files(part: str, params: FileSettings) -> list[Path]:
    """Every file whose content decides what is read for train, valid or test."""
    location = location_of(part, params)
    files = (
        [] if location is None else find_files(location, f"data.{params.setting_of(part)}", params)
    )
    sides = [file.beside(suffix) for file in files for suffix in SIDE_SUFFIXES]
    return [file.path for file in (*files, *sides) if file is not None]


def _natural_order(path: Path) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)), str(path)]


def _partition(folders: tuple[str, ...]) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {
        unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, value in pairs
    }


def format_of(file: DataFile, params: FileSettings) -> str:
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


@contextmanager
def opened(file: DataFile) -> Iterator[IO[bytes]]:
    """The file's bytes, decompressed."""
    module = importlib.import_module(_DECOMPRESSORS.get(file.path.suffix.lower(), "io"))
    damage = (EOFError, zlib.error, lzma.LZMAError, getattr(module, "ZstdError", EOFError))
    try:
        before = file.path.stat()
        with module.open(file.path, "rb") as stream:
            try:
                yield stream
            except damage as error:
                raise UserError(
                    f"{file} is cut off or damaged after {stream.tell():,} unpacked bytes "
                    f"({error}). Copy or download it again."
                ) from None
        after = file.path.stat()
    except OSError as error:
        raise UserError(f"{file} cannot be read: {error.strerror or error}.") from None
    if (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns):
        raise UserError(f"{file} changed while it was read. Run again once it is complete.")


def check_unpacked(file: DataFile, size: int, limits: MemoryParams) -> None:
    """Refuses a packed file that must be unpacked whole, and that would not fit."""
    if size > (most := max(limits.host_bytes(), _ALWAYS_UNPACKED_BYTES)):
        raise UserError(
            f"{file} unpacks to more than the {size_text(most)} that memory.host_limit allows. "
            "Raise that, or save the data as plain Parquet, which is read in parts."
        )


def unpacked(file: DataFile, limits: MemoryParams) -> IO[bytes]:
    """A temporary copy without a name, which goes when the result does."""
    with opened(file) as stream:
        try:
            copy = tempfile.TemporaryFile(dir=limits.folder)  # noqa: SIM115
        except OSError as error:
            raise scratch_error(limits.folder, error) from error
        while chunk := stream.read(1 << 22):
            check_unpacked(file, copy.tell() + len(chunk), limits)
            copy.write(chunk)
    copy.seek(0)
    return copy


def text_blocks(
    file: DataFile, encoding: str, size: int, apart: int = 0
) -> Iterator[tuple[bytes, int]]:
    """Whole lines as UTF-8 ending in LF, and the number of the first. The last may lack its LF.

    The first `apart` lines tend to come on their own, so that dropping them copies nothing.
    """
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
    line, rest, is_utf8 = 1, b"", codecs.lookup(encoding).name == "utf-8"
    with opened(file) as stream:
        while True:
            most = max(size, len(rest))
            chunk = (
                stream.readline(most) if line <= apart else stream.read(_to_line_end(stream, most))
            )
            # NumPy looks at every byte without holding up the threads that parse.
            text, data = chunk, np.frombuffer(chunk, np.uint8)
            is_ready = is_utf8 and decoder.getstate() == (b"", 0) and b"\r" not in chunk
            try:
                if not (is_ready := is_ready and data.view(np.int8).min(initial=1) > 0):
                    text = decoder.decode(chunk, final=not chunk).encode()
                text = rest + text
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
                yield block, line
                line += count_byte(block, "\n")
            if not chunk:
                return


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
    for block, first_line in text_blocks(file, encoding, 1 << 18):
        head += block
        if first_line + count_byte(block, "\n") > lines or len(head) > 1 << 20:
            break
    return head
