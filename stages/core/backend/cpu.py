"""The CPU back end: each kernel's numba twin, called once on each of several threads."""

import importlib
import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import groupby
from typing import Any

import numpy as np

from stages.core.backend.base import Grid, HostMemoryBackend, Launch, in_turn
from stages.core.stage import Array, Step

# Handing work to another thread costs about as much as this many simple operations.
_WORK_PER_THREAD = 4_000
# It costs this many times more for a twin in plain Python.
_PYTHON_COST = 250
_CACHE_LINE = 64
_ALIGNED_FROM_BYTES = 1 << 16


class CpuBackend(HostMemoryBackend):
    """It imports numba only when a kernel is bound, which a fully cached run never does."""

    name = "cpu"

    def __init__(self, threads: int | None = None, work_per_thread: int = _WORK_PER_THREAD) -> None:
        self.threads = threads or _usable_cores()
        self.description = f"CPU, {self.threads} thread{'s' if self.threads > 1 else ''}"
        self._work_per_thread = work_per_thread

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        """A large array starts on a cache line, so that its rows straddle fewer."""
        size = math.prod(shape if isinstance(shape, tuple) else (shape,)) * np.dtype(dtype).itemsize
        if size < _ALIGNED_FROM_BYTES:
            return np.empty(shape, dtype)
        raw = np.empty(size + _CACHE_LINE, np.uint8)
        return np.ndarray(shape, dtype, raw, -raw.ctypes.data % _CACHE_LINE)

    def capture(self, steps: Sequence[Step]) -> Step:
        """Each run of compiled twins becomes one step."""
        from stages.core.backend.entries import compile_together
        from stages.core.backend.team import Call, Program

        bare = [step.enqueue if isinstance(step, Launch) else step for step in steps]
        entries = [step.entry for step in bare if isinstance(step, Call)]
        compile_together(entries, min(self.threads, _usable_cores()))
        joined: list[Step] = []
        for compiled, group in groupby(bare, lambda step: isinstance(step, Call)):
            run: list[Any] = list(group)
            joined += [Program(run)] if compiled else run
        return in_turn(joined)

    def _bind(
        self, module: str, name: str, grid: Grid, arguments: tuple, macros: dict[str, int | str]
    ) -> Step:
        from stages.core.backend import entries, team

        twin = getattr(importlib.import_module(f"{module}_cpu"), name)
        parts = grid.work // self._work_per_thread
        if entries.is_compiled(twin):
            parts = max(1, min(parts, self.threads, team.MOST_THREADS))
            return team.Call(entries.entry_of(twin, arguments), parts, arguments)
        parts = min(self.threads, parts // min(self._work_per_thread, _PYTHON_COST))
        return (
            partial(_fan_out, twin, parts, arguments)
            if parts > 1
            else partial(twin, 0, 1, *arguments)
        )


def _fan_out(twin: Callable[..., None], parts: int, arguments: tuple) -> None:
    others = [_pool().submit(twin, part, parts, *arguments) for part in range(1, parts)]
    twin(0, parts, *arguments)
    for other in others:
        other.result()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_usable_cores(), "rankline")


# A child has none of its parent's threads.
os.register_at_fork(after_in_child=_pool.cache_clear)


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
