"""ELLPACK pages: the features as bin numbers."""

from stages.ellpack.packing import concatenate, pack

__all__ = ["concatenate", "pack"]
