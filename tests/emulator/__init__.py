"""Runs the .cu files without a GPU, so that every machine can compare them with their twins.

It finds wrong results, deadlocks, misaligned accesses and reads of unwritten memory. It says
nothing of speed, of races between blocks, or of CuPy: its arrays are NumPy's.
"""

import platform
import shutil

import pytest

from tests.emulator.backend import EmulatedBackend


def emulated_backend(**limits):
    """`limits` are `multiprocessors` and `shared_bytes_per_block`."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64") or not shutil.which("g++"):
        pytest.skip("emulating CUDA needs g++ on x86-64 Linux")
    return EmulatedBackend(**limits)
