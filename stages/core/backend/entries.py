"""The machine code of twins: read from the cache, or compiled, in several processes if need be.

Run as a program, this is one of those processes.
"""

import gc
import importlib
import logging
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from stages.core.backend.compiler import compile_entry
from stages.core.backend.machine_code import MachineCode, code_folder, read_code, write_code
from stages.core.interrupts import raise_if_interrupted

_ENTRY_VERSION = 1  # of what compiler.py makes of a twin
# A process takes about as long to start as this many twins take to compile.
_TWINS_PER_PROCESS = 3
_MOST_PROCESSES = 8


class Entry:
    """One twin, for one set of argument types."""

    def __init__(self, twin: Any, kinds: tuple[Any, ...]) -> None:
        self.twin, self.kinds = twin, kinds
        # The name of a struct's type leaves out the names of its fields, which decide the code too.
        fields = [kind.fields for kind in kinds if hasattr(kind, "fields")]
        self._name = "twin_" + twin._cache.key((_ENTRY_VERSION, *kinds, *fields))
        self._library: Any = None
        self._address = 0

    @property
    def address(self) -> int:
        """See `compile_entry`."""
        if not self._address:
            with global_compiler_lock:
                if not self.load():
                    self._compile()
                self._address = self._library.get_pointer_to_function(self._name)
        return self._address

    @global_compiler_lock
    def load(self) -> bool:
        """Whether the code is there without compiling."""
        if self._library is None and (code := read_code(self._name)):
            rtsys.initialize(cpu_target.target_context)
            self._library = cpu_target.target_context.codegen().unserialize_library(code)
        return self._library is not None

    def _compile(self) -> None:
        raise_if_interrupted()
        _announce()
        # The compiler makes millions of objects that live until it ends.
        with ExitStack() as paused:
            if gc.isenabled():
                gc.disable()
                paused.callback(gc.enable)
            self._library = compile_entry(self.twin, self.kinds, self._name)
        if not self._library.has_dynamic_globals:
            write_code(self._name, self._library.serialize_using_object_code())


_entries: dict[tuple, Entry] = {}


def is_compiled(twin: Any) -> bool:
    return isinstance(getattr(twin, "_cache", None), MachineCode)


def entry_of(twin: Any, arguments: tuple) -> Entry:
    key = twin, _type_key(arguments)
    if key not in _entries:
        _entries[key] = Entry(twin, tuple(map(numba.typeof, arguments)))
    return _entries[key]


def _type_key(value: Any) -> Any:
    """Tells types apart as `numba.typeof` does, in far less time."""
    if isinstance(value, tuple):
        return type(value), *map(_type_key, value)
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.writeable
    return type(value)


def compile_together(entries: Iterable[Entry], cores: int) -> None:
    """Shares out the entries that lack code. Other processes hand theirs back through the cache."""
    lacking = [entry for entry in dict.fromkeys(entries) if not entry.load()]
    processes = min(cores, len(lacking) // _TWINS_PER_PROCESS, _MOST_PROCESSES)
    if processes < 2 or not sys.executable:
        return
    with suppress(OSError):
        code_folder().mkdir(parents=True, exist_ok=True)
    if not os.access(code_folder(), os.W_OK):
        return
    # The longest go first, so that the processes end together.
    lacking.sort(key=lambda entry: -len(entry.twin.py_func.__code__.co_code))
    named = [(e.twin.__module__, e.twin.__name__, e.kinds) for e in lacking]
    with tempfile.TemporaryDirectory(dir=code_folder()) as folder, ExitStack() as running:
        Path(folder, "twins").write_bytes(pickle.dumps(named))
        others = []
        for _ in range(processes - 1):
            # What another process fails on is compiled here, which then shows the error.
            other = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, folder],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            others.append(running.enter_context(other))
            running.callback(other.kill)
        _compile_unclaimed(lacking, Path(folder))
        for other in others:
            other.wait()


def _compile_unclaimed(entries: Sequence[Entry], claims: Path) -> None:
    for place, entry in enumerate(entries):
        with suppress(FileExistsError):
            (claims / str(place)).mkdir()
            _ = entry.address


@cache
def _announce() -> None:
    logging.getLogger(__name__).info("Compiling kernels for this CPU. Later runs reuse them.")


if __name__ == "__main__":
    claims = Path(sys.argv[1])
    listed = pickle.loads((claims / "twins").read_bytes())
    twins = [Entry(getattr(importlib.import_module(m), name), kinds) for m, name, kinds in listed]
    _compile_unclaimed(twins, claims)
    os._exit(0)  # taking LLVM down would keep the first process waiting
