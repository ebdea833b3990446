"""Where kernels run: CUDA through CuPy, or their numba twins on CPU threads."""

import sys
from importlib.util import find_spec

from stages.core.backend.base import Backend, Grid, Launch
from stages.core.backend.cupy_cache import spare_unwritable_cache
from stages.core.errors import UserError
from stages.core.machine import wake_gpu

__all__ = ["Backend", "Grid", "Launch", "open_backend"]


def open_backend(device: str = "auto", threads: int | None = None) -> Backend:
    """`device` is auto, cpu or cuda. Without `threads`, the CPU back end uses every core."""
    if device not in ("auto", "cpu", "cuda"):
        raise UserError(f"device must be auto, cpu or cuda, not {device!r}.")
    if threads is not None and threads < 1:
        raise UserError(f"threads must be at least 1, or null for every core, not {threads}.")
    if device != "cpu":
        if "cupy" not in sys.modules and find_spec("cupy"):
            wake_gpu(with_context=True)
        obstacle = cuda_obstacle()
        if obstacle is None:
            from stages.core.backend.cuda import CudaBackend

            return CudaBackend()
        if device == "cuda":
            raise UserError(f"device=cuda cannot be used: {obstacle}. Or set device=cpu.")
    from stages.core.backend.cpu import CpuBackend

    return CpuBackend(threads)


def cuda_obstacle() -> str | None:
    """Why there is no usable GPU, or None if there is one."""
    if "cupy" not in sys.modules and find_spec("cupy"):
        spare_unwritable_cache()
    try:
        import cupy
    except ImportError:
        return "CuPy is not installed; install Rankline's cuda12 or cuda13 extra"
    try:
        cupy.cuda.runtime.getDeviceCount()
        gpu = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)
    except cupy.cuda.runtime.CUDARuntimeError as error:
        return f"no GPU answers ({error}); check the NVIDIA driver"
    if (gpu["major"], gpu["minor"]) < (7, 5):
        return (
            f"{gpu['name'].decode()} has compute capability {gpu['major']}.{gpu['minor']}, and "
            "the kernels need 7.5, as in a T4; use a later GPU"
        )
    return None
