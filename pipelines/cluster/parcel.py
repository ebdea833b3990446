"""A stage's value on its way between processes: its structure as JSON, and its arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pipelines.content import decode, encode, on_host
from pipelines.stage import Array, Device


class Parcel(NamedTuple):
    structure: Any
    arrays: list[np.ndarray]


def wrap(value: Any, device: Device) -> Parcel:
    arrays: list[np.ndarray] = []

    def name_of(array: Array) -> str:
        arrays.append(on_host(array, device))
        return str(len(arrays) - 1)

    return Parcel(encode(value, device, name_of, exact=True), arrays)


def unwrap(parcel: Parcel, hint: Any, device: Device) -> Any:
    def read_array(name: str, annotation: Any) -> Array:
        array = np.array(parcel.arrays[int(name)])
        return device.to_device(array) if annotation in (Array, Array | None) else array

    return decode(parcel.structure, hint, read_array)


def joined(parcels: Sequence[Parcel]) -> Parcel:
    parts = zip(*(parcel.arrays for parcel in parcels), strict=True)
    return Parcel(parcels[0].structure, [np.concatenate(part, axis=-1) for part in parts])
