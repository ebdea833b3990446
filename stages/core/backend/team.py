"""Threads that run compiled launches without the interpreter; see team_cpu.py."""

import ctypes
import os
import pickle
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NoReturn

import numpy as np

from stages.core.backend import team_cpu
from stages.core.backend.entries import Entry, entry_of
from stages.core.backend.team_cpu import LOCK, RAISED, ROW_WORDS

MOST_THREADS = 1024
_function_at = cache(ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4))


@dataclass(frozen=True)
class Call:
    """A step that runs a compiled twin in `parts` parts."""

    entry: Entry
    parts: int
    arguments: tuple

    def __call__(self) -> None:
        if self.parts > 1:
            Program([self])()
        else:
            run_alone(self.entry, self.arguments)


def run_alone(entry: Entry, arguments: tuple) -> None:
    """Runs a compiled twin whole, on the caller's thread."""
    if raised := _function_at(entry.address)(0, 1, id(arguments)):
        _raise(raised)


class Program:
    """A step that runs calls in turn, and returns to Python only after the last."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self._calls = calls  # the launches hold bare addresses
        self._launches = np.array([(c.entry.address, c.parts, id(c.arguments)) for c in calls])
        self._address = self._launches.ctypes.data
        self._threads = max(call.parts for call in calls)

    def __call__(self) -> None:
        try:
            team = _idle.pop()
        except IndexError:
            team = _Team()
        try:
            team.run(self._address, len(self._launches), self._threads)
        finally:
            _idle.append(team)


class _Team:
    """Serves one Python thread at a time, which leads it."""

    def __init__(self) -> None:
        python = ctypes.pythonapi
        system = ctypes.CDLL(None)
        functions = python.PyThread_acquire_lock, python.PyThread_release_lock, system.sched_yield
        calls = np.array([ctypes.cast(function, ctypes.c_void_p).value for function in functions])
        words = np.zeros((MOST_THREADS + 1) * ROW_WORDS, np.int64)
        aligned = words[-words.ctypes.data // 8 % ROW_WORDS :]
        self._board = aligned[: MOST_THREADS * ROW_WORDS].reshape(-1, ROW_WORDS)
        self._arguments = (np.int64(aligned.ctypes.data), calls)
        # Never freed, since a thread may still be spinning when the interpreter ends.
        python.Py_IncRef(ctypes.py_object(self))
        self._lead = _function_at(entry_of(team_cpu.lead, self._arguments).address)
        self._threads = 0

    def run(self, launches: int, count: int, threads: int) -> None:
        while self._threads < threads:
            self._add_thread()
        self._lead(launches, count, id(self._arguments))
        if raised := self._board.item(RAISED):
            _raise(raised)

    def _add_thread(self) -> None:
        python, thread = ctypes.pythonapi, self._threads
        lock = ctypes.PYFUNCTYPE(ctypes.c_int64)(("PyThread_allocate_lock", python))()
        python.PyThread_acquire_lock(ctypes.c_void_p(lock), 0)
        self._board[thread, LOCK] = lock
        follow = (
            _function_at(entry_of(team_cpu.follow, self._arguments).address) if thread else None
        )
        # Counted first: a part whose thread fails to start is done by the leader.
        self._threads += 1
        if follow:
            arguments = (thread, 0, id(self._arguments))
            threading.Thread(None, follow, f"rankline-{thread}", arguments, daemon=True).start()


_idle: list[_Team] = []
# A child has none of its parent's threads.
os.register_at_fork(after_in_child=_idle.clear)


def _raise(record: int) -> NoReturn:
    """numba's record of an exception starts with the address and the length of its pickle."""
    address, length = ctypes.c_void_p.from_address(record), ctypes.c_int32.from_address(record + 8)
    kind, arguments, *_ = pickle.loads(ctypes.string_at(address, length.value))
    raise kind(*arguments or ())
