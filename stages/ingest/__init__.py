"""Turns files, tables and arrays into a `Dataset` on the device."""

from stages.ingest.arrays import from_arrays, from_batches, from_table
from stages.ingest.params import DataParams, ReadingRules, input_files
from stages.ingest.read import open_reader, read_test, read_train, read_valid
from stages.ingest.summary import DataSummary, save_summary, summarise

__all__ = [
    "DataParams",
    "DataSummary",
    "ReadingRules",
    "from_arrays",
    "from_batches",
    "from_table",
    "input_files",
    "open_reader",
    "read_test",
    "read_train",
    "read_valid",
    "save_summary",
    "summarise",
]
