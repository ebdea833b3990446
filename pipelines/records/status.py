"""Keeps each run's status true, in its manifest and in MLflow, however its process ends.

A run leaves a note under `home/unsettled` and holds a lock on it. A note whose lock is free is of
a run that was killed or could not reach MLflow, and stays until a later command has delivered it.
"""

import errno
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pipelines.cache.folder import Cache
from pipelines.cache.locks import hold, try_hold
from pipelines.records.credentials import without_credentials
from pipelines.records.tracking.tracker import Tracker
from stages.core.errors import UserError
from stages.core.store import read_json, staged, write_json

T = TypeVar("T")
NOTE_VERSION = 2
_MANIFEST = "manifest.json"


class Record:
    """A run's folder while it is being written. It has a draft's name until `take_id`.

    It begins as `running`, and ends by `finish` or by an error within `guarded`, on any thread.
    """

    def __init__(
        self, home: Path, parent: Path, tracker: Tracker, say: Callable[[str], None]
    ) -> None:
        self.run_id, self.tracker = tracker.draft, tracker
        self.folder, self._home, self._say = parent / self.run_id, home, say
        self.manifest: dict[str, Any] = {}
        self._note = _notes(home) / f"{self.run_id}.json"
        # Noted now, since a full disk would not take the news that the folder has moved there.
        self._spare = Path(tempfile.gettempdir(), f"rankline-{self.run_id}")
        self._noted = {
            "version": NOTE_VERSION,
            "folder": self.folder.relative_to(home).as_posix(),
            "spare": str(self._spare),
            "tracking": tracker.uri,
            "is_own": tracker.is_own,
        }
        self._is_sealed = False
        self._writing, self._held = threading.RLock(), ExitStack()
        self._background = ThreadPoolExecutor(1, "record")
        self._tasks: list[Future[Any]] = []

    def begin(self, manifest: dict[str, Any]) -> None:
        self.manifest = manifest | {"run_id": self.run_id}
        # A lock is released by the thread that took it.
        lock = hold(self._note.with_suffix(".lock"))
        self._background.submit(self._held.enter_context, lock).result()
        with self.guarded():
            self.write(self._write_note)
            self.mark("running")

    def write(self, writer: Callable[[Path], T]) -> T:
        """Calls `writer` with the folder. If the disk is full, makes room or moves the folder."""
        with self._writing:
            for remedy in (Cache(self._home).make_room, self._move):
                try:
                    return writer(self.folder)
                except (OSError, UserError) as error:
                    if not is_full_disk(error):
                        raise
                remedy()
            return writer(self.folder)

    def write_json(self, name: str, content: Any) -> None:
        self.write(lambda folder: write_json(folder / name, content))

    def later(self, task: Callable[..., object], *arguments: Any) -> None:
        """Does `task` beside the work. `take_id` waits for it, and raises what it raised."""
        self._tasks.append(self._background.submit(task, *arguments))

    def mark(self, status: str) -> None:
        self.write(partial(self.write_manifest, status))

    def write_manifest(self, status: str, folder: Path) -> None:
        indent = None if status == "running" else 2
        write_json(folder / _MANIFEST, self.manifest | {"status": status}, indent)

    def seal(self, write_results: Callable[[Path], None] = lambda folder: None) -> None:
        """Marks the folder as finished. Results name their folder, so a move writes them again."""

        def write_all(folder: Path) -> None:
            write_results(folder)
            self.write_manifest("finished", folder)

        self.write(write_all)
        self._is_sealed = True

    def take_id(self) -> None:
        """Waits for the tracking store's id, and names the folder by it."""
        while self._tasks:
            self._tasks[0].exception()
            self._tasks.pop(0).result()
        if (run_id := self.tracker.run_id()) != self.run_id:
            with suppress(OSError):
                write_json(self._note, self._noted | {"run_id": run_id})
            if self.folder.exists():
                self.folder.rename(self.folder.with_name(run_id))
            self.folder = self.folder.with_name(run_id)
            self.run_id = self.manifest["run_id"] = run_id

    def finish(self) -> None:
        if not self._is_sealed:
            with self.guarded():
                self.take_id()
                self.seal()
        self._end("finished")

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """An error or an interruption in the block ends the run."""
        try:
            yield
        except BaseException as error:
            status = "killed" if isinstance(error, KeyboardInterrupt) else "failed"
            self.manifest["error"] = reason(error)
            self._end(status)
            raise

    def _end(self, status: str) -> None:
        try:
            if status != "finished":
                for task in self._tasks:
                    task.exception()
                self._tasks.clear()
                # First without the store, for which the user may not care to wait.
                self._abandon(status)
                try:
                    self.take_id()
                except UserError:
                    _remove(self._note)
                    return
                self._abandon(status)
            if self.tracker.deliver(self.run_id, self.folder, status):
                _remove(self._note)
        finally:
            self._background.submit(self._held.close).result()
            self._background.shutdown()

    def _abandon(self, status: str) -> None:
        with suppress(OSError):
            _withdraw_summary(self.folder)
            self.mark(status)

    def _write_note(self, folder: Path) -> None:
        """Once the folder has had to move, the run goes on without a note."""
        if folder.parent != self._spare:
            write_json(self._note, self._noted)

    def _move(self) -> None:
        if self.folder.parent == self._spare:
            return
        self._spare.mkdir(mode=0o700, exist_ok=True)
        moved = self._spare / self.run_id
        if self.folder.exists():
            with staged(moved) as draft:
                shutil.copytree(self.folder, draft)
            shutil.rmtree(self.folder)
        self.folder = moved
        self._say(f"Warning: the disk of {self._home} is full. This run is now in {self._spare}.")


def reason(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "It was interrupted."
    is_explained = isinstance(error, UserError | OSError)
    return without_credentials(str(error) if is_explained else f"{type(error).__name__}: {error}")


def settle_abandoned(home: Path, tracker: Tracker, say: Callable[[str], None]) -> None:
    """A note for another tracking store stays until a command uses that store."""
    for note in sorted(_notes(home).glob("[!.]*.json")):
        with suppress(OSError, UserError), try_hold(note.with_suffix(".lock")) as is_abandoned:
            if is_abandoned:
                _settle(note, home, tracker, say)


def _settle(note: Path, home: Path, tracker: Tracker, say: Callable[[str], None]) -> None:
    noted = read_json(note)
    folder = home / noted["folder"]
    if "spare" in noted and any(Path(noted["spare"]).glob(f"[!.]*/{_MANIFEST}")):
        folder = Path(noted["spare"], folder.name)
    # The database in `home` is the same one after `home` has moved.
    is_ours = noted.get("is_own") and tracker.is_own
    is_ours = is_ours or (noted["tracking"] is not None and noted["tracking"] == tracker.uri)
    run_id = note.stem if noted["version"] == 1 else noted.get("run_id")
    if run_id is None and is_ours and (run_id := tracker.find(note.stem)):
        write_json(note, noted | {"run_id": run_id})
    if run_id and run_id != folder.name:
        if (folder / _MANIFEST).exists():
            write_json(folder / _MANIFEST, read_json(folder / _MANIFEST) | {"run_id": run_id})
            folder.rename(folder.with_name(run_id))
        folder = folder.with_name(run_id)
    status = _final_status(folder, say)
    if is_ours and run_id and not tracker.deliver(run_id, folder, status):
        return
    if is_ours or noted["tracking"] is None:
        _remove(note)


def _final_status(folder: Path, say: Callable[[str], None]) -> str:
    if not (folder / _MANIFEST).exists():
        return "killed"
    manifest = read_json(folder / _MANIFEST)
    if manifest["status"] == "running":
        manifest |= {"status": "killed", "run_id": folder.name}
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


def is_full_disk(error: BaseException | None) -> bool:
    if error is None:
        return False
    is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return is_full or is_full_disk(error.__cause__ or error.__context__)
