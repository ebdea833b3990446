"""The loops that a team's threads stay in, so that handing out a kernel takes microseconds.

The board has a row for each thread, and row 0 is the leader's. To start a launch the leader offers
part p to thread p. It then does part 0, and any part that is still on offer, so a thread that is
asleep or has lost its core holds nobody up. A waiting thread spins briefly, and then sleeps.
"""
# mypy: disable-error-code="call-arg, arg-type, var-annotated"

import platform
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from stages.core.backend.jit import hot_helper, kernel

ROW_WORDS = 16  # two cache lines, which are fetched together
# The words of a row. MAIL is the address of a launch, or tells the leader that all is done.
MAIL, ASLEEP, LOCK, PENDING, RAISED = range(5)
# The C functions that the loops call.
ACQUIRE, RELEASE, YIELD = range(3)
# The words of a launch.
ENTRY, PARTS, ARGUMENTS = range(3)

_SPINS = 4096  # about 0.1 to 0.3 ms
_SPINS_BEFORE_YIELDING = 256
_SPINS_PER_YIELD = 64
_WORD = ir.IntType(64)


def _at(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, _WORD.as_pointer())


def _on_words(count: int, generate: Callable[..., Any]) -> Any:
    signature = types.int64(*[types.int64] * count)
    return signature, lambda context, builder, signature, words: generate(builder, *words)


@intrinsic
def _read(_: Any, address: Any) -> Any:
    return _on_words(1, lambda b, at: b.load_atomic(_at(b, at), "seq_cst", 8))


@intrinsic
def _swap(_: Any, address: Any, word: Any) -> Any:
    return _on_words(2, lambda b, at, word: b.atomic_rmw("xchg", _at(b, at), word, "seq_cst"))


@intrinsic
def _add(_: Any, address: Any, word: Any) -> Any:
    return _on_words(2, lambda b, at, word: b.atomic_rmw("add", _at(b, at), word, "seq_cst"))


@intrinsic
def _call(_: Any, function: Any, first: Any, second: Any, third: Any) -> Any:
    kind = ir.FunctionType(_WORD, [_WORD] * 3).as_pointer()
    return _on_words(4, lambda b, at, *words: b.call(b.inttoptr(at, kind), words))


@intrinsic
def _pause(_: Any) -> Any:
    def generate(builder: Any) -> Any:
        if platform.machine() == "x86_64":
            kind, name = ir.FunctionType(ir.VoidType(), []), "llvm.x86.sse2.pause"
            builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [])
        return _WORD(0)

    return _on_words(0, generate)


@hot_helper
def _word(board: int, thread: int, word: int) -> int:
    return board + 8 * (thread * ROW_WORDS + word)


@hot_helper
def _send(board: int, thread: int, mail: int, calls: np.ndarray) -> None:
    _swap(_word(board, thread, MAIL), mail)
    if _read(_word(board, thread, ASLEEP)) and _swap(_word(board, thread, ASLEEP), 0):
        _call(calls[RELEASE], _read(_word(board, thread, LOCK)), 0, 0)


@hot_helper
def _take(board: int, thread: int) -> int:
    return _swap(_word(board, thread, MAIL), 0) if _read(_word(board, thread, MAIL)) else 0


@hot_helper
def _receive(board: int, thread: int, calls: np.ndarray) -> int:
    asleep, spins = _word(board, thread, ASLEEP), 0
    while True:
        mail = _take(board, thread)
        if mail:
            return mail
        spins += 1
        _pause()
        if spins > _SPINS_BEFORE_YIELDING and spins % _SPINS_PER_YIELD == 0:
            _call(calls[YIELD], 0, 0, 0)
        if spins == _SPINS:
            spins = 0
            _swap(asleep, 1)
            # Whoever else clears the flag releases the lock, which must then be taken again.
            if not _read(_word(board, thread, MAIL)) or not _swap(asleep, 0):
                _call(calls[ACQUIRE], _read(_word(board, thread, LOCK)), 1, 0)


@hot_helper
def _do_part(board: int, launch: int, part: int) -> bool:
    """Whether it was the last to end."""
    entry, parts = _read(launch + 8 * ENTRY), _read(launch + 8 * PARTS)
    raised = _call(entry, part, parts, _read(launch + 8 * ARGUMENTS))
    if raised:
        _swap(_word(board, 0, RAISED), raised)
    return parts == 1 or _add(_word(board, 0, PENDING), -1) == 1


@kernel
def follow(thread: int, _: int, board: np.int64, calls: np.ndarray) -> None:
    while True:
        if _do_part(board, _receive(board, thread, calls), thread):
            _send(board, 0, 1, calls)


@kernel
def lead(first: int, launches: int, board: np.int64, calls: np.ndarray) -> None:
    """Runs the `launches` that start at address `first`, until one raises."""
    _swap(_word(board, 0, RAISED), 0)
    for index in range(launches):
        launch = first + 24 * index
        parts = _read(launch + 8 * PARTS)
        _swap(_word(board, 0, PENDING), parts)
        for thread in range(1, parts):
            _send(board, thread, launch, calls)
        done = _do_part(board, launch, 0)
        for thread in range(parts - 1, 0, -1):
            if not done and _take(board, thread):
                done = _do_part(board, launch, thread)
        if not done:
            _receive(board, 0, calls)
        if _read(_word(board, 0, RAISED)):
            return
