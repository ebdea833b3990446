"""Universal Binary JSON, the form in which XGBoost saves a model unless the name ends in .json.

Each value is a one-letter marker and big-endian bytes. A list or object may state its length (`#`)
and the one marker of all its values (`$`), or else runs to its closing bracket.
"""

import re
from typing import Any

import numpy as np

_NUMBERS = {"i": "i1", "U": "u1", "I": ">i2", "l": ">i4", "L": ">i8", "d": ">f4", "D": ">f8"}
_CONSTANTS = {"Z": None, "T": True, "F": False}
# An object, and then the marker of its first key's length, where JSON has a quote or a space.
_START = re.compile(rb"{[iUIlL#]")


def is_ubjson(content: bytes) -> bool:
    return bool(_START.match(content))


def parse_ubjson(content: bytes) -> Any:
    """What `json.loads` gives for the same document. Raises ValueError if it is not whole."""
    return _Parser(content).value()


class _Parser:
    def __init__(self, content: bytes) -> None:
        self._content, self._at = content, 0

    def value(self, marker: str | None = None) -> Any:
        marker = marker or chr(self._take(1)[0])
        if marker in _NUMBERS:
            return self._numbers(marker, 1)[0]
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        if marker in "SC":
            return self._take(self._length() if marker == "S" else 1).decode()
        if marker in "[{":
            return self._container(is_list=marker == "[")
        raise ValueError(f"byte {self._at:,} starts no value")

    def _container(self, is_list: bool) -> Any:
        marker = chr(self._take(1)[0]) if self._skip(b"$") else None
        count = self._length() if self._skip(b"#") else None
        if is_list and count is not None and marker is not None and marker in _NUMBERS:
            return self._numbers(marker, count)
        items: list[Any] = []
        while not (self._skip(b"]" if is_list else b"}") if count is None else len(items) == count):
            items.append(self.value(marker) if is_list else (self.value("S"), self.value(marker)))
        return items if is_list else dict(items)

    def _numbers(self, marker: str, count: int) -> list[Any]:
        dtype = np.dtype(_NUMBERS[marker])
        return np.frombuffer(self._take(count * dtype.itemsize), dtype).tolist()

    def _length(self) -> int:
        length = self.value()
        if type(length) is not int or not 0 <= length <= len(self._content):
            raise ValueError(f"the length before byte {self._at:,} does not fit the file")
        return length

    def _skip(self, expected: bytes) -> bool:
        found = self._content.startswith(expected, self._at)
        self._at += found
        return found

    def _take(self, size: int) -> bytes:
        start, self._at = self._at, self._at + size
        if self._at > len(self._content):
            raise ValueError("it stops before its end")
        return self._content[start : self._at]
