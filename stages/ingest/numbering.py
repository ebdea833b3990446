"""Ids for the queries of files that give only their sizes."""

from collections.abc import Iterator
from dataclasses import replace

from pipelines.errors import UserError
from stages.ingest.reader import Batch, Reader


def numbered_across_files(reader: Reader, batches: Iterator[Batch]) -> Iterator[Batch]:
    """Each file counts its queries from 0. Counting on keeps those of two files apart."""
    last_source: dict[bool, str] = {}
    first_id = next_id = 0
    for batch in batches:
        ids, source = batch.facts.query_ids, batch.origin.source
        if ids is not None and len(batch):
            if source != last_source.get(batch.numbered_queries):
                first_id, last_source[batch.numbered_queries] = next_id, source
            if len(last_source) > 1:
                raise UserError(
                    f"{last_source[True]} has query sizes and {last_source[False]} has query ids, "
                    "so their queries cannot be told apart. Give every file ids, or every file "
                    "sizes."
                )
            if batch.numbered_queries:
                reader.numbered_queries, next_id = True, first_id + int(ids[-1]) + 1
                batch = replace(batch, facts=replace(batch.facts, query_ids=ids + first_id))
        yield batch
