"""Finds the files that a setting names."""

import glob
import importlib
import lzma
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, TypeAlias
from urllib.parse import unquote

from stages.core.errors import UserError
from stages.ingest.sources import object_stores
from stages.ingest.sources.lakes import LakeTable, lake_at, refuse_parts_of_lakes
from stages.ingest.sources.scratch import Scratch, once_a_run

SIDE_SUFFIXES = (".query", ".group", ".weight", ".position", ".init")
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
DECOMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": _ZSTD, ".zstd": _ZSTD}
_SMALL_BYTES = 8 << 20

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
    """How messages name it, if it is a copy or a result."""
    lake: LakeTable | None = None
    """The table whose version this file stands for."""
    scratch: Scratch | None = None
    """The folder of a query's result, which lasts while this does."""
    frame: Any = field(default=None, compare=False)
    """The Polars frame, eager or lazy, that it stands for if the data is in memory."""

    def __str__(self) -> str:
        return self.url or str(self.path)

    @cached_property
    def size(self) -> int:
        return self.path.stat().st_size if self.frame is None else 1

    @property
    def compressed(self) -> bool:
        return self.path.suffix.lower() in DECOMPRESSORS

    @property
    def uncompressed_name(self) -> Path:
        return self.path.with_suffix("") if self.compressed else self.path

    def beside(self, suffix: str) -> "DataFile | None":
        names = (self.path, self.uncompressed_name) if self.compressed else (self.path,)
        paths = (f"{name}{suffix}" for name in names if self.frame is None)
        return next((DataFile(Path(path)) for path in paths if os.path.isfile(path)), None)

    def stamp(self) -> tuple[int, ...] | None:
        """Changes with the file. The time of that change cannot be set back, as the other can."""
        with suppress(OSError):
            status = self.path.stat()
            return status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return None


def are_small(files: list[DataFile]) -> bool:
    """Whether they are plain files, and are best read whole and at once."""
    is_plain = not any(f.lake or f.compressed or f.frame is not None for f in (files[0], files[-1]))
    return is_plain and sum(file.size for file in files) <= _SMALL_BYTES


def spelt(location: Location) -> str:
    """How messages name it."""
    if isinstance(location, str):
        return location
    return location[0] + (f" and {len(location) - 1:,} more" if len(location) > 1 else "")


def find_lake(entry: str, key: str, since: float) -> LakeTable | None:
    """A run reads one version, though the table moves on."""
    return once_a_run(("lake", entry), since, partial(lake_at, entry, key), os.getcwd())


def find_files(location: Location, key: str, since: float) -> list[DataFile]:
    """In the order listed. Partitions are the folders below the one that all entries share.

    Objects that were fetched after the time `since` are not fetched again.
    """
    entries, found = [location] if isinstance(location, str) else location, []
    for entry in entries:
        if lake := find_lake(entry, key, since):
            if len(entries) > 1:
                raise UserError(f"{key} lists the {lake.kind} table {entry}. Name it alone.")
            return [DataFile(lake.commit, url=str(lake), lake=lake)]
        is_url, expand = object_stores.is_url(entry), partial(_expanded, entry, key)
        found.append((*(once_a_run(entry, since, expand) if is_url else expand()), is_url))
    shared = Path(os.path.commonpath([root.absolute() for root, _, _ in found]))
    outer = _partition(shared.parts)
    files: dict[Path, DataFile] = {}
    for _, paths, is_url in found:
        for path in paths:
            whole, url = path.absolute(), object_stores.url_of(path) if is_url else None
            if whole in files:
                raise UserError(f"{key} covers {url or path} twice. List it once.")
            own = _partition(whole.parts[len(shared.parts) : -1])
            files[whole] = DataFile(path, own, outer, url)
    return list(files.values())


def _expanded(location: str, key: str) -> tuple[Path, list[Path]]:
    """A folder, and the one file, or those in it or matching a glob, with part-2 before part-10."""
    root = Path(location).expanduser()
    if is_url := object_stores.is_url(location):
        root = object_stores.local_path(location)
        paths = object_stores.mirror(location, key, SIDE_SUFFIXES)
    elif root.is_dir():
        paths = list(root.rglob("*"))
    else:
        paths = [Path(path) for path in glob.glob(str(root), recursive=True)]
    if root.is_file():
        return root.parent, [root]
    if not root.exists():
        root = next((parent for parent in root.parents if not glob.has_magic(str(parent))), root)
    elif not root.is_dir():
        raise UserError(f"{key}: {location} is not a regular file. Save its contents in one.")
    depth = len(root.parts)
    files = [
        path
        for path in sorted(paths, key=_natural_order)
        if path.is_file()
        and path.suffix not in SIDE_SUFFIXES
        and not any(part.startswith((".", "_")) for part in path.parts[depth:])
    ]
    if not files:
        whence = "" if is_url else f" (looking from {Path.cwd()})"
        raise UserError(f"{key}: there is no file at {location}{whence}.")
    # Each look costs a store a request, so there the two ends stand for the rest.
    ends = map(object_stores.url_of, (files[0], files[-1]))
    refuse_parts_of_lakes(ends if is_url else map(os.path.abspath, files), key)
    return root, files


def _natural_order(path: Path) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)), str(path)]


def _partition(folders: tuple[str, ...]) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {
        unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, value in pairs
    }


@contextmanager
def opened(file: DataFile) -> Iterator[IO[bytes]]:
    """The file's bytes, decompressed."""
    module = importlib.import_module(DECOMPRESSORS.get(file.path.suffix.lower(), "io"))
    damage = (EOFError, zlib.error, lzma.LZMAError, getattr(module, "ZstdError", EOFError))
    try:
        before = file.stamp()
        with module.open(file.path, "rb") as stream:
            try:
                yield stream
            except damage as error:
                raise UserError(
                    f"{file} is cut off or damaged after {stream.tell():,} unpacked bytes "
                    f"({error}). Copy or download it again."
                ) from None
    except OSError as error:
        raise UserError(f"{file} cannot be read: {error.strerror or error}.") from None
    if file.stamp() != before:
        raise UserError(f"{file} changed while it was read. Run again once it is complete.")
