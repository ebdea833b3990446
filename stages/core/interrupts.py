"""Keeps a Ctrl-C that Python would drop.

`KeyboardInterrupt` is raised in whatever code happens to be running. A finalizer or a callback from
C drops it, and numba's compiler runs thousands of those; a library may turn it into another error.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


@dataclass
class _Handler:
    """Python's own handler, but it remembers."""

    is_pressed: bool = False
    is_held: bool = False

    def __call__(self, *_: object) -> None:
        self.is_pressed = True
        if not self.is_held:
            raise KeyboardInterrupt


def keeps_ctrl_c(function: F) -> F:
    """The call ends in `KeyboardInterrupt` if Ctrl-C was pressed during it.

    A program that handles or ignores the signal itself is left alone.
    """

    @wraps(function)
    def keeping(*arguments: Any, **named: Any) -> Any:
        is_outermost = _handler() is signal.default_int_handler
        try:
            if is_outermost:
                signal.signal(signal.SIGINT, _Handler())
            result = function(*arguments, **named)
        except Exception:
            raise_if_interrupted()
            raise
        else:
            raise_if_interrupted()
            return result
        finally:
            if is_outermost and isinstance(_handler(), _Handler):
                signal.signal(signal.SIGINT, signal.default_int_handler)

    return cast(F, keeping)


def raise_if_interrupted() -> None:
    """Long work under `keeps_ctrl_c` calls this between its parts."""
    handler = _handler()
    if isinstance(handler, _Handler) and handler.is_pressed and not handler.is_held:
        raise KeyboardInterrupt from None


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Under `keeps_ctrl_c`, a Ctrl-C waits until after the block."""
    found = _handler()
    handler = found if isinstance(found, _Handler) else _Handler()
    handler.is_held = True
    try:
        yield
    finally:
        handler.is_held = False


def _handler() -> object:
    """Signals reach only the main thread."""
    is_main = threading.current_thread() is threading.main_thread()
    return signal.getsignal(signal.SIGINT) if is_main else None
