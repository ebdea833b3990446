"""What belongs to one machine: the folder it keeps between runs, and stages that depend on it."""

import ctypes
import hashlib
import json
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def per_machine(stage: T) -> T:
    """Marks a stage whose result depends on the machine and changes no model. Replay passes it."""
    vars(stage)["is_per_machine"] = True
    return stage


def wake_gpu(with_context: bool) -> None:
    """Starts NVIDIA's driver, if there is one, while Python goes on importing."""

    def wake() -> None:
        with suppress(OSError):
            driver = ctypes.CDLL("libcuda.so.1")
            if driver.cuInit(0) == 0 and with_context:
                driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)

    threading.Thread(target=wake, name="driver").start()


def machine_cache() -> Path:
    """It may be absent or read-only, so nothing may depend on writing there."""
    return _cache_in(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))


@cache
def _cache_in(folder: str) -> Path:
    return Path(folder, "rankline")


def remembered(question: bytes, answer: Callable[[], T]) -> T:
    """`answer()`, as JSON holds it, worked out once on this machine for each `question`."""
    # A run asks hundreds of times, and making a Path takes longer than reading the file.
    file = f"{machine_cache()}/answers/{hashlib.sha256(question).hexdigest()[:32]}"
    with suppress(OSError), open(file, "rb", buffering=0) as stream:
        checksum, _, text = stream.read().partition(b"\n")
        if checksum == _checksum(text):
            return json.loads(text)
    text = json.dumps(answer()).encode()
    with suppress(OSError):
        os.makedirs(os.path.dirname(file), exist_ok=True)
        # A reader that meets half a file finds its checksum wrong, and works the answer out.
        Path(file).write_bytes(_checksum(text) + b"\n" + text)
    return json.loads(text)


def _checksum(text: bytes) -> bytes:
    return hashlib.sha256(text).hexdigest().encode()
