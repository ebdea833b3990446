"""Keeps each run's status true, in its manifest and in MLflow, however its process ends.

A run leaves a note under `home/unsettled` and holds a lock on it. A note whose lock is free is of
a run that was killed or could not reach MLflow, and the next command finishes its bookkeeping.
"""

import errno
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from pipelines.cache.folder import Cache
from pipelines.errors import UserError
from pipelines.locks import hold, try_hold
from pipelines.store import read_json, write_json
from pipelines.tracking import Tracker

T = TypeVar("T")
NOTE_VERSION = 1
_MANIFEST = "manifest.json"


class Record:
    """A run's folder while it is being written."""

    def __init__(self, home: Path, folder: Path, say: Callable[[str], None]) -> None:
        self.folder, self._home, self._say = folder, home, say
        self.run_id = folder.name
        self.manifest: dict[str, Any] = {}

    def write(self, writer: Callable[[Path], T]) -> T:
        """Calls `writer` with the folder. If the disk is full, makes room or moves the folder."""
        for remedy in (Cache(self._home).make_room, self._move):
            try:
                return writer(self.folder)
            except (OSError, UserError) as error:
                if not _is_full_disk(error):
                    raise
            remedy()
        return writer(self.folder)

    def write_json(self, name: str, content: Any) -> None:
        self.write(lambda folder: write_json(folder / name, content))

    def mark(self, status: str) -> None:
        self.write_json(_MANIFEST, self.manifest | {"status": status})

    def _move(self) -> None:
        spare = Path(tempfile.mkdtemp(prefix="rankline-"), self.run_id)
        self.folder = Path(shutil.move(self.folder, spare)) if self.folder.exists() else spare
        self._say(f"Warning: the disk of {self._home} is full. This run is now in {spare}.")


@contextmanager
def recording(record: Record, home: Path, tracker: Tracker) -> Iterator[None]:
    """The block runs as `running`, and how it ends gives the status."""
    note = _notes(home) / f"{record.run_id}.json"
    with hold(note.with_suffix(".lock")):
        status = "failed"
        try:
            place = record.folder.relative_to(home).as_posix()
            write_json(note, {"version": NOTE_VERSION, "folder": place, "tracking": tracker.uri})
            record.mark("running")
            yield
            record.mark("finished")
            status = "finished"
        except KeyboardInterrupt:
            status = "killed"
            raise
        finally:
            if status != "finished":
                with suppress(OSError):
                    _withdraw_summary(record.folder)
                    record.mark(status)
            if tracker.deliver(record.run_id, record.folder, status):
                _remove(note)


def settle_abandoned(home: Path, tracker: Tracker, say: Callable[[str], None]) -> None:
    """A note for another tracking store stays until a command uses that store."""
    for note in sorted(_notes(home).glob("[!.]*.json")):
        with suppress(OSError, UserError), try_hold(note.with_suffix(".lock")) as is_abandoned:
            if not is_abandoned:
                continue
            noted = read_json(note)
            folder = home / noted["folder"]
            status = _final_status(folder, say)
            if noted["tracking"] is None:
                _remove(note)
            elif noted["tracking"] == tracker.uri:
                # Tried once more only: a run that was deleted from the store would warn for ever.
                tracker.deliver(note.stem, folder, status)
                _remove(note)


def _final_status(folder: Path, say: Callable[[str], None]) -> str:
    if not (folder / _MANIFEST).exists():
        return "killed"
    manifest = read_json(folder / _MANIFEST)
    if manifest["status"] == "running":
        manifest["status"] = "killed"
        _withdraw_summary(folder)
        write_json(folder / _MANIFEST, manifest)
        say(f"Run {folder.name} ended without finishing, and is now marked as killed.")
    return manifest["status"]


def _withdraw_summary(folder: Path) -> None:
    """It is written before the pages, and only a finished run may have one."""
    (folder / "summary.json").unlink(missing_ok=True)


def _notes(home: Path) -> Path:
    return home / "unsettled"


def _remove(note: Path) -> None:
    with suppress(OSError):
        note.unlink(missing_ok=True)
        note.with_suffix(".lock").unlink()


def _is_full_disk(error: BaseException | None) -> bool:
    if error is None:
        return False
    is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return is_full or _is_full_disk(error.__cause__ or error.__context__)
