"""How workers merge what each has counted."""

from collections.abc import Callable
from typing import TypeAlias

from stages.core.stage import Array
from stages.core.workers import Operation

Combine: TypeAlias = Callable[[Array, Operation], Array]
"""Takes this worker's integer device array, which it may overwrite, and gives the elementwise
result over all workers. Every worker makes the same calls, with the same shapes."""


def alone(array: Array, operation: Operation) -> Array:
    return array
