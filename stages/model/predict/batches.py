"""Reads the data to be scored a batch at a time, in input order, with no need of labels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.stage import Array
from stages.core.types import BatchedRows, Dataset, Model, Schema, Targets
from stages.ingest import DataParams, open_reader, read_test
from stages.ingest.columns.targets import RowFacts, margins_by_output
from stages.ingest.dataset import no_rows_error
from stages.ingest.matrix.host import upload
from stages.ingest.messages import refuse_first
from stages.ingest.parallel import threads_of
from stages.ingest.sources.files import Location, spelt
from stages.ingest.sources.scratch import mapped_file
from stages.model.predict.rows import in_input_order
from stages.relative import with_relative

_MOST_CELLS = 1 << 25
_NAME_A_FILE = "Set data.test to the file to be scored."


@dataclass(frozen=True)
class ScoringBatch:
    """Some rows to score, in input order unless their targets have `input_rows`."""

    data: Dataset
    """Its warnings are those of every batch so far."""
    ids: RowFacts
    """Only the query and document ids, always in input order."""


def scoring_batches(schema: Schema, params: DataParams, backend: Backend) -> Iterator[ScoringBatch]:
    """`data.test`, or the embedded test set if no data is named."""
    if (location := _location(schema, params)) is None:
        yield whole_file(schema, params, backend)
        return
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


def whole_file(schema: Schema, params: DataParams, backend: Backend) -> ScoringBatch:
    """The same rows as one batch, grouped by query as in training.

    Only the last row shows that a query is whole, so features of more than about a batch stay in
    their files, to be read again once the queries are known.
    """
    is_embedded = _location(schema, params) is None
    room = 4 * min(params.batch_rows * len(schema.names), _MOST_CELLS)
    names_other_data = is_embedded and (params.names_training_data or params.valid)
    data = None if names_other_data else read_test(schema, params, backend, room=room)
    if data is None:
        raise UserError(_NAME_A_FILE)
    targets, query_ids = replace(data.targets, labels=None), None
    if (queries := targets.queries) is not None:
        ids = np.arange(len(queries)) if queries.ids is None else queries.ids
        query_ids = in_input_order(ids.repeat(np.diff(queries.starts)), targets)
    facts = RowFacts(query_ids=query_ids, doc_ids=targets.doc_ids)
    return ScoringBatch(replace(data, targets=targets), facts)


def column_batches(model: Model, params: DataParams, backend: Backend) -> Iterator[ScoringBatch]:
    """`scoring_batches`, with the model's relative features after the rows' own."""
    if not model.relative:
        yield from scoring_batches(model.schema, params, backend)
        return
    whole = whole_file(model.schema, params, backend)
    data = with_relative(whole.data, model.relative, backend)
    targets, margins = data.targets, data.targets.base_margin
    if margins is not None:
        margins = in_input_order(backend.to_host(margins), targets, axis=1)
    for rows, cells in _as_input(data, backend):
        own = None if margins is None else backend.to_device(margins[:, rows])
        part = Targets(len(cells), None, base_margin=own, source=targets.source)
        batch = replace(data, features=upload(cells, backend), targets=part)
        yield ScoringBatch(batch, whole.ids.map(itemgetter(rows)))


def _as_input(data: Dataset, backend: Backend) -> Iterator[tuple[Any, Array]]:
    """The batches of `with_relative` in input order. Scattered queries go by a temporary file."""
    features, order = data.features, data.targets.input_rows
    assert isinstance(features, BatchedRows)
    if order is None:
        yield from features.read()
        return
    rows, step = len(order), 1
    cells = mapped_file(features.shape, np.float32, features.folder)
    for places, batch in features.read():
        cells[order[places]], step = backend.to_host(batch), max(step, batch.shape[0])
    for first in range(0, rows, step):
        yield slice(first, first + step), cells[first : first + step]


def _location(schema: Schema, params: DataParams) -> Location | None:
    """Of the file to be scored. Refuses the settings that would have no effect on it."""
    if (location := params.location_of("test")) is None:
        return None
    if params.absent not in (schema.absent, DataParams.absent):
        raise UserError(
            f"data.absent={params.absent} has no effect: the model reads an entry left out of a "
            f"row as {schema.absent}, as it was trained to. Unset it."
        )
    if params.test is None and params.test_fraction:
        raise UserError(_NAME_A_FILE)
    return location
