"""What a run makes once and keeps while it lasts: temporary folders, and costly answers."""

import os
import shutil
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from stages.core.errors import UserError

T = TypeVar("T")
_ANSWERS: dict[object, tuple[float, object, Any]] = {}


def once_a_run(subject: object, since: float, answer: Callable[[], T], inputs: object = None) -> T:
    """`answer()`, or the subject's last one if that came after `since` from equal `inputs`."""
    last = _ANSWERS.get(subject)
    if last is None or last[0] < since or last[1] != inputs:
        last = _ANSWERS[subject] = time.monotonic(), inputs, answer()
    return last[2]


class Scratch:
    """A temporary folder, which goes with this object or its process. A copy only points to it."""

    def __init__(self, parent: str | None) -> None:
        self.parent = parent
        with writing_in(parent):
            self.path = Path(tempfile.mkdtemp(prefix="rankline-", dir=parent))
        weakref.finalize(self, _remove, self.path, os.getpid())


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked child inherits the object, but not the folder.
        shutil.rmtree(folder, ignore_errors=True)


def mapped_file(shape: tuple[int, int], dtype: type, folder: str | None) -> np.ndarray:
    """The file has no name, so that not even a killed run leaves it behind."""
    with writing_in(folder), tempfile.TemporaryFile(dir=folder) as file:
        # Claimed now, because a full disk under a mapped file kills the process.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, shape[0] * shape[1] * np.dtype(dtype).itemsize)
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))


@contextmanager
def writing_in(folder: str | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise scratch_error(folder, error) from error


def scratch_error(folder: str | None, error: OSError) -> UserError:
    return UserError(
        f"Cannot write a temporary file in {folder or tempfile.gettempdir()}: "
        f"{error.strerror or error}. Set memory.folder to a folder with room."
    )
