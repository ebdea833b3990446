"""What a stage is.

A stage is an annotated function, and its signature is its contract:

- `params` is a frozen dataclass, filled from the config. Its `__post_init__` checks ranges.
- An argument annotated `Streams`, `Clock` or a `Device` type is supplied by the runner.
- Every other argument is an input port. A stage whose required input is `None` is skipped and
  gives `None`; a port annotated `T | None` takes it.

A stage's result is cached, so it must follow from the arguments alone. If it reads files, its
params class names them in a method, `input_files(self) -> Iterable[Path]`, and they count by
content. If it writes any, it is marked `@effect`.

A stage inside a repeat node returns `Bound[T]`: it allocates once and does no work until its
steps are called.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NewType, Protocol, TypeAlias, TypeVar

import numpy as np

T = TypeVar("T", covariant=True)
F = TypeVar("F", bound=Callable[..., Any])

Array: TypeAlias = Any
"""An array on the run's device. Arrays that stay on the host are annotated `np.ndarray`."""

Step: TypeAlias = Callable[[], None]

RunFolder = NewType("RunFolder", Path)
"""A params field that takes a run's id, a prefix or its path. The stage gets a local folder."""

COLUMN, RANK = "column:", "rank:"
"""Start a value of such a field that names a column of the data, and is passed on as it is."""


def effect(stage: F) -> F:
    """Marks a stage that writes outside the run's folder. It is never cached, nor replayed."""
    vars(stage)["has_effect"] = True
    return stage


@dataclass(frozen=True)
class Bound(Generic[T]):
    """A loop stage with its buffers allocated. Each round, `steps` overwrite those in `output`."""

    output: T
    steps: Sequence[Step] = ()
    state: Mapping[str, Array] = field(default_factory=dict)
    """Buffers that one round leaves for the next, which a checkpoint must hold."""
    capturable: bool = True
    """False if a step does more than enqueue kernels. The loop then runs step by step."""


@dataclass(frozen=True)
class Tap(Generic[T]):
    """Buffers that a repeat node can collect, each a whole number of 32-bit words.

    `decode` turns one round's host copies into a value, and must keep no view of them.
    """

    buffers: tuple[Array, ...]
    decode: Callable[..., T]


@dataclass(frozen=True)
class Clock:
    """The round number, on the device because a captured graph freezes scalar arguments."""

    round: Array  # int64 (1,), from the repeat node's first_round, or 0


class Device(Protocol):
    """All that the engine needs of a back end."""

    name: str

    def is_array(self, value: object) -> bool: ...

    def to_device(self, array: Any, dtype: Any = None) -> Array: ...

    def to_host(self, array: Array) -> np.ndarray: ...

    def assign(self, target: Array, source: np.ndarray) -> None: ...

    def copy(self, target: Array, source: Array) -> Step: ...

    def tick(self, clock: Clock) -> Step: ...

    def recorder(self, buffer: Array, clock: Clock, slots: int) -> Bound[Array]:
        """A ring of `slots` copies of `buffer`, and the step that fills slot `round % slots`."""

    def capture(self, steps: Sequence[Step]) -> Step:
        """One step that replays all of `steps`."""

    def checksum(self, array: Array) -> str:
        """A checksum of a large array's bytes, the same on every device."""

    def compile_ahead(self, sources: Iterable[str]) -> None: ...

    def own_queue(self, number: int) -> AbstractContextManager[object]:
        """This thread's work in the block goes to that queue, and runs beside the other queues'."""

    def synchronize(self) -> None:
        """Waits for the work in this thread's queue."""
