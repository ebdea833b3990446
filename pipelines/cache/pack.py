"""Takes a value apart into its digests, its structure and its arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stages.core.content import (
    UnstorableError,
    array_digest,
    encode,
    is_text,
    json_digest,
    on_host,
    quick_digest,
    text_as_bytes,
)
from stages.core.stage import Array, Device


@dataclass(frozen=True)
class Packed:
    digest: str
    structure: Any
    is_storable: bool = True
    outline: str | None = None
    """The digest without the fields that may be streamed, if it was asked for and there are any."""


class Pack:
    """Gathers the arrays of values, each under its digest. Large ones stay on the device."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self.held: dict[str, Array] = {}

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.held.values())

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The held arrays, copied to the host."""
        return {name: on_host(array, self._device) for name, array in self.held.items()}

    def add(self, value: Any, outline: bool = False) -> Packed:
        digests: dict[int, str] = {}
        held, device = self.held, self._device

        def digest_of(array: Array) -> str:
            if id(array) not in digests:
                stored = text_as_bytes(array) if is_text(array) else array
                digest = quick_digest(array, device) if stored is array else array_digest(stored)
                digests[id(array)], held[digest] = digest, stored
            return digests[id(array)]

        def name_of(array: Array) -> str:
            if not isinstance(array, np.ndarray):
                return f"{digest_of(array)} device"
            if is_text(array):
                return f"{digest_of(array)} text"
            return f"{digest_of(array)} {'objects' if array.dtype.hasobject else 'host'}"

        digest, outlined = json_digest(encode(value, device, digest_of, compared_only=True)), None
        if outline:
            outlined = json_digest(
                encode(value, device, digest_of, compared_only=True, outline=True)
            )
            outlined = None if outlined == digest else outlined
        try:
            return Packed(digest, encode(value, device, name_of, exact=True), True, outlined)
        except UnstorableError:
            return Packed(digest, None, False, outlined)

    def release(self) -> None:
        self.held.clear()
