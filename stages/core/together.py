"""Trains several models at once on one device, since a small one leaves most of a GPU idle.

The caller starts on the tasks. When one waits for its rounds and there is room for another model,
a further thread starts on the next, with a queue of its own on the device. Only the thread that has
the turn runs host code, and it passes the turn on only while it waits. So tasks may share values
with no locks, and each gives the bits that it would give alone.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from stages.core.stage import Device

T = TypeVar("T")


@dataclass(frozen=True)
class Room:
    """A stage's result that says how many models like its own may train at once."""

    at_once: int = field(compare=False)


class _Team:
    def __init__(self, tasks: Sequence[Callable[[], Any]], at_once: int) -> None:
        self.at_once, self.turn = at_once, threading.RLock()
        self.waiting, self.results = deque(enumerate(tasks)), dict[int, Any]()
        self.helpers: dict[int, threading.Thread] = {}
        """By queue. The caller has queue 0."""
        self.errors: list[BaseException] = []

    def work(self, queue: int) -> None:
        while self.waiting and not self.errors and queue < self.at_once:
            place, task = self.waiting.popleft()
            self.results[place] = task()

    def start_helper(self, device: Device) -> None:
        busy = {queue for queue, helper in self.helpers.items() if helper.is_alive()}
        if self.waiting and (queue := min({*range(1, self.at_once)} - busy, default=0)):
            self.helpers[queue] = threading.Thread(target=self._help, args=(device, queue))
            self.helpers[queue].start()

    def _help(self, device: Device, queue: int) -> None:
        _own.team, _own.is_helper = self, True
        try:
            with self.turn, device.own_queue(queue):
                self.work(queue)
        except BaseException as error:
            self.errors.append(error)


class _Own(threading.local):
    team: _Team | None = None
    is_helper = False


_own = _Own()


def together(tasks: Sequence[Callable[[], T]], at_once: int = 1) -> list[T]:
    """The tasks' results, in order. An error or a Ctrl-C ends the others at their next wait.

    A task may change `at_once` by `allow`. Tasks within a task run in turn.
    """
    if _own.team is not None or len(tasks) < 2:
        return [task() for task in tasks]
    _own.team = team = _Team(tasks, at_once)
    try:
        team.turn.acquire()
        team.work(0)
    except BaseException as error:
        team.errors.append(error)
    _own.team = None
    with suppress(RuntimeError):  # A Ctrl-C may have come while it waited for the turn.
        team.turn.release()
    while helpers := [helper for helper in [*team.helpers.values()] if helper.is_alive()]:
        try:
            helpers[0].join()
        except KeyboardInterrupt as error:
            team.errors.append(error)
    if team.errors:
        raise team.errors[0]
    return [team.results[place] for place in range(len(tasks))]


def allow(room: Room) -> None:
    if _own.team is not None:
        _own.team.at_once = room.at_once


def is_helper() -> bool:
    """Whether this task runs beside the caller's, which is the one to show progress."""
    return _own.is_helper


@contextmanager
def giving_way(device: Device | None = None) -> Iterator[None]:
    """Lets the other tasks run while this one waits. With `device`, a further one may start.

    No work on a shared value may be queued, since the others would not wait for it.
    """
    if (team := _own.team) is None:
        yield
        return
    if device is not None:
        team.start_helper(device)
    team.turn.release()
    try:
        yield
    finally:
        team.turn.acquire()
    if team.errors:
        raise KeyboardInterrupt
