"""Times steps as the device sees them."""

import time
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from stages.core.backend import Backend
from stages.core.stage import Step

_COPY_BYTES = 256 << 20
_MOST_BLOCKING_COPIES = 512


class Stopwatch:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._source = backend.xp.ones(_COPY_BYTES, np.uint8)
        self._target = backend.xp.ones(_COPY_BYTES, np.uint8)
        self._blocking_copies = 32
        self.counted_host_gaps = False
        """Whether the GPU ever waited for the host during a timing."""

    def copy_bandwidth(self) -> float:
        """Bytes read and written in a millisecond."""
        return 2 * _COPY_BYTES / min(self.milliseconds([self._copy] * 5))

    def milliseconds(self, steps: Sequence[Step]) -> list[float]:
        if self._backend.name == "cuda":
            return self._between_events(steps)
        marks = [time.perf_counter()]
        for step in steps:
            step()
            marks.append(time.perf_counter())
        return (1000 * np.diff(marks)).tolist()

    def _between_events(self, steps: Sequence[Step]) -> list[float]:
        """Copies keep the GPU busy until the host has enqueued every step."""
        cuda = self._backend.xp.cuda
        events = [cuda.Event() for _ in range(len(steps) + 1)]
        for _ in range(self._blocking_copies):
            self._copy()
        events[0].record()
        for step, event in zip(steps, events[1:], strict=True):
            step()
            event.record()
        fell_behind = events[0].done
        events[-1].synchronize()
        if fell_behind and self._blocking_copies < _MOST_BLOCKING_COPIES:
            self._blocking_copies *= 2
            return self._between_events(steps)
        self.counted_host_gaps |= fell_behind
        return [cuda.get_elapsed_time(start, end) for start, end in pairwise(events)]

    def _copy(self) -> None:
        self._backend.xp.copyto(self._target, self._source)
