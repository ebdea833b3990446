"""Finds the files that a setting names, and reads them as blocks of text."""

import codecs
import glob
import importlib
import io
import lzma
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import numpy as np

from pipelines.errors import UserError
from stages.ingest.params import FORMATS, MAX_LINE_BYTES, DataParams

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
_LIBSVM_LINE = re.compile(rb"(?mi)^[ \t]*([^\s,;#:]+[ \t]+)?(qid:\S+|\d+:[^\s,;:]+)(\s|$)")
_FOLD_NAMES = {"train": ("train",), "valid": ("vali", "valid"), "test": ("test",)}


@dataclass(frozen=True)
class DataFile:
    path: Path
    partition: dict[str, str | None] = field(default_factory=dict)
    """The columns that folders named `column=value` give to every row."""

    def __str__(self) -> str:
        return str(self.path)

    @property
    def compressed(self) -> bool:
        return self.path.suffix.lower() in _DECOMPRESSORS

    @property
    def uncompressed_name(self) -> Path:
        return self.path.with_suffix("") if self.compressed else self.path

    def beside(self, suffix: str) -> "DataFile | None":
        paths = (Path(f"{name}{suffix}") for name in (self.path, self.uncompressed_name))
        return next((DataFile(path) for path in paths if path.is_file()), None)


def location_of(part: str, params: DataParams) -> str | None:
    """Where the train, valid or test data is: its own setting, or else in the fold `data.dir`."""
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


def find_files(location: str, key: str) -> list[DataFile]:
    """One file, or those in a folder or matching a glob, with part-2 before part-10."""
    root = Path(location).expanduser()
    if root.is_file():
        return [DataFile(root)]
    if root.is_dir():
        paths = list(root.rglob("*"))
    elif root.exists():
        raise UserError(f"{key}: {location} is not a regular file. Save its contents in one.")
    else:
        paths = [Path(path) for path in glob.glob(str(root), recursive=True)]
        root = next((parent for parent in root.parents if not glob.has_magic(str(parent))), root)
    files = [
        DataFile(path, _partition(path.relative_to(root)))
        for path in sorted(paths, key=_natural_order)
        if path.is_file()
        and path.suffix not in SIDE_SUFFIXES
        and not any(part.startswith((".", "_")) for part in path.relative_to(root).parts)
    ]
    if not files:
        raise UserError(f"{key}: there is no file at {location} (looking from {Path.cwd()}).")
    return files


def input_files(part: str, params: DataParams) -> list[Path]:
    """Every file whose content decides what is read for train, valid or test."""
    if getattr(params, f"{part}_fraction", 0):
        part = "train"
    location = location_of(part, params)
    files = [] if location is None else find_files(location, f"data.{part}")
    sides = [file.beside(suffix) for file in files for suffix in SIDE_SUFFIXES]
    return [file.path for file in (*files, *sides) if file is not None]


def _natural_order(path: Path) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)), str(path)]


def _partition(relative: Path) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in relative.parent.parts if "=" in folder)
    return {
        unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, value in pairs
    }


def format_of(file: DataFile, params: DataParams) -> str:
    if params.format != "auto":
        return params.format
    suffix = file.uncompressed_name.suffix.lower()
    if suffix in _UNREAD_SUFFIXES:
        raise UserError(
            f"{file}: {suffix} files are not read. Unpack it, or save it as one of "
            f"{', '.join(FORMATS[1:])}."
        )
    if suffix in _FORMAT_OF_SUFFIX:
        return _FORMAT_OF_SUFFIX[suffix]
    with opened(file) as stream:
        if stream.read(4) == b"PAR1":
            return "parquet"
    head = text_head(file, params.encoding)
    if head.lstrip().startswith(b"{"):
        return "jsonl"
    return "libsvm" if _LIBSVM_LINE.search(head) else "csv"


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


def text_blocks(file: DataFile, encoding: str, size: int) -> Iterator[tuple[bytes, int]]:
    """Whole lines as UTF-8 ending in LF, and the number of the first. The last may lack its LF."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
    line, rest = 1, b""
    with opened(file) as stream:
        while True:
            chunk = stream.read(max(size, len(rest)))
            try:
                text = rest + decoder.decode(chunk, final=not chunk).encode()
            except UnicodeError as error:
                line += getattr(error, "object", b"")[: getattr(error, "start", 0)].count(b"\n")
                raise UserError(
                    f"{file}, line {line}: this is not {encoding} text. Set data.encoding, for "
                    "example to cp1252 or utf-16, or data.format if the file is not text."
                ) from None
            if line == 1:
                text = text.removeprefix(codecs.BOM_UTF8)
            if (nul := text.find(b"\0")) >= 0:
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


def count_byte(text: bytes, character: str) -> int:
    """Several times faster than `bytes.count`, and lets other threads run."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(character)))


def text_head(file: DataFile, encoding: str, lines: int = 200) -> bytes:
    """The file's first lines: at least `lines` of them, unless they are very long."""
    head = b""
    for block, _ in text_blocks(file, encoding, 1 << 16):
        head += block
        if head.count(b"\n") >= lines or len(head) > 1 << 20:
            break
    return head
