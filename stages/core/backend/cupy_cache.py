"""CuPy fails without a folder to keep its kernels in, as in a read-only container."""

import os
from contextlib import suppress


def spare_unwritable_cache() -> None:
    """Call it before importing CuPy, which then keeps its kernels in memory if it must."""
    folder = os.environ.get("CUPY_CACHE_DIR") or os.path.expanduser("~/.cupy/kernel_cache")
    with suppress(OSError):
        os.makedirs(folder, exist_ok=True)
    if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        # CuPy makes the folder even if it will not use it, so it must be one that exists.
        os.environ.update(CUPY_CACHE_IN_MEMORY="1", CUPY_CACHE_DIR=os.path.dirname(__file__))
