"""Every kernel compiles for the oldest and the newest GPU we support, and has a twin."""

import importlib
import inspect

import pytest

from stages.core.backend.source import COMPILE_OPTIONS, ROOT, kernel_arguments, kernel_source
from tests.emulator.compiler import kernel_names

MODULES = sorted(
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for package in ("stages", "experiments")
    for path in (ROOT / package).rglob("*.cu")
)
# The CPU scores a forest by another method, which tests/model/predict holds to the same bits.
GPU_ONLY = {"stages.model.predict.staged"}


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize("module", MODULES)
def test_compiles_with_nvrtc(module, architecture):
    """A file that takes macros gives each a default under #ifndef."""
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    _, program = nvrtc.nvrtcCreateProgram(
        kernel_source(module).encode(), module.encode(), 0, [], []
    )
    options = [o.encode() for o in (*COMPILE_OPTIONS, "--ftz=true", f"-arch={architecture}")]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytes(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(program)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()


@pytest.mark.parametrize("module", sorted({*MODULES} - GPU_ONLY))
def test_each_kernel_has_a_twin_with_its_arguments(module):
    twins = importlib.import_module(f"{module}_cpu")
    names = kernel_names(kernel_source(module))
    assert names
    for name in names:
        parameters = list(inspect.signature(getattr(twins, name)).parameters)
        assert len(parameters) == 2 + len(kernel_arguments(module, name)), name
