"""Keeps numba's machine code between runs, one checked file for each function and signature.

numba's own cache misses an edit to a helper, compiles again for each place that the code is
installed in, and fails on a read-only or damaged folder.
"""

import hashlib
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.core.serialize import dumps

from stages.core.machine import machine_cache
from stages.core.store import staged

_CHECKSUM_BYTES = 32


class MachineCode(NullCache):
    def __init__(self, identity: str) -> None:
        """`identity` covers the function's source and that of its helpers."""
        self._identity = identity

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        code = read_code(self.key(signature))
        return code and CompileResult._rebuild(context, *code)

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:
            write_code(self.key(signature), result._reduce())

    def key(self, signature: Any) -> str:
        machine = cpu_target.target_context.codegen().magic_tuple()
        parts = self._identity, signature, machine, numba.__version__, sys.version
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def read_code(key: str) -> Any:
    """None if it is absent or damaged."""
    try:
        content = (code_folder() / key).read_bytes()
    except OSError:
        return None
    checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return pickle.loads(code) if hashlib.sha256(code).digest() == checksum else None


def write_code(key: str, value: Any) -> None:
    code = dumps(value)
    with suppress(OSError), staged(code_folder() / key) as draft:
        draft.write_bytes(hashlib.sha256(code).digest() + code)


def code_folder() -> Path:
    return Path(numba.config.CACHE_DIR or machine_cache() / "numba")  # type: ignore[attr-defined]
