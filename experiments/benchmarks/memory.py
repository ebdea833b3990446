"""Peak device memory, read from the driver so that every library's allocator counts alike."""

import gc
import threading

from stages.core.backend import Backend

_POLL_SECONDS = 0.0005


def release_unused(backend: Backend) -> None:
    gc.collect()
    backend.release_unused()


class PeakMemory:
    """How far the GPU's free memory fell inside the `with` block. Polling spoils timings."""

    def __init__(self, backend: Backend) -> None:
        self.megabytes: float | None = None
        """None on the CPU."""
        self._backend = backend
        self._finished = threading.Event()
        self._poller = threading.Thread(target=self._poll)

    def __enter__(self) -> "PeakMemory":
        release_unused(self._backend)
        if self._backend.name == "cuda":
            self._free_before = self._free_bytes()
            self._poller.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._finished.set()
        if self._poller.is_alive():
            self._poller.join()

    def _poll(self) -> None:
        least = self._free_before
        while not self._finished.wait(_POLL_SECONDS):
            least = min(least, self._free_bytes())
        self.megabytes = (self._free_before - min(least, self._free_bytes())) / 1e6

    def _free_bytes(self) -> int:
        return self._backend.xp.cuda.runtime.memGetInfo()[0]
