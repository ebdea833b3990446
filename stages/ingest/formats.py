"""Picks the reader for some files."""

from stages.ingest.files import DataFile, format_of
from stages.ingest.reader import Reader, Reading


def reader_of(files: list[DataFile], reading: Reading) -> Reader:
    """The files share one format, and at least one is not empty."""
    form = format_of(next(file for file in files if file.size), reading.params)
    # Imported here, so that each format loads only the library it needs.
    if form == "libsvm":
        from stages.ingest.libsvm import LibsvmReader

        return LibsvmReader(files, reading)
    from stages.ingest.tables import read_tables

    return read_tables(files, form, reading)
