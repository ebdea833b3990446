"""The folder of entries. No run's folder refers to it, so any of it can be deleted at any time.

A run finds everything here by name and lists no folder, so a large cache does not slow it.
"""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from pipelines.cache.entry import FORMAT_VERSION, DamagedError, opened_entry, write_entry
from pipelines.cache.keys import FAMILY_DIGITS, Key
from pipelines.cache.locks import hold, try_hold
from stages.core.together import giving_way

SUFFIX = f".v{FORMAT_VERSION}.entry"
# The cache leaves this much of the disk for the runs' own files.
_RESERVED_BYTES = 128 << 20


class Cache:
    def __init__(self, home: Path, say: Callable[[str], None] = lambda message: None) -> None:
        self.folder, self._say = home / "cache", say
        self.file_memory = self.folder / "files"
        self._families, self._drafts = self.folder / "families", self.folder / "drafts"
        self._has_warned = False
        self._writer = ThreadPoolExecutor(1, "cache")
        self._queued: list[Future[None]] = []

    def path(self, key: Key) -> Path:
        return self.folder / f"{key.name}{SUFFIX}"

    def header(self, key: Key) -> dict[str, Any] | None:
        if not self.path(key).exists():
            return None
        try:
            with opened_entry(self.path(key)) as entry:
                return entry.header
        except DamagedError as error:
            self.discard(key, error)
            return None

    def has_family(self, key: Key) -> bool:
        """Whether some content of the key's files may have an entry."""
        return (self._families / key.family).exists()

    def note_use(self, key: Key) -> None:
        with suppress(OSError):
            os.utime(self.path(key))

    def discard(self, key: Key, error: DamagedError) -> None:
        self._say(f"The cache's {key.node} cannot be used ({error}), so it is computed again.")
        with suppress(OSError):
            self.path(key).unlink()

    def put(
        self, key: Key, header: Mapping[str, Any], body: Any, arrays: Mapping[str, np.ndarray]
    ) -> None:
        """Writes in the background until `settle`. A cache that cannot be written only warns."""
        self._queued.append(self._writer.submit(self._write, key, header, body, arrays))

    def settle(self) -> None:
        """Waits until every entry is written and every key's lock is free."""
        while self._queued:
            self._queued.pop(0).result()

    def _write(
        self, key: Key, header: Mapping[str, Any], body: Any, arrays: Mapping[str, np.ndarray]
    ) -> None:
        size, draft = sum(array.nbytes for array in arrays.values()), self._drafts / key.name
        try:
            for folder in self._families, self._drafts:
                folder.mkdir(parents=True, exist_ok=True)
            draft.unlink(missing_ok=True)  # A killed run's.
            if shutil.disk_usage(self.folder).free < size + _RESERVED_BYTES:
                raise OSError("the disk is nearly full")
            write_entry(draft, {**header, "parts": key.parts}, body, arrays)
            if key.files:
                (self._families / key.family).touch()
            draft.replace(self.path(key))
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            if not self._has_warned:
                self._say(f"Warning: cannot cache {key.node} in {self.folder}: {error}.")
            self._has_warned = True

    @contextmanager
    def building(self, key: Key) -> Iterator[None]:
        """Lets one process at a time compute a key. The others wait, and then find it."""
        lock = self._lock(key.family)
        with ExitStack() as stack:
            with suppress(OSError):
                if not stack.enter_context(try_hold(lock)):
                    self._say(f"Waiting for another run that is computing {key.node}.")
                    with giving_way():  # That run may be another job of this process's sweep.
                        stack.enter_context(hold(lock))
            try:
                yield
            finally:
                self._queued.append(self._writer.submit(stack.pop_all().close))

    def entries(self, node: str = "*") -> list[tuple[Path, os.stat_result]]:
        """The entries' files, of every format version, the most recently used first."""
        found = []
        for path in self.folder.glob(f"{node}-*.entry"):
            with suppress(FileNotFoundError):
                found.append((path, path.stat()))
        return sorted(found, key=lambda entry: -entry[1].st_mtime)

    def remove_leftovers(self) -> None:
        """Deletes killed runs' drafts, remembered file digests, and marks of empty families."""
        shutil.rmtree(self.file_memory, ignore_errors=True)
        alive = {_family_of(path) for path, _ in self.entries()}
        unused = (mark for mark in self._families.glob("*") if mark.name not in alive)
        for path in (*self._drafts.glob("*"), *unused):
            with try_hold(self._lock(_family_of(path))) as is_idle:
                if is_idle:
                    path.unlink(missing_ok=True)

    def make_room(self) -> None:
        """Removes all but the loops' entries, which took longest to compute."""
        for path, _ in self.entries():
            with suppress(DamagedError), opened_entry(path) as entry:
                if "rounds" not in entry.header:
                    path.unlink()

    def _lock(self, name: str) -> Path:
        return self.folder / "locks" / name


def _family_of(path: Path) -> str:
    node, _, digits = path.name.partition("-")
    return f"{node}-{digits[:FAMILY_DIGITS]}"
