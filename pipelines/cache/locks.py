"""Locks between processes. The system releases one when its holder dies, even by SIGKILL."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def hold(path: Path) -> Iterator[None]:
    from filelock import FileLock

    with FileLock(path, thread_local=False):
        yield


@contextmanager
def try_hold(path: Path) -> Iterator[bool]:
    """Gives False at once if another holder is alive."""
    from filelock import FileLock, Timeout

    lock = FileLock(path, timeout=0, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        is_held = False
    else:
        is_held = True
    try:
        yield is_held
    finally:
        lock.release()
