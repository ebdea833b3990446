"""The `memory.*` settings, and the bytes that they allow on a machine."""

import re
from dataclasses import dataclass

from pipelines.errors import UserError
from stages.backend import Backend
from stages.backend.transfer import gpu_bytes, is_gpu
from stages.ingest.matrix import memory_limit

_SIZE = re.compile(r"\s*(\d{1,18}(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE | re.ASCII)
# The rest is left to the driver, the libraries and other programs.
_DEVICE_SHARE = 0.85
_HOST_SHARE = 0.5
_UNKNOWN_BYTES = 1 << 50


@dataclass(frozen=True)
class MemoryParams:
    """docs/large-data.md describes each setting."""

    device_limit: int | str | None = None
    host_limit: int | str | None = None
    folder: str | None = None

    def __post_init__(self) -> None:
        for key in "device_limit", "host_limit":
            self._bytes(key)

    def device_bytes(self, backend: Backend) -> int:
        usable = int(_DEVICE_SHARE * (gpu_bytes(backend) if is_gpu(backend) else _machine_bytes()))
        return min(self._bytes("device_limit") or usable, usable)

    def host_bytes(self) -> int:
        return self._bytes("host_limit") or int(_HOST_SHARE * _machine_bytes())

    def _bytes(self, key: str) -> int | None:
        given = getattr(self, key)
        if given is None:
            return None
        if found := _SIZE.fullmatch(str(given)):
            number, prefix, binary = found.groups("")
            power = " kmgt".index(prefix.lower())
            if size := int(float(number) * (1024 if binary else 1000) ** power):
                return size
        raise UserError(
            f"memory.{key} must be a size above 0, such as 2GB or 512MiB, or null, not {given!r}."
        )


def size_text(size: float) -> str:
    for unit in "bytes", "kB", "MB", "GB":
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.2f} TB"


def _machine_bytes() -> int:
    return int(min(memory_limit(), _UNKNOWN_BYTES))
