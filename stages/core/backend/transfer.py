"""Moves pages between host and device: by plain copies on the CPU, on a second stream on a GPU."""

import math
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from stages.core.backend.base import Backend
from stages.core.stage import Array, Step

BUFFERS = 2
_STAGING_BYTES = 4 << 20
# Pinning is slow, so the few buffers that threads have needed at once are kept.
_STAGING: list[np.ndarray] = []


def is_gpu(backend: Backend) -> bool:
    """Whether the device has memory of its own."""
    return backend.xp is not np


def gpu_bytes(backend: Backend) -> int:
    return backend.xp.cuda.runtime.memGetInfo()[1]


def pinned_bytes(shape: tuple[int, ...], backend: Backend) -> np.ndarray:
    """An uninitialised uint8 host array that the device can read while the host goes on."""
    size = math.prod(shape)
    if not is_gpu(backend) or not size:
        return np.empty(shape, np.uint8)
    cuda = backend.xp.cuda
    try:
        # Not from CuPy's pool, which rounds sizes up to a power of two and keeps them.
        memory = cuda.PinnedMemoryPointer(cuda.PinnedMemory(size), 0)
    except cuda.runtime.CUDARuntimeError as error:
        raise MemoryError(f"cannot pin {size:,} more bytes of host memory: {error}") from error
    return np.frombuffer(memory, np.uint8, size).reshape(shape)


def view_in_place(array: np.ndarray, backend: Backend) -> Array | None:
    """A contiguous host array as kernels can read it, which on a GPU takes pinned memory."""
    if not is_gpu(backend):
        return array
    cuda = backend.xp.cuda
    found = cuda.runtime.pointerGetAttributes(array.ctypes.data)
    if found.type != cuda.runtime.memoryTypeHost or not found.devicePointer:
        return None
    memory = cuda.UnownedMemory(found.devicePointer, array.nbytes, array, cuda.Device().id)
    return backend.xp.ndarray(array.shape, array.dtype, cuda.MemoryPointer(memory, 0))


def staged_upload(source: np.ndarray, backend: Backend) -> Array:
    """A contiguous array on the GPU, by way of pinned memory. Several threads may call this."""
    if source.nbytes < _STAGING_BYTES // 4:
        return backend.to_device(source)
    runtime, flat = backend.xp.cuda.runtime, source.reshape(-1).view(np.uint8)
    target = backend.empty(source.shape, source.dtype)
    try:
        staging = _STAGING.pop()
    except IndexError:
        staging = pinned_bytes((_STAGING_BYTES,), backend)
    for start in range(0, len(flat), _STAGING_BYTES):
        size = min(_STAGING_BYTES, len(flat) - start)
        staging[:size] = flat[start : start + size]
        runtime.memcpy(
            target.data.ptr + start, staging.ctypes.data, size, runtime.memcpyHostToDevice
        )
    _STAGING.append(staging)
    return target


def on_device_of(backend: Backend) -> Callable[[], None]:
    """A call that gives another thread this thread's GPU, as each starts on the first."""
    return backend.xp.cuda.Device().use if is_gpu(backend) else lambda: None


def download(target: np.ndarray, source: Array) -> None:
    """Fills the contiguous `target` with no copy in between."""
    if isinstance(source, np.ndarray):
        target[...] = source
    else:
        source.get(out=target)


class PagePrefetcher:
    """Brings host pages to the device in a cycle, through two buffers.

    Every pass must visit every page, in order. The first page is the longest.
    """

    def __init__(self, pages: Sequence[np.ndarray], backend: Backend) -> None:
        self._pages = pages
        buffers = [backend.empty(page.shape, page.dtype) for page in pages[:BUFFERS]]
        self.places: list[Array] = [
            buffers[index % BUFFERS][: len(page)] for index, page in enumerate(pages)
        ]
        """Where each page lies during its visit."""
        self._held: list[int | None] = [None] * BUFFERS
        self._copier = _Copier()
        if is_gpu(backend):
            self._copier = _StreamCopier(backend.xp.cuda)
            # The last copy may outlast training, and its memory must not be reused before it ends.
            weakref.finalize(self, self._copier.finish, buffers, pages)
        if pages:
            self._fetch(0)

    def visit(self, index: int, steps: Sequence[Step]) -> list[Step]:
        """Runs `steps` with page `index` in its place, while the next page is on its way."""
        buffer = index % BUFFERS
        return [
            partial(self._copier.await_copy, buffer),
            *steps,
            partial(self._copier.release, buffer),
            partial(self._fetch, (index + 1) % len(self._pages)),
        ]

    def _fetch(self, index: int) -> None:
        buffer = index % BUFFERS
        if self._held[buffer] != index:
            self._copier.copy(buffer, self.places[index], self._pages[index])
            self._held[buffer] = index


class _Copier:
    """Steps on the host end before they return, so nothing has to wait."""

    def copy(self, buffer: int, target: Array, source: np.ndarray) -> None:
        target[...] = source

    def await_copy(self, buffer: int) -> None:
        """Later kernels see the last copy into `buffer`."""

    def release(self, buffer: int) -> None:
        """The next copy into `buffer` may start once the kernels so far have ended."""

    def finish(self, *owned: object) -> None:
        """Returns when no copy is under way."""


class _StreamCopier(_Copier):
    def __init__(self, cuda: Any) -> None:
        self._cuda, self._stream = cuda, cuda.Stream(non_blocking=True)
        self._copied = [cuda.Event(disable_timing=True) for _ in range(BUFFERS)]
        self._released = [cuda.Event(disable_timing=True) for _ in range(BUFFERS)]
        # Kernels that are still running may be using what the buffers were before.
        for buffer in range(BUFFERS):
            self.release(buffer)

    def copy(self, buffer: int, target: Array, source: np.ndarray) -> None:
        self._stream.wait_event(self._released[buffer])
        target.set(source, stream=self._stream)
        self._stream.record(self._copied[buffer])

    def await_copy(self, buffer: int) -> None:
        self._cuda.get_current_stream().wait_event(self._copied[buffer])

    def release(self, buffer: int) -> None:
        self._cuda.get_current_stream().record(self._released[buffer])

    def finish(self, *owned: object) -> None:
        self._stream.synchronize()
