"""The CPU back end: each kernel's numba twin, called once on each of several threads."""

import importlib
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from pipelines.stage import Step
from stages.backend.base import Grid, HostMemoryBackend

# Waking a thread costs about as much as this many simple operations.
_WORK_PER_THREAD = 200_000


class CpuBackend(HostMemoryBackend):
    name = "cpu"

    def __init__(self, threads: int | None = None, work_per_thread: int = _WORK_PER_THREAD) -> None:
        self.threads = threads or _usable_cores()
        self.description = f"CPU, {self.threads} thread{'s' if self.threads > 1 else ''}"
        self._work_per_thread = work_per_thread
        self._pool = ThreadPoolExecutor(max(1, self.threads - 1), "rankline")

    def _bind(
        self, module: str, name: str, grid: Grid, arguments: tuple, macros: dict[str, int | str]
    ) -> Step:
        twin = getattr(importlib.import_module(f"{module}_cpu"), name)
        workers = max(1, min(self.threads, grid.work // self._work_per_thread))
        if workers == 1:
            return partial(twin, 0, 1, *arguments)

        def fan_out() -> None:
            others = [self._pool.submit(twin, w, workers, *arguments) for w in range(1, workers)]
            twin(0, workers, *arguments)
            for other in others:
                other.result()

        return fan_out


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
