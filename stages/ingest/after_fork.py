"""Lets a forked process read data frames.

Polars' threads do not survive a fork, and a child that calls on them waits for ever. So such a
child hands the work to a fresh Python, which lives until the child ends.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
_START = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    f"from {__name__} import serve; serve()"
)


class _FreshPython:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: Any = None

    def call(self, function: Callable[..., T], arguments: tuple) -> T:
        # Wrapped twice, so that the stream stays in step if the inner one cannot be read.
        request = pickle.dumps(pickle.dumps((function, arguments)))
        with self._lock:
            # Taken out meanwhile, so that an interrupted call leaves no answer for the next.
            process, self._process = self._process, None
            if process is None:
                process = subprocess.Popen(
                    [sys.executable, "-c", _START], stdin=subprocess.PIPE, stdout=subprocess.PIPE
                )
                request = pickle.dumps(sys.path) + request
            process.stdin.write(request)
            process.stdin.flush()
            result, error = pickle.load(process.stdout)
            self._process = process
        if error is not None:
            raise error
        return result


_fresh: _FreshPython | None = None


def with_polars(function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`, in a process whose Polars works. All three must pickle."""
    return function(*arguments) if _fresh is None else _fresh.call(function, arguments)


def serve() -> None:
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answer: tuple[Any, Exception | None]
    while True:
        try:
            request = pickle.load(requests)
        except EOFError:
            return
        try:
            function, arguments = pickle.loads(request)
            answer = function(*arguments), None
        except Exception as error:
            answer = None, error
        pickle.dump(answer, answers)
        answers.flush()


def _note_fork() -> None:
    global _fresh
    _fresh = _FreshPython() if "polars" in sys.modules else None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
