"""Trains several models at once on one device, since a small one leaves most of a GPU idle.

Each task has a thread and its own queue on the device. Only the task that holds the turn runs host
code, and it passes the turn on only while it waits for its rounds. So tasks may share values with
no locks, and each gives the bits that it would give alone.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from typing import TypeVar

from stages.core.stage import Device

T = TypeVar("T")


class _Turn:
    def __init__(self) -> None:
        self.lock, self.is_cancelled = threading.Lock(), False

    def check(self) -> None:
        if self.is_cancelled:
            raise CancelledError


class _Own(threading.local):
    turn: _Turn | None = None


_own = _Own()


def together(tasks: Sequence[Callable[[], T]], device: Device, at_once: int) -> list[T]:
    """The tasks' results, in order. An error or a Ctrl-C ends the others at their next wait."""
    if (threads := min(at_once, len(tasks))) <= 1:
        return [task() for task in tasks]
    turn, waiting, results = _Turn(), enumerate(tasks), dict[int, T]()

    def work(queue: int) -> None:
        _own.turn = turn
        with turn.lock, device.own_queue(queue):
            for place, task in waiting:
                turn.check()
                results[place] = task()

    device.synchronize()
    with ThreadPoolExecutor(threads, "together") as pool:
        try:
            for worker in as_completed([pool.submit(work, queue) for queue in range(threads)]):
                worker.result()
        finally:
            turn.is_cancelled = True
    return [results[place] for place in range(len(tasks))]


def wait_for_rounds(device: Device) -> None:
    """Waits for the device, while any other task has the turn.

    Nothing but the loop's own rounds may be queued: the other tasks would not wait for it.
    """
    if (turn := _own.turn) is None:
        return device.synchronize()
    turn.lock.release()
    try:
        device.synchronize()
    finally:
        turn.lock.acquire()
    turn.check()
