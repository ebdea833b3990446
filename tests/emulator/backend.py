"""A back end that runs the CUDA kernels on the host."""

import ctypes

import numpy as np

from stages.core.backend.base import HostMemoryBackend
from stages.core.backend.source import kernel_arguments, kernel_source
from tests.emulator.compiler import kernel_library

POISON = 0xCD


class KernelError(RuntimeError):
    """What would have been a fault, a hang or undefined behaviour on a GPU."""


class EmulatedBackend(HostMemoryBackend):
    name = "cuda-emulated"
    description = "CUDA kernels emulated on the CPU"
    threads_per_multiprocessor = 1024

    def __init__(self, multiprocessors=3, shared_bytes_per_block=64 << 10):
        self.multiprocessors = multiprocessors
        self.shared_bytes_per_block = shared_bytes_per_block

    def empty(self, shape, dtype):
        array = np.empty(shape, dtype)
        array.reshape(-1).view(np.uint8)[:] = POISON
        return array

    def to_host(self, array):
        return np.array(array)

    def _bind(self, module, name, grid, arguments, macros):
        if grid.shared_bytes > self.shared_bytes_per_block:
            raise ValueError(f"{name} asks for more shared memory than a block has on this GPU")
        library = kernel_library(kernel_source(module), tuple(sorted(macros.items())))
        passed = [
            declared.packed(value, _passed_value)[0] if declared.fields else value
            for declared, value in zip(kernel_arguments(module, name), arguments, strict=True)
        ]
        launch = EmulatedLaunch(library, name, grid, passed)
        return lambda _owners=arguments: launch()  # a struct does not keep its arrays alive


class EmulatedLaunch:
    """`arguments` are arrays, None, or NumPy scalars and records of the declared types."""

    def __init__(self, library, name, grid, arguments, seconds=60):
        self._name, self._grid, self._seconds = name, grid, seconds
        self._entry = library[f"emulate_{name}"]
        self._entry.restype = ctypes.c_char_p
        self._arguments = arguments  # keeps the arrays alive
        self._values = [np.array(_passed_value(argument)) for argument in arguments]
        self._addresses = (ctypes.c_void_p * len(arguments))(*(v.ctypes.data for v in self._values))

    def __call__(self):
        grid = self._grid
        if not (0 < grid.blocks < 2**31 and 0 < grid.threads <= 1024):
            raise KernelError(f"{self._name}: invalid launch {grid}")
        shape = (int(grid.blocks), int(grid.threads), int(grid.shared_bytes))
        failure = self._entry(self._addresses, *shape, self._seconds)
        if failure:
            raise KernelError(f"{self._name}: {failure.decode()}")


def _passed_value(argument):
    if isinstance(argument, np.ndarray):
        # CuPy gives an array without elements a null pointer.
        return np.uint64(argument.ctypes.data if argument.size else 0)
    return np.uint64(0) if argument is None else argument
