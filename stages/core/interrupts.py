"""Keeps a Ctrl-C that Python would drop.

`KeyboardInterrupt` is raised in whatever code happens to be running. A finalizer or a callback from
C drops it, and numba's compiler runs thousands of those; a library may turn it into another error.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


class _CtrlC(threading.local):
    """What a thread knows of it. Signals reach only the main thread."""

    is_pressed = False
    is_held = False


_ctrl_c = _CtrlC()


def _remember(*_: object) -> None:
    _ctrl_c.is_pressed = True
    raise_if_interrupted()


def keeps_ctrl_c(function: F) -> F:
    """The call ends in `KeyboardInterrupt` if Ctrl-C was pressed during it.

    A program that handles or ignores the signal itself is left alone.
    """

    @wraps(function)
    def keeping(*arguments: Any, **named: Any) -> Any:
        is_main = threading.current_thread() is threading.main_thread()
        is_outermost = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        try:
            if is_outermost:
                signal.signal(signal.SIGINT, _remember)
            result = function(*arguments, **named)
        except Exception:
            raise_if_interrupted()
            raise
        else:
            raise_if_interrupted()
            return result
        finally:
            if is_outermost:
                # Held before any call, so that one more press cannot leave our handler in place.
                _ctrl_c.is_held, _ctrl_c.is_pressed = True, False
                _restore()

    return cast(F, keeping)


def _restore() -> None:
    """Puts Python's handler back, unless the call has set one of its own."""
    try:
        if (found := signal.signal(signal.SIGINT, signal.default_int_handler)) is not _remember:
            signal.signal(signal.SIGINT, found)
        if _ctrl_c.is_pressed:
            raise KeyboardInterrupt
    finally:
        _ctrl_c.is_held = _ctrl_c.is_pressed = False


def raise_if_interrupted() -> None:
    """Long work under `keeps_ctrl_c` calls this between its parts."""
    if _ctrl_c.is_pressed and not _ctrl_c.is_held:
        raise KeyboardInterrupt from None


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Under `keeps_ctrl_c`, a Ctrl-C waits until after the block."""
    try:
        _ctrl_c.is_held = True
        yield
    finally:
        _ctrl_c.is_held = False
