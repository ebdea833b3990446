"""Ends a sweep's worker with the process that started it, even if that is killed outright."""

import multiprocessing
import os
import threading
import time
from functools import cache
from typing import Any


@cache
def end_with_parent() -> None:
    """Does nothing outside a pool's worker, so a job that a scheduler runs lives on."""
    if (parent := multiprocessing.parent_process()) is not None:
        threading.Thread(target=_watch, args=[parent], daemon=True).start()


def _watch(parent: Any) -> None:
    if parent.sentinel is not None:
        parent.join()
    else:
        # joblib gives its workers nothing to wait on, but an orphan gets a new parent.
        while os.getppid() == parent.pid:
            time.sleep(0.5)
    os._exit(1)
