"""ELLPACK pages: the features as bin numbers."""

from stages.ellpack.packing import pack

__all__ = ["pack"]
