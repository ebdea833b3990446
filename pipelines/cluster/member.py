"""The Dask actor that stands for a run on one worker. The first one also hosts the merges."""

import asyncio
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pipelines.cluster.shift import Shift
from pipelines.cluster.team import Operation, Team
from pipelines.errors import UserError
from pipelines.params import Config

_MERGES = {"sum": np.add, "min": np.minimum, "max": np.maximum}


@dataclass(frozen=True)
class Reply:
    value: Any = None
    error: str | None = None
    is_expected: bool = True
    """False if `error` is a traceback, and not a message for the user."""


@dataclass
class _Meeting:
    purpose: str
    merged: np.ndarray
    present: int = 1
    over: asyncio.Event = field(default_factory=asyncio.Event)


class Member:
    """Methods run on the worker's event loop, so `leave` is heard while the thread is at work."""

    def __init__(self) -> None:
        # CUDA's current device belongs to a thread, so the run keeps to one.
        self._thread = ThreadPoolExecutor(1, "rankline-worker")
        self._meeting: _Meeting | None = None
        self._waits: set[asyncio.Task[Any]] = set()
        self._team: Team | None = None
        self._shift: Shift | None = None

    async def join(
        self, rank: int, count: int, host: Any, allows_nccl: bool, config: Config
    ) -> Reply:
        """`host` is the first worker's actor, or None on that worker."""
        self._loop, self._count = asyncio.get_running_loop(), count
        self._meet = self.meet if host is None else host.meet
        self._team = Team(rank, count, self._reduce, allows_nccl)
        self._shift = Shift(self._team, config)
        return Reply()

    async def work(self, command: str, *arguments: Any) -> Reply:
        """Calls a method of the `Shift`."""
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
        if (meeting := self._meeting) is None:
            meeting = self._meeting = _Meeting(purpose, np.array(array))
        elif meeting.purpose != purpose:
            raise RuntimeError(f"One worker is at {meeting.purpose}, and another at {purpose}.")
        else:
            _MERGES[operation](meeting.merged, array, out=meeting.merged)
            meeting.present += 1
        if meeting.present == self._count:
            self._meeting = None
            meeting.over.set()
        await meeting.over.wait()
        if meeting.present < self._count:
            raise ConnectionAbortedError("The run has ended.")
        return meeting.merged

    async def leave(self) -> Reply:
        """Ends any wait for the other workers, and frees the run's memory."""
        team, self._team, self._shift = self._team, None, None
        if team is not None:
            del self._meet
            for wait in self._waits:
                wait.cancel()
            if self._meeting is not None:
                self._meeting.over.set()
            for release in team.on_leaving:
                await asyncio.to_thread(release)
        self._thread.shutdown(wait=False)
        return Reply()

    def _do(self, command: str, arguments: tuple[Any, ...]) -> Any:
        value = getattr(self._shift, command)(*arguments)
        # A worker that merged more often than this one would otherwise wait for ever.
        self._attend(f"the end of {command}", "sum", np.zeros(1, np.int8))
        return value

    def _reduce(self, array: np.ndarray, operation: Operation) -> np.ndarray:
        return self._attend(f"a {operation} of {array.dtype} {array.shape}", operation, array)

    def _attend(self, purpose: str, operation: Operation, array: np.ndarray) -> np.ndarray:
        async def attend() -> np.ndarray:
            if self._team is None:
                raise ConnectionAbortedError("The run has ended.")
            wait = asyncio.ensure_future(self._meet(purpose, operation, array))
            self._waits = {wait}
            return await wait

        return asyncio.run_coroutine_threadsafe(attend(), self._loop).result()
