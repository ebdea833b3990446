"""Compiles the CPU twins with numba, and keeps the machine code between runs."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

from stages.core.backend.compiler import Helper
from stages.core.backend.machine_code import MachineCode
from stages.core.imports import modules_named_in

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_NO_WRAPPER: dict[str, Any] = {"no_cfunc_wrapper": True}


def kernel(function: Callable[..., None]) -> Any:
    """A kernel's twin. It takes `(worker, workers)` and then the CUDA kernel's arguments."""
    return cached(function)


def cached(function: Callable[..., Any]) -> Any:
    """A compiled function that is called from Python."""
    compiled = numba.njit(**_OPTIONS, **_NO_WRAPPER)(function)
    compiled._cache = MachineCode(
        f"{_digest(function.__module__)} {function.__module__} {function.__qualname__}"
    )
    return compiled


def helper(function: Callable[..., Any]) -> Any:
    """A function inlined into kernels. Keep it in a `_cpu` module, where `_digest` looks."""
    return Helper(function, _OPTIONS)


def hot_helper(function: Callable[..., Any]) -> Any:
    """A helper that is called for every row. It counts no references, so it cannot allocate."""
    return Helper(function, {**_OPTIONS, "_nrt": False})


@cache
def _digest(module: str) -> str:
    """Of a twin's file and of the `_cpu` modules that it has imported, which hold its helpers."""
    loaded = sys.modules[module]
    source = Path(str(loaded.__file__)).read_bytes()
    imported, _ = modules_named_in(source, loaded.__package__ or "")
    helpers = (name for name in imported if name.endswith("_cpu"))
    digests = "".join(_digest(name) for name in helpers if name in sys.modules)
    return hashlib.sha256(source + digests.encode()).hexdigest()[:16]
