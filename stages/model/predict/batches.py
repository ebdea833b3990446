"""Reads the data to be scored a batch at a time, in input order, with no need of labels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.types import Dataset, Schema, Targets
from stages.ingest import DataParams, open_reader, read_test
from stages.ingest.columns.targets import RowFacts, margins_by_output
from stages.ingest.dataset import no_rows_error
from stages.ingest.matrix.host import upload
from stages.ingest.messages import refuse_first
from stages.ingest.parallel import threads_of
from stages.ingest.sources.files import spelt


@dataclass(frozen=True)
class ScoringBatch:
    """Some rows to score, in input order."""

    data: Dataset
    """Its warnings are those of every batch so far."""
    ids: RowFacts
    """Only the query and document ids."""


def scoring_batches(schema: Schema, params: DataParams, backend: Backend) -> Iterator[ScoringBatch]:
    """`data.test`, or the embedded test set if no data is named."""
    location = params.location_of("test")
    if location is None:
        yield _embedded(schema, params, backend)
        return
    if params.absent not in (schema.absent, DataParams.absent):
        raise UserError(
            f"data.absent={params.absent} has no effect: the model reads an entry left out of a "
            f"row as {schema.absent}, as it was trained to. Unset it."
        )
    if params.test is None and params.test_fraction:
        raise UserError("Set data.test to the file to be scored.")
    key, source = f"data.{params.setting_of('test')}", spelt(location)
    reader = open_reader(
        location, params, schema, threads=threads_of(backend), key=key, part="test"
    )
    has_ids = None
    for batch in reader:
        query_ids = np.zeros(len(batch), np.int64) if params.single_query else batch.facts.query_ids
        has_ids = query_ids is not None if has_ids is None else has_ids
        if has_ids != (query_ids is not None):
            raise UserError(f"{batch.origin(0)}: give a query id to every row, or to none.")
        if has_ids and query_ids.dtype.kind == "T":
            refuse_first(
                query_ids == "",
                batch.origin,
                lambda _: "the query id is missing. Give the row one, or remove it.",
            )
        margins = margins_by_output(batch.facts.base_margins, None, backend)
        targets = Targets(len(batch), None, base_margin=margins, source=source)
        features, warnings = upload(batch.features, backend), tuple(reader.warnings.values())
        ids = RowFacts(query_ids=query_ids, doc_ids=batch.facts.doc_ids)
        yield ScoringBatch(Dataset(features, targets, schema, warnings), ids)
    if has_ids is None:
        raise no_rows_error(source, reader.options)


def _embedded(schema: Schema, params: DataParams, backend: Backend) -> ScoringBatch:
    names_other_data = params.names_training_data or params.valid
    data = None if names_other_data else read_test(schema, params, backend)
    if data is None or data.targets.queries is None:
        raise UserError("Set data.test to the file to be scored.")
    queries = data.targets.queries
    ids = np.arange(len(queries)) if queries.ids is None else queries.ids
    facts = RowFacts(query_ids=ids.repeat(np.diff(queries.starts)), doc_ids=data.targets.doc_ids)
    return ScoringBatch(replace(data, targets=replace(data.targets, labels=None)), facts)
