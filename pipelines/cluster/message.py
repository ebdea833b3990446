"""A stage's value on its way between processes: its structure as JSON, and its arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stages.core.content import decode, encode, on_host
from stages.core.stage import Array, Device


class Message(NamedTuple):
    structure: Any
    arrays: list[np.ndarray]


def wrap(value: Any, device: Device) -> Message:
    arrays: list[np.ndarray] = []

    def name_of(array: Array) -> str:
        arrays.append(on_host(array, device))
        return str(len(arrays) - 1)

    return Message(encode(value, device, name_of, exact=True), arrays)


def unwrap(message: Message, hint: Any, device: Device) -> Any:
    def read_array(name: str, annotation: Any) -> Array:
        array = np.array(message.arrays[int(name)])
        return device.to_device(array) if annotation in (Array, Array | None) else array

    return decode(message.structure, hint, read_array)


def joined(messages: Sequence[Message]) -> Message:
    parts = zip(*(message.arrays for message in messages), strict=True)
    return Message(messages[0].structure, [np.concatenate(part, axis=-1) for part in parts])
