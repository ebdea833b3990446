"""One cache entry: a single file, so that a checkpoint replaces the last in one rename.

    line 1   the SHA-256 of line 2
    line 2   the header, as JSON
    line 3   the body, as JSON, with each array's type, shape and place
    then     the arrays' bytes

The header holds the body's digest and an array is named by its own, so all that is read is checked.
An entry for a value that is quicker to recompute than to read has only its header.
"""

import hashlib
import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from stages.core.content import (
    array_digest,
    decode,
    quick_digest,
    text_from_bytes,
)
from stages.core.stage import Array, Device

FORMAT_VERSION = 2
_LONGEST_HEADER = 64 << 20
_CHECKSUM_LINE = 65
# A checkpoint holds a small array for each tree.
_BUFFER_BYTES = 1 << 18


class DamagedError(Exception):
    """An entry that cannot be used. Its node is computed again."""


def write_entry(
    path: Path, header: Mapping[str, Any], body: Any, arrays: Mapping[str, np.ndarray]
) -> None:
    types: dict[np.dtype, int] = {}
    places, size = {}, 0
    for name, array in arrays.items():
        places[name] = types.setdefault(array.dtype, len(types)), array.shape, size
        size += array.nbytes
    index = {"types": list(map(dtype_to_descr, types)), "arrays": places, "body": body}
    line = json.dumps(index, check_circular=False).encode() + b"\n"
    sizes = {"body_bytes": len(line), "array_bytes": size, "body_digest": _sha256(line)}
    head = json.dumps({"version": FORMAT_VERSION, **header, **sizes}).encode() + b"\n"
    with path.open("wb", _BUFFER_BYTES) as stream:
        stream.write(_sha256(head).encode() + b"\n" + head + line)
        for array in arrays.values():
            stream.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


class Entry:
    """An entry that is open for reading."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        checksum, head = stream.read(_CHECKSUM_LINE), stream.readline(_LONGEST_HEADER)
        if checksum != _sha256(head).encode() + b"\n":
            raise DamagedError("its header has changed")
        self.header: dict[str, Any] = json.loads(head)
        if self.header["version"] != FORMAT_VERSION:
            raise DamagedError(f"its format is version {self.header['version']}")
        self._first_array = stream.tell() + self.header["body_bytes"]
        if os.fstat(stream.fileno()).st_size != self._first_array + self.header["array_bytes"]:
            raise DamagedError("its length has changed")

    def body(self) -> Any:
        line = self._stream.read(self.header["body_bytes"])
        if _sha256(line) != self.header["body_digest"]:
            raise DamagedError("its content has changed")
        index = json.loads(line)
        self._types, self._places = list(map(descr_to_dtype, index["types"])), index["arrays"]
        return index["body"]

    def value(self, structure: Any, hint: Any, device: Device) -> Any:
        """Builds a structure from the body."""

        def read_array(name: str, _: Any) -> Array:
            digest, home = name.split()
            kind, shape, offset = self._places[digest]
            dtype = self._types[kind]
            raw = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)
            self._stream.seek(self._first_array + offset)
            self._stream.readinto(raw.data)  # type: ignore[attr-defined]
            array = raw.view(dtype).reshape(shape)
            placed = device.to_device(array) if home == "device" else array
            is_checksum = ":" in digest
            if (quick_digest(placed, device) if is_checksum else array_digest(array)) != digest:
                raise DamagedError("an array has changed")
            if home == "device":
                return placed
            if home == "text":
                return text_from_bytes(array)
            return array.astype(object) if home == "objects" else array

        return decode(structure, hint, read_array)


@contextmanager
def opened_entry(path: Path) -> Iterator[Entry]:
    try:
        with path.open("rb") as stream:
            yield Entry(stream)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise DamagedError(str(error)) from error


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
