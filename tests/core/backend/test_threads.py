"""The CPU back end's threads, and its compiling."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from stages.core.backend import Grid
from stages.core.backend.cpu import CpuBackend

KERNELS = """#include "stages/core/backend/common.cuh"
KERNEL rotate(const i64* source, i64* target) {}
KERNEL refuse(i64 part) {}
"""
TWINS = """from stages.core.backend.common_cpu import share
from stages.core.backend.jit import kernel

@kernel
def rotate(worker, workers, source, target):
    begin, end = share(worker, workers, len(source))
    for i in range(begin, end):
        target[i] = source[len(source) - 1 - i] + 1

@kernel
def refuse(worker, workers, part):
    if worker == part:
        raise ValueError("refused")
"""
WIDE = Grid(work=1 << 40)


@pytest.fixture(scope="module", autouse=True)
def kernels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    (folder / "threaded.cu").write_text(KERNELS)
    (folder / "threaded_cpu.py").write_text(TWINS)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield


def rotated(backend, rounds=50):
    """Each launch reads what other threads wrote in the last, and a NumPy twin parts the runs."""
    a, b, kept = np.arange(1000), np.zeros(1000, np.int64), np.zeros(1000, np.int64)
    there = backend.bind("threaded.rotate", WIDE, a, b)
    back = backend.bind("threaded.rotate", Grid(work=12_000), b, a)
    one_round = backend.capture([there, back, backend.copy(kept, a), there, back])
    for _ in range(rounds):
        one_round()
    return (kept - np.arange(1000)).tolist() == [4 * rounds - 2] * 1000


@pytest.mark.parametrize("threads", [1, 2, 40])
def test_a_launch_ends_before_the_next_starts_however_few_the_cores(threads):
    assert rotated(CpuBackend(threads))


def test_several_callers_share_a_back_end(cpu):
    with ThreadPoolExecutor(4) as callers:
        assert all(callers.map(rotated, [cpu] * 8))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_has_threads_of_its_own(cpu):
    assert rotated(cpu)
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(not rotated(cpu)))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize(("grid", "part"), [(Grid(), 0), (WIDE, 0), (WIDE, 2)])
def test_a_twins_exception_reaches_the_caller_and_stops_the_round(cpu, grid, part):
    target = np.zeros(4, np.int64)
    later = cpu.bind("threaded.rotate", WIDE, np.arange(4), target)
    refuse = cpu.bind("threaded.refuse", grid, part)
    for step in (refuse, cpu.capture([refuse, later])):
        with pytest.raises(ValueError, match="refused"):
            step()
    assert not target.any()
    assert rotated(cpu)


def test_twins_compiled_by_several_processes_all_run(tmp_path):
    (tmp_path / "many.cu").write_text("".join(f"KERNEL add{i}(i64* sum) {{}}\n" for i in range(6)))
    twins = (f"@kernel\ndef add{i}(w, n, sum):\n    sum[0] += {10**i}\n" for i in range(6))
    (tmp_path / "many_cpu.py").write_text(TWINS + "".join(twins))
    program = """import numpy as np
from stages.core.backend import Grid, cpu
cpu._usable_cores = lambda: 2
backend, total = cpu.CpuBackend(), np.zeros(1, np.int64)
backend.capture([backend.bind(f"many.add{i}", Grid(), total) for i in range(6)])()
print(total[0])"""
    environment = {
        **os.environ,
        "NUMBA_CACHE_DIR": str(tmp_path / "code"),
        "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path]),
    }
    assert subprocess.check_output([sys.executable, "-c", program], env=environment) == b"111111\n"
    assert all(path.is_file() for path in (tmp_path / "code").iterdir())
