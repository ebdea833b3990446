"""The driver's hold on Dask: starts or joins a cluster, and calls all its workers at once."""

import logging
import signal
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

from distributed import Client, LocalCluster

from pipelines.cluster.actor import Reply, WorkerActor
from pipelines.settings import ClusterSettings
from stages.core.errors import UserError
from stages.core.params import Config

_POLL_SECONDS = 0.003
_SECONDS_BETWEEN_CHECKS = 1.0
_PARTING_SECONDS = 5.0
_LOOPBACK = "127.0.0.1"


class WorkerLostError(Exception):
    """A worker died, or cannot be reached. Starting again may succeed."""


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


class WorkerPool:
    """Anything that goes wrong in a call leaves the pool fit only to be closed."""

    def __init__(self) -> None:
        self._closing = ExitStack()
        self._actors: list[Any] = []
        self._lost: set[str] = set()
        self.addresses: list[str] = []

    def open(self, settings: ClusterSettings, local_workers: int, config: Config) -> None:
        """`local_workers` is how many to start if the settings do not say."""
        if settings.address is None:
            self._start(settings.workers or local_workers)
        else:
            self._connect(settings)
        self.addresses = sorted(self._client.nthreads())[: settings.workers]
        # Dask frees an actor with the last future that points to it.
        self._futures = [
            self._client.submit(WorkerActor, actor=True, workers=[address], pure=False)
            for address in self.addresses
        ]
        self._wait(self._futures)
        self._actors = [future.result() for future in self._futures]
        count, host = len(self._actors), self._actors[0]
        self._ask(
            "join",
            [(rank, count, host if rank else None, settings.nccl, config) for rank in range(count)],
        )

    def call(self, command: str, *arguments: Any) -> list[Any]:
        return self.call_each(command, [arguments] * len(self._actors))

    def call_each(self, command: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Calls a method of every worker's `WorkerRun`, each with its own arguments."""
        return self._ask("work", [(command, *own) for own in arguments])

    def close(self) -> None:
        with self._closing:
            self._dismiss()

    def _start(self, workers: int) -> None:
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host=_LOOPBACK,
            # Dask always serves a health page, by default on a fixed port.
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        )
        self._closing.enter_context(cluster)
        self._client = self._closing.enter_context(
            Client(cluster, set_as_default=False, direct_to_workers=True)
        )
        # Ctrl-C reaches the whole process group, and the driver alone should act on it.
        self._client.run(_ignore_interrupts)

    def _connect(self, settings: ClusterSettings) -> None:
        try:
            client = Client(settings.address, timeout=settings.timeout, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UserError(
                f"cluster.address: no Dask scheduler answers at {settings.address} ({error}). "
                "Check the address, or leave it out to start local workers."
            ) from error
        self._client = self._closing.enter_context(client)
        try:
            client.wait_for_workers(settings.workers or 1, settings.timeout)
        except TimeoutError as error:
            raise UserError(
                f"{settings.address} has {len(client.nthreads())} of the {settings.workers or 1} "
                "workers needed. Start more, lower cluster.workers, or raise cluster.timeout."
            ) from error

    def _ask(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        calls = [self._send(rank, method, *own) for rank, own in enumerate(arguments)]
        self._wait(calls)
        return [call.result().value for call in calls]

    def _send(self, rank: int, method: str, *arguments: Any) -> Any:
        try:
            with self._client.as_current():
                return getattr(self._actors[rank], method)(*arguments)
        except RuntimeError as error:
            raise self._loss(self.addresses[rank]) from error

    def _wait(self, calls: Sequence[Any]) -> None:
        """Waits until all calls have ended, one has failed, or the scheduler drops a worker."""
        waiting, checked = dict(zip(self.addresses, calls, strict=True)), time.monotonic()
        while waiting:
            for address in [address for address, call in waiting.items() if call.done()]:
                self._check(address, waiting.pop(address))
            if time.monotonic() > checked + _SECONDS_BETWEEN_CHECKS:
                self._check_workers()
                checked = time.monotonic()
            time.sleep(_POLL_SECONDS if waiting else 0)

    def _check(self, address: str, call: Any) -> None:
        try:
            reply = call.result()
        except OSError as error:
            raise self._loss(address) from error
        except Exception as error:
            self._check_workers()
            raise UserError(
                f"Worker {address} cannot run Rankline ({error!r}). Install the same version there."
            ) from error
        if not isinstance(reply, Reply) or reply.error is None:
            return
        if reply.is_expected:
            raise UserError(f"Worker {address}: {reply.error}")
        # A merge that breaks is often the first sign of another worker's death.
        if silent := self._dismiss():
            raise self._loss(silent[0])
        raise RuntimeError(f"Worker {address} failed.\n{reply.error}")

    def _check_workers(self) -> None:
        try:
            present = self._client.nthreads()
        except Exception as error:
            raise WorkerLostError("The scheduler was lost") from error
        for address in self.addresses:
            if address not in present:
                raise self._loss(address)

    def _dismiss(self) -> list[str]:
        """Tells every worker to stop, and gives those that did not answer."""
        calls, asked = {}, self.addresses[: len(self._actors)]
        for rank, address in enumerate(asked):
            with suppress(WorkerLostError):
                if address not in self._lost:
                    calls[address] = self._send(rank, "leave")
        deadline, self._actors = time.monotonic() + _PARTING_SECONDS, []
        for address, call in calls.items():
            with suppress(Exception):
                call.result(timeout=max(deadline - time.monotonic(), _POLL_SECONDS))
                asked.remove(address)
        return asked

    def _loss(self, address: str) -> WorkerLostError:
        self._lost.add(address)
        return WorkerLostError(f"Worker {address} was lost")
