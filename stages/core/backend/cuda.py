"""The CUDA back end: kernels compiled by CuPy, and rounds replayed as captured graphs."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import cupy
import numpy as np

from stages.core.backend.base import Backend, Grid
from stages.core.backend.source import (
    COMPILE_OPTIONS,
    Argument,
    changed_macros,
    kernel_arguments,
    kernel_source,
)
from stages.core.stage import Array, Step

_DEFAULT_SHARED_BYTES = 48 << 10
_CORES_TO_SPARE = 8
# Enough that the libraries take the path that they take for real data.
_LOADING_ITEMS = 1 << 14
Macros = tuple[tuple[str, int | str], ...]
# Binding does not wait for the compiler, so a round's kernels are compiled side by side.
_COMPILERS = ThreadPoolExecutor(os.cpu_count(), "nvrtc")
_MODULES: dict[tuple[str, Macros], Future[Any]] = {}


@dataclass(frozen=True)
class Records:
    """An array of structs, which CuPy lacks: bytes with one more axis, indexed on the first."""

    raw: Array
    dtype: np.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.raw.shape[:-1]

    @property
    def nbytes(self) -> int:
        return self.raw.nbytes

    @property
    def flags(self) -> Any:
        return self.raw.flags

    def __len__(self) -> int:
        return len(self.raw)

    def __getitem__(self, index: int | slice) -> "Records":
        return Records(self.raw[index], self.dtype)

    def get(self) -> np.ndarray:
        return self.raw.get().view(self.dtype).reshape(self.shape)


_ARRAYS = (cupy.ndarray, Records)
_NULL = np.uint64(0)


class CudaBackend(Backend):
    name = "cuda"
    xp = cupy

    def __init__(self) -> None:
        self._gpu = cupy.cuda.Device().id
        limits = cupy.cuda.runtime.getDeviceProperties(self._gpu)
        self.description = limits["name"].decode()
        self.multiprocessors = limits["multiProcessorCount"]
        self.threads_per_multiprocessor = limits["maxThreadsPerMultiProcessor"]
        self.shared_bytes_per_block = limits["sharedMemPerBlockOptin"]
        # The first module also loads the compiler's library, which need not hold up the work.
        _module("stages.core.backend.checksum", ())
        self._loading = _loading_libraries(self._gpu)

    def is_array(self, value: object) -> bool:
        return isinstance(value, _ARRAYS)

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        return _allocate(cupy.empty, shape, np.dtype(dtype))

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        return _allocate(cupy.zeros, shape, np.dtype(dtype))

    def to_device(self, array: Any, dtype: Any = None) -> Array:
        if isinstance(array, Records):
            return array
        if isinstance(array, np.ndarray) and array.dtype.names:
            return Records(cupy.asarray(_bytes_of(array)), array.dtype)
        if not hasattr(array, "__cuda_array_interface__"):
            # Converted on the host, where float32 subnormals survive.
            array = np.ascontiguousarray(array, dtype)
        return cupy.ascontiguousarray(cupy.asarray(array, dtype))

    def to_host(self, array: Array) -> np.ndarray:
        return array.get() if self.is_array(array) else np.asarray(array)

    def assign(self, target: Array, source: np.ndarray) -> None:
        if isinstance(target, Records):
            target, source = target.raw, _bytes_of(source)
        target.set(np.ascontiguousarray(source, target.dtype))

    def capture(self, steps: Sequence[Step]) -> Step:
        # Loading a module could break a capture that is under way.
        wait([self._loading, *_MODULES.values()])
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                for step in steps:
                    step()
            finally:
                graph = stream.end_capture()

        # The graph holds bare pointers, so the steps must live on to keep their buffers.
        def replay(_owners: Sequence[Step] = tuple(steps)) -> None:
            graph.launch()

        return replay

    @contextmanager
    def own_queue(self, number: int) -> Iterator[None]:
        with cupy.cuda.Device(self._gpu), _stream(self._gpu, number) as stream:
            try:
                yield
            finally:
                stream.synchronize()

    def synchronize(self) -> None:
        cupy.cuda.get_current_stream().synchronize()

    def compile_ahead(self, sources: Iterable[str]) -> None:
        for source in sources if (os.cpu_count() or 1) >= _CORES_TO_SPARE else ():
            if source.startswith("stages/") and source.endswith(".cu"):
                _module(source.removesuffix(".cu").replace("/", "."), ())

    def release_unused(self) -> None:
        cupy.get_default_memory_pool().free_all_blocks()

    def _words(self, buffer: Array) -> Array:
        return super()._words(_raw(buffer))

    def _bind(
        self, module: str, name: str, grid: Grid, arguments: tuple, macros: dict[str, int | str]
    ) -> Step:
        if grid.shared_bytes > self.shared_bytes_per_block:
            raise ValueError(f"{name} asks for more shared memory than a block has on this GPU")
        compiling = _module(module, changed_macros(module, **macros))
        values = tuple(map(_passed, kernel_arguments(module, name), arguments))

        # A struct holds bare pointers, so the step must keep its arrays alive.
        def launch(_owners: tuple = arguments) -> None:
            kernel = _kernel(compiling, name, max(grid.shared_bytes, _DEFAULT_SHARED_BYTES))
            kernel((grid.blocks,), (grid.threads,), values, shared_mem=grid.shared_bytes)

        return launch


@cache
def _loading_libraries(gpu: int) -> Future[None]:
    """Uses CuPy's own kernels, CUB and Thrust in the background, as each is slow the first time."""

    def load() -> None:
        with cupy.cuda.Device(gpu):
            values = cupy.full(_LOADING_ITEMS, 0, np.int32)
            values.view(np.float32).max()
            values.view(np.uint32).sort()

    return _COMPILERS.submit(load)


@cache
def _stream(gpu: int, number: int) -> Any:
    """Streams are kept, since CuPy reuses freed memory only on the stream that it was taken for."""
    return cupy.cuda.Stream(non_blocking=True)


def _passed(argument: Argument, value: Any) -> Any:
    """What CuPy takes for it. A NumPy array of one record is passed by value."""
    if argument.fields:
        return argument.packed(value, lambda array: _raw(array).data.ptr)
    return _NULL if value is None else _raw(value)


def _raw(value: Any) -> Any:
    return value.raw if isinstance(value, Records) else value


def _allocate(allocator: Any, shape: int | tuple[int, ...], dtype: np.dtype) -> Array:
    if not dtype.names:
        return allocator(shape, dtype)
    axes = shape if isinstance(shape, tuple) else (shape,)
    return Records(allocator((*axes, dtype.itemsize), np.uint8), dtype)


def _bytes_of(records: np.ndarray) -> np.ndarray:
    flat = np.ascontiguousarray(records).reshape(-1).view(np.uint8)
    return flat.reshape(*records.shape, records.dtype.itemsize)


def _module(module: str, macros: Macros) -> Future[Any]:
    if (module, macros) not in _MODULES:
        # Not as options: for each new set of those, CuPy runs the compiler even if it has the code.
        defines = "".join(f"#define {macro} {value}\n" for macro, value in macros)
        source, device = defines + kernel_source(module), cupy.cuda.Device().id
        _MODULES[module, macros] = _COMPILERS.submit(_compile, source, device)
    return _MODULES[module, macros]


def _compile(source: str, device: int) -> Any:
    cupy.cuda.Device(device).use()
    module = cupy.RawModule(code=source, options=COMPILE_OPTIONS)
    module.compile()
    return module


@cache
def _kernel(compiling: Future[Any], name: str, shared_bytes: int) -> Any:
    kernel = compiling.result().get_function(name)
    if shared_bytes > _DEFAULT_SHARED_BYTES:
        allowed = kernel.max_dynamic_shared_size_bytes
        kernel.max_dynamic_shared_size_bytes = max(allowed, shared_bytes)
    return kernel
