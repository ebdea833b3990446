"""Turns files, tables and arrays into a `Dataset` on the device."""

from stages.ingest.arrays import from_arrays

__all__ = ["from_arrays"]
