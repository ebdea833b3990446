"""Where kernels run: CUDA through CuPy, or their numba twins on CPU threads."""

from pipelines.errors import UserError
from stages.backend.base import Backend, Grid, Launch

__all__ = ["Backend", "Grid", "Launch", "open_backend"]


def open_backend(device: str = "auto", threads: int | None = None) -> Backend:
    """`device` is auto, cpu or cuda. Without `threads`, the CPU back end uses every core."""
    if device not in ("auto", "cpu", "cuda"):
        raise UserError(f"device must be auto, cpu or cuda, not {device!r}.")
    if threads is not None and threads < 1:
        raise UserError(f"threads must be at least 1, or null for every core, not {threads}.")
    if device != "cpu":
        obstacle = cuda_obstacle()
        if obstacle is None:
            from stages.backend.cuda import CudaBackend

            return CudaBackend()
        if device == "cuda":
            raise UserError(f"device=cuda cannot be used: {obstacle}. Or set device=cpu.")
    from stages.backend.cpu import CpuBackend

    return CpuBackend(threads)


def cuda_obstacle() -> str | None:
    """Why there is no usable GPU, or None if there is one."""
    try:
        import cupy
    except ImportError:
        return "CuPy is not installed; install Rankline's cuda12 or cuda13 extra"
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        return f"no GPU answers ({error}); check the NVIDIA driver"
    return None
