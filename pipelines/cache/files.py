"""Digests of the files that stages read."""

import dataclasses
import hashlib
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from stages.core.content import json_digest
from stages.core.errors import UserError
from stages.core.params import run_fields
from stages.core.store import read_json, write_json

_BLOCK_BYTES = 16 << 20
_FILES_AT_ONCE = 3
_SMALLEST_REMEMBERED_BYTES = 8 << 20
# A file system's clock is coarse, so a file this new could change again and keep its times.
_SETTLING_NANOSECONDS = 3 * 10**9


def files_named_by(params: Any) -> list[Path]:
    return [file for path in _paths(params) for file in files_under(path)]


def files_under(path: Path) -> list[Path]:
    return sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]


def files_by_name(folder: Path) -> dict[str, Path]:
    """Named as a run's manifest lists them."""
    return {path.relative_to(folder).as_posix(): path for path in files_under(folder)}


def file_digest(path: Path) -> str:
    hasher = hashlib.sha256()
    with path.open("rb", buffering=0) as stream:
        # Large blocks, since each waits for the interpreter while another thread is importing.
        block = np.empty(min(_BLOCK_BYTES, path.stat().st_size + 1), np.uint8).data
        while size := stream.readinto(block):
            hasher.update(block[:size])
    return hasher.hexdigest()


def file_digests(files: Mapping[str, Path]) -> dict[str, str]:
    with ThreadPoolExecutor(_FILES_AT_ONCE, "digests") as pool:
        return dict(zip(files, pool.map(file_digest, files.values()), strict=True))


class InputFiles:
    """Hashes `paths` in the background.

    With a `memory` folder, a large file that is untouched is not read again.
    """

    def __init__(self, paths: Iterable[Path], memory: Path | None = None) -> None:
        self._memory = memory
        self._stamps = {path: _stamp(path) for path in paths}
        pool = ThreadPoolExecutor(thread_name_prefix="digests")
        self._digests = {path: pool.submit(self._digest, path) for path in self._stamps}
        pool.shutdown(wait=False)

    @cached_property
    def digests(self) -> dict[Path, str]:
        return {path: digest.result() for path, digest in self._digests.items()}

    def check_unchanged(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if _stamp(path) != self._stamps.get(path):
                raise UserError(f"{path} changed during the run. Run again once it is complete.")

    def _digest(self, path: Path) -> str:
        size, _, changed, _ = stamp = self._stamps[path]
        is_settled = time.time_ns() - changed > _SETTLING_NANOSECONDS
        if self._memory is None or size < _SMALLEST_REMEMBERED_BYTES or not is_settled:
            return file_digest(path)
        note = self._memory / f"{json_digest([str(path.resolve()), stamp])}.json"
        with suppress(UserError, KeyError):
            return read_json(note)["sha256"]
        digest = file_digest(path)
        self.check_unchanged([path])
        with suppress(OSError):
            write_json(note, {"sha256": digest})
        return digest


def _paths(params: Any) -> Iterator[Path]:
    if hasattr(params, "input_files"):
        yield from map(Path, params.input_files())
    elif dataclasses.is_dataclass(params):
        for field in dataclasses.fields(params):
            yield from _paths(getattr(params, field.name))
    yield from (getattr(params, name) for name in run_fields(params))


def _stamp(path: Path) -> tuple[int, int, int, int]:
    """The change time is in it because, unlike the modification time, it cannot be set back."""
    try:
        status = path.stat()
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
