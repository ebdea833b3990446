"""What the two back ends share: binding a kernel to its arguments, and the loop's buffer steps."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from stages.core.backend.peers import Peers
from stages.core.backend.source import Argument, kernel_arguments
from stages.core.stage import Array, Bound, Clock, Device, Step

_BUFFERS = "stages.core.backend.buffers"
_CHECKSUM_SLOTS = 256


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def in_turn(steps: Sequence[Step]) -> Step:
    def replay() -> None:
        for step in steps:
            step()

    return replay


@cache
def _declaration(kernel: str) -> tuple[str, str, tuple[Argument, ...]]:
    module, name = kernel.rsplit(".", 1)
    return module, name, kernel_arguments(module, name)


@dataclass(frozen=True)
class Grid:
    """A launch's shape: CUDA reads all but `work`, from which the CPU picks its thread count."""

    blocks: int = 1
    threads: int = 256
    shared_bytes: int = 0
    work: int = 0
    """Roughly how many simple operations the launch does."""


@dataclass(frozen=True)
class Launch:
    """A step that runs one kernel, with the name that profiles show."""

    name: str
    enqueue: Step

    def __call__(self) -> None:
        self.enqueue()


class Backend(Device, ABC):
    """Runs kernel `package.file.name`: from `file.cu` on a GPU, from `file_cpu.py` on the CPU."""

    name: str
    description: str
    xp: Any
    """NumPy or CuPy. Only for exact operations: a float sum would differ between the two."""
    peers: Peers = Peers()
    multiprocessors: int = 1
    threads_per_multiprocessor: int = 2048
    shared_bytes_per_block: int = 64 << 10

    def bind(self, kernel: str, grid: Grid, *arguments: Any, **macros: int | str) -> Launch:
        """Checks `arguments` against the CUDA declaration, and gives a step that launches it.

        A struct is given as a `NamedTuple` with its fields. None is a null pointer, or a struct of
        zeros.
        """
        module, name, declared = _declaration(kernel)
        if len(declared) != len(arguments):
            raise TypeError(f"{kernel} takes {len(declared)} arguments, not {len(arguments)}")
        pairs = zip(declared, arguments, strict=True)
        converted = tuple(self._checked(kernel, argument, value) for argument, value in pairs)
        return Launch(name, self._bind(module, name, grid, converted, macros))

    def run(self, kernel: str, grid: Grid, *arguments: Any, **macros: int | str) -> None:
        self.bind(kernel, grid, *arguments, **macros)()

    def cover(self, items: int, threads: int = 256, cost: int = 1) -> Grid:
        """A grid whose threads stride over `items`, each worth about `cost` operations."""
        resident = self.multiprocessors * (self.threads_per_multiprocessor // threads)
        return Grid(max(1, min(ceil_div(items, threads), resident)), threads, work=items * cost)

    def clear(self, buffer: Array) -> Step:
        words = self._words(buffer)
        return self.bind(f"{_BUFFERS}.clear_words", self.cover(words.size), words, words.size)

    def copy(self, target: Array, source: Array) -> Step:
        return self._copy_to_slot(target, source, None, 1)

    def recorder(self, buffer: Array, clock: Clock, slots: int) -> Bound[Array]:
        ring = self.zeros((slots, *buffer.shape), buffer.dtype)
        return Bound(ring, [self._copy_to_slot(ring, buffer, clock.round, slots)])

    def tick(self, clock: Clock) -> Step:
        return self.bind(f"{_BUFFERS}.tick", Grid(threads=1), clock.round)

    def checksum(self, array: Array) -> str:
        words = self._words(self.to_device(array))
        sums = self.to_device(
            np.zeros(2 * max(_CHECKSUM_SLOTS, getattr(self, "threads", 1)), np.int64)
        )
        self.run(
            "stages.core.backend.checksum.sum_mixed_words",
            self.cover(words.size, cost=3),
            *(sums, words, words.size, array.dtype == np.float32),
        )
        return self.to_host(sums).reshape(-1, 2).sum(axis=0).astype("<i8").tobytes().hex()

    def compile_ahead(self, sources: Iterable[str]) -> None:
        """On a first run, may start on the kernels among these files, if it has spare cores."""

    def own_queue(self, number: int) -> AbstractContextManager[object]:
        return nullcontext()

    def release_unused(self) -> None:
        """Gives freed scratch back to the device, which would otherwise count toward the peak."""

    def _checked(self, kernel: str, argument: Argument, value: Any) -> Any:
        """`value` with each scalar in its declared type."""
        dtype = argument.dtype
        if dtype is not None and not argument.is_pointer:
            return dtype.type(value)
        if value is None:
            return None
        if argument.fields:
            names = tuple(field.name for field in argument.fields)
            if getattr(value, "_fields", None) != names:
                raise TypeError(f"{kernel}: {argument.name} must have the fields {names}")
            return value._make(map(partial(self._checked, kernel), argument.fields, value))
        if not (self.is_array(value) and value.flags.c_contiguous):
            raise TypeError(f"{kernel}: {argument.name} must be a contiguous device array")
        if dtype is not None and value.dtype != dtype:
            raise TypeError(f"{kernel}: {argument.name} must be {dtype}")
        return value

    def _copy_to_slot(self, ring: Array, source: Array, round: Array | None, slots: int) -> Step:
        words = self._words(source)
        return self.bind(
            f"{_BUFFERS}.copy_to_slot",
            self.cover(words.size),
            *(self._words(ring), words, words.size, round, slots),
        )

    def _words(self, buffer: Array) -> Array:
        assert buffer.flags.c_contiguous
        return buffer.reshape(-1).view(np.uint32)

    @abstractmethod
    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        """Unlike CuPy's own, takes record types too."""

    @abstractmethod
    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> Array: ...

    @abstractmethod
    def _bind(
        self, module: str, name: str, grid: Grid, arguments: tuple, macros: dict[str, int | str]
    ) -> Step: ...


class HostMemoryBackend(Backend):
    """A back end whose arrays are NumPy's and whose steps finish before they return."""

    xp = np

    def is_array(self, value: object) -> bool:
        return isinstance(value, np.ndarray)

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        return np.empty(shape, dtype)

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        return np.zeros(shape, dtype)

    def to_device(self, array: Any, dtype: Any = None) -> Array:
        on_gpu = hasattr(array, "__cuda_array_interface__")
        return np.ascontiguousarray(array.get() if on_gpu else array, dtype)

    def to_host(self, array: Array) -> np.ndarray:
        """Shares the array's memory: copy it before steps overwrite it."""
        return np.asarray(array)

    def assign(self, target: Array, source: np.ndarray) -> None:
        target[...] = source

    def capture(self, steps: Sequence[Step]) -> Step:
        return in_turn(steps)

    def synchronize(self) -> None:
        return
