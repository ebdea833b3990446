"""Picks the reader for some files."""

from stages.ingest.files import DataFile, format_of
from stages.ingest.params import DataParams, LabelRules
from stages.ingest.reader import Reader
from stages.types import Schema


def reader_of(
    files: list[DataFile],
    params: DataParams,
    schema: Schema | None,
    rules: LabelRules | None,
    threads: int,
) -> Reader:
    """The files share one format, and at least one is not empty."""
    form = format_of(next(file for file in files if file.path.stat().st_size), params)
    # Imported here, so that each format loads only the library it needs.
    if form == "libsvm":
        from stages.ingest.libsvm import LibsvmReader

        return LibsvmReader(files, params, schema, threads)
    from stages.ingest.tables import read_tables

    return read_tables(files, form, params, schema, rules)
