"""Compiles the CPU twins with numba, and keeps the machine code between runs."""

import hashlib
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

from stages.backend.source import ROOT

_COMPILED_IMPORT = re.compile(r"^from (stages\.[\w.]+_cpu) import", re.MULTILINE)
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_NO_COUNTS: dict[str, Any] = {"_nrt": False}
_NO_WRAPPER: dict[str, Any] = {"no_cfunc_wrapper": True}


def kernel(function: Callable[..., None]) -> Any:
    """A kernel's twin. It takes `(worker, workers)` and then the CUDA kernel's arguments."""
    return cached(function)


def cached(function: Callable[..., Any]) -> Any:
    """A compiled function that is called from Python."""
    # numba notices edits to the function's own file only, so the folder's name covers the helpers.
    previous = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    root = previous or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rankline")
    numba.config.CACHE_DIR = str(Path(root, _digest(function.__module__)))  # type: ignore[attr-defined]
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = previous  # type: ignore[attr-defined]


def helper(function: Callable[..., Any]) -> Any:
    """A function inlined into kernels. Import it absolutely, so that `_digest` finds it."""
    return numba.njit(forceinline=True, **_OPTIONS, **_NO_WRAPPER)(function)


def hot_helper(function: Callable[..., Any]) -> Any:
    """A helper that is called for every row. It counts no references, so it cannot allocate."""
    return numba.njit(forceinline=True, **_OPTIONS, **_NO_WRAPPER, **_NO_COUNTS)(function)


@cache
def _digest(module: str) -> str:
    text = (ROOT / f"{module.replace('.', '/')}.py").read_text(encoding="utf-8")
    imported = "".join(map(_digest, _COMPILED_IMPORT.findall(text)))
    return hashlib.sha256((text + imported).encode()).hexdigest()[:16]
