import numpy as np
import pytest

from rankline import UserError

KERNEL = """#include "stages/core/backend/common.cuh"
#include "factor.cuh"
KERNEL scale(float* values, i64 count) { FOR_EACH(i, count) values[i] *= FACTOR; }
"""
TWIN = """from stages.core.backend.common_cpu import share
from stages.core.backend.jit import kernel

@kernel
def scale(worker, workers, values, count):
    begin, end = share(worker, workers, count)
    for i in range(begin, end):
        values[i] *= 3
"""


@pytest.mark.parametrize("module", ["own_kernels", "own_package.kernels"])
def test_a_users_kernel_and_its_twin_are_found(backend, module, tmp_path, monkeypatch):
    module = module.replace("own", f"own_{backend.name[:3]}")
    stem = tmp_path / module.replace(".", "/")
    stem.parent.mkdir(exist_ok=True)
    stem.with_suffix(".cu").write_text(KERNEL)
    stem.with_name("factor.cuh").write_text("constexpr float FACTOR = 3;\n")
    stem.with_name(f"{stem.name}_cpu.py").write_text(TWIN)
    monkeypatch.syspath_prepend(tmp_path)
    values = backend.to_device(np.float32([1, 2]))
    backend.run(f"{module}.scale", backend.cover(2), values, 2)
    assert backend.to_host(values).tolist() == [3, 6]


def test_a_kernel_without_a_twin_says_where_to_put_one(cpu):
    with pytest.raises(UserError, match="a module nowhere_cpu"):
        cpu.run("nowhere.scale", cpu.cover(1))
