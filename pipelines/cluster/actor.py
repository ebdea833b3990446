"""The Dask actor that stands for a run on one worker. The first one also hosts the merges."""

import asyncio
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pipelines.cluster.worker import WorkerRun
from stages.core.errors import UserError
from stages.core.params import Config
from stages.core.workers import Operation, WorkerGroup

_MERGES = {"sum": np.add, "min": np.minimum, "max": np.maximum}


@dataclass(frozen=True)
class Reply:
    value: Any = None
    error: str | None = None
    is_expected: bool = True
    """False if `error` is a traceback, and not a message for the user."""


@dataclass
class _Merge:
    purpose: str
    merged: np.ndarray
    present: int = 1
    over: asyncio.Event = field(default_factory=asyncio.Event)


class WorkerActor:
    """Methods run on the worker's event loop, so `leave` is heard while the thread is at work."""

    def __init__(self) -> None:
        # CUDA's current device belongs to a thread, so the run keeps to one.
        self._thread = ThreadPoolExecutor(1, "rankline-worker")
        self._merge: _Merge | None = None
        self._waits: set[asyncio.Task[Any]] = set()
        self._group: WorkerGroup | None = None
        self._run: WorkerRun | None = None

    async def join(
        self, rank: int, count: int, host: Any, allows_nccl: bool, config: Config
    ) -> Reply:
        """`host` is the first worker's actor, or None on that worker."""
        self._loop, self._count = asyncio.get_running_loop(), count
        self._meet = self.meet if host is None else host.meet
        self._group = WorkerGroup(rank, count, self._reduce, allows_nccl)
        self._run = WorkerRun(self._group, config)
        return Reply()

    async def work(self, command: str, *arguments: Any) -> Reply:
        """Calls a method of the `WorkerRun`."""
        try:
            return Reply(
                await self._loop.run_in_executor(self._thread, self._do, command, arguments)
            )
        except UserError as error:
            return Reply(error=str(error))
        except Exception:
            return Reply(error=traceback.format_exc(), is_expected=False)

    async def meet(self, purpose: str, operation: Operation, array: np.ndarray) -> np.ndarray:
        """No worker gets to its next merge before all have come to this one, so one is open."""
        if (merge := self._merge) is None:
            merge = self._merge = _Merge(purpose, np.array(array))
        elif merge.purpose != purpose:
            raise RuntimeError(f"One worker is at {merge.purpose}, and another at {purpose}.")
        else:
            _MERGES[operation](merge.merged, array, out=merge.merged)
            merge.present += 1
        if merge.present == self._count:
            self._merge = None
            merge.over.set()
        await merge.over.wait()
        if merge.present < self._count:
            raise ConnectionAbortedError("The run has ended.")
        return merge.merged

    async def leave(self) -> Reply:
        """Ends any wait for the other workers, and frees the run's memory."""
        group, self._group, self._run = self._group, None, None
        if group is not None:
            del self._meet
            for wait in self._waits:
                wait.cancel()
            if self._merge is not None:
                self._merge.over.set()
            for release in group.on_leaving:
                await asyncio.to_thread(release)
        self._thread.shutdown(wait=False)
        return Reply()

    def _do(self, command: str, arguments: tuple[Any, ...]) -> Any:
        value = getattr(self._run, command)(*arguments)
        # A worker that merged more often than this one would otherwise wait for ever.
        self._attend(f"the end of {command}", "sum", np.zeros(1, np.int8))
        return value

    def _reduce(self, array: np.ndarray, operation: Operation) -> np.ndarray:
        return self._attend(f"a {operation} of {array.dtype} {array.shape}", operation, array)

    def _attend(self, purpose: str, operation: Operation, array: np.ndarray) -> np.ndarray:
        async def attend() -> np.ndarray:
            if self._group is None:
                raise ConnectionAbortedError("The run has ended.")
            wait = asyncio.ensure_future(self._meet(purpose, operation, array))
            self._waits = {wait}
            return await wait

        return asyncio.run_coroutine_threadsafe(attend(), self._loop).result()
