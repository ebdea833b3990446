"""The `memory.*` settings, and the bytes that they allow on a machine."""

import os
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from stages.core.backend import Backend
from stages.core.backend.transfer import gpu_bytes, is_gpu
from stages.core.errors import UserError

_SIZE = re.compile(r"\s*(\d{1,18}(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE | re.ASCII)
# The rest is left to the driver, the libraries and other programs.
_DEVICE_SHARE = 0.85
_HOST_SHARE = 0.5
_UNKNOWN_BYTES = 1 << 50
_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


@dataclass(frozen=True)
class MemoryParams:
    """docs/large-data.md describes each setting."""

    device_limit: int | str | None = None
    host_limit: int | str | None = None
    folder: str | None = None
    over_limit: Literal["refuse", "warn"] = "refuse"

    def __post_init__(self) -> None:
        for key in "device_limit", "host_limit":
            self._bytes(key)

    def device_bytes(self, backend: Backend) -> int:
        usable = int(_DEVICE_SHARE * (gpu_bytes(backend) if is_gpu(backend) else memory_limit()))
        return min(self._bytes("device_limit") or usable, usable)

    def host_bytes(self) -> int:
        return self._bytes("host_limit") or int(_HOST_SHARE * memory_limit())

    def reading_bytes(self) -> int:
        """What the batches under way may take."""
        return min(self.host_bytes(), self._bytes("device_limit") or _UNKNOWN_BYTES) // 2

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


@cache
def memory_limit() -> int:
    """The machine's memory or the container's, in bytes."""
    if not hasattr(os, "sysconf"):
        return _UNKNOWN_BYTES
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    container = _CGROUP_LIMIT.read_text().strip() if _CGROUP_LIMIT.exists() else "max"
    return min(machine, int(container)) if container.isdigit() else machine
