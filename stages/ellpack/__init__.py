"""ELLPACK pages: the features as bin numbers."""

from stages.ellpack.accessor import PageAccessor
from stages.ellpack.packing import concatenate, pack

__all__ = ["PageAccessor", "concatenate", "pack"]
