"""Turns files, tables and arrays into a `Dataset` on the device."""

from stages.ingest.arrays import from_arrays
from stages.ingest.files import input_files
from stages.ingest.params import DataParams, LabelRules, label_rules
from stages.ingest.read import open_reader, read_test, read_train, read_valid

__all__ = [
    "DataParams",
    "LabelRules",
    "from_arrays",
    "input_files",
    "label_rules",
    "open_reader",
    "read_test",
    "read_train",
    "read_valid",
]
