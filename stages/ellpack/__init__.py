"""ELLPACK pages: the features as bin numbers."""

from stages.ellpack.accessor import PageAccessor
from stages.ellpack.packing import concatenate, pack, pack_on_host

__all__ = ["PageAccessor", "concatenate", "pack", "pack_on_host"]
