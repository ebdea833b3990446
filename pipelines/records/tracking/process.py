"""Starts the tracking process and talks to it. The command imports this first, so it is light."""

import atexit
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from queue import Queue
from typing import Any, TypeVar

T = TypeVar("T")
_PACKAGES = os.path.abspath(os.path.join(__file__, *[os.pardir] * 4))
_MOST_PROCESSES, _CORES_PER_HELPER = 3, 4
EXPECTS_SQLITE = "--sqlite"
_NO_RUN = {"tracking.enabled=false", "dry_run=true", "-h", "--help", "--hydra-help", "-c", "--cfg"}


class TrackingError(Exception):
    """What MLflow said, or that its process is gone."""


class TrackingProcess:
    """Its tasks take turns on one thread, so a job never waits for the pipe."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._starting, self._is_used = threading.Lock(), False
        self._tasks: Queue[tuple[Future[Any], Callable[[], Any]]] = Queue()
        threading.Thread(target=self._work, name="tracking", daemon=True).start()

    @property
    def backlog(self) -> int:
        return self._tasks.unfinished_tasks

    @property
    def is_idle(self) -> bool:
        return not self.backlog

    def start(self, *flags: str) -> subprocess.Popen[bytes]:
        with self._starting:
            self._child = self._child or _spawn(flags)
            return self._child

    def stop_if_unused(self) -> None:
        """One that has had work leaves by itself when the pipe closes, having ended its runs."""
        if not self._is_used:
            self._stop()

    def submit(self, task: Callable[[], T]) -> Future[T]:
        self._is_used = True
        future: Future[T] = Future()
        self._tasks.put((future, task))
        return future

    def call(self, request: dict[str, Any], was_tried: bool = False) -> Any:
        """For tasks only. A process that has died is replaced, and asked again."""
        for is_repeat in (was_tried, True):
            child = self.start()
            assert child.stdin is not None
            assert child.stdout is not None
            with suppress(BrokenPipeError):
                child.stdin.write(json.dumps(request | {"is_repeat": is_repeat}).encode() + b"\n")
                child.stdin.flush()
            if (line := child.stdout.readline()).endswith(b"\n"):
                answer = json.loads(line)
                if "error" in answer:
                    raise TrackingError(answer["error"])
                return answer["result"]
            self._stop()
        raise TrackingError(f"the tracking process ended with status {child.returncode}")

    def _stop(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            with suppress(BrokenPipeError), child:
                child.kill()
            child.wait()

    def _work(self) -> None:
        while True:
            future, task = self._tasks.get()
            try:
                future.set_result(task())
            except Exception as error:
                future.set_exception(error)
            self._tasks.task_done()


def _spawn(flags: Sequence[str]) -> subprocess.Popen[bytes]:
    path = os.pathsep.join([*map(os.path.abspath, sys.path), _PACKAGES])
    return subprocess.Popen(
        [sys.executable, "-P", "-m", f"{__package__}.worker", *flags],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": path},
        # Out of reach of a signal to the job's group, so that it can record the kill.
        start_new_session=True,
    )


_by_owner: dict[int, list[TrackingProcess]] = {}


def tracking_process() -> TrackingProcess:
    """The one that serves this process's runs, or the least busy of several. A fork has its own."""
    return min(_processes(), key=lambda process: process.backlog)


def start_for_sweep(*flags: str) -> None:
    """Logging a run takes as long as a short job, so a sweep gets more processes on spare cores."""
    processes = _processes()
    wanted = min(_MOST_PROCESSES, 1 + _cores() // _CORES_PER_HELPER)
    processes += [TrackingProcess() for _ in range(wanted - len(processes))]
    for process in processes:
        process.start(*flags)


def stop_unused() -> None:
    for process in _processes():
        process.stop_if_unused()


def _processes() -> list[TrackingProcess]:
    if os.getpid() not in _by_owner:
        _by_owner.setdefault(os.getpid(), [TrackingProcess()])
    return _by_owner[os.getpid()]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def start_for_command(words: Sequence[str]) -> None:
    """Lets MLflow load while the command does, unless its words show that no run is tracked."""
    if not _NO_RUN & {word.lstrip("+").lower() for word in words}:
        names_a_store = os.environ.get("MLFLOW_TRACKING_URI") or "tracking.uri=" in " ".join(words)
        flags = () if names_a_store else (EXPECTS_SQLITE,)
        tracking_process().start(*flags)
        if {"-m", "--multirun"} & set(words):
            start_for_sweep(*flags)
        atexit.register(stop_unused)
