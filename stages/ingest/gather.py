"""Runs a reader to its end and puts the data on the device, grouped by query."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from operator import itemgetter

import numpy as np

from pipelines.errors import UserError
from stages.backend import Backend
from stages.ingest.labels import check_labels, learn_classes, number_labels
from stages.ingest.matrix import HostMatrix, MatrixBuilder, Unheld, take_rows, upload
from stages.ingest.params import LabelRules
from stages.ingest.reader import Origin, Reader
from stages.ingest.rereading import FileRows, Rereading
from stages.ingest.side_files import MARGIN_SUFFIX
from stages.ingest.splitting import rows_of_part
from stages.ingest.targets import (
    TEXT,
    Grouping,
    Place,
    RowFacts,
    build_targets,
    check_facts,
    group_by_query,
    refuse_first,
)
from stages.types import BatchedRows, Dataset, Schema


def gather(
    reader: Reader,
    source: str,
    backend: Backend,
    rules: LabelRules | None = None,
    part: str | None = None,
    rereading: Rereading | None = None,
) -> Dataset:
    """Keeps only `part` of a seeded split, if given.

    With a schema and no `rules` the data is only to be scored, and needs no labels or queries.
    """
    try:
        return _gather(reader, source, backend, rules, part, rereading)
    except MemoryError:
        raise UserError(
            f"{source} does not fit in memory. Set or lower memory.device_limit, so that it is "
            "read in batches, or use fewer rows."
        ) from None


def _gather(
    reader: Reader,
    source: str,
    backend: Backend,
    rules: LabelRules | None,
    part: str | None,
    rereading: Rereading | None,
) -> Dataset:
    training = reader.known_schema is None
    room = math.inf if rereading is None else rereading.room
    features, facts, place, sizes = join_batches(reader, source, room)
    schema, rows = reader.schema, features.shape[0]
    if training and rules is not None and rules.classifies and facts.labels is not None:
        schema = replace(schema, classes=learn_classes(facts.labels, rules, source))
    if training and facts.base_margins is not None and "base_margin" not in schema.roles:
        schema = replace(schema, roles=schema.roles | {"base_margin": MARGIN_SUFFIX})
    if training or rules is not None:
        facts = replace(facts, labels=_labels(facts, schema, rules, place))
    else:
        try:
            facts = replace(facts, labels=_labels(facts, schema, rules, place))
        except UserError:
            facts = replace(facts, labels=None)
    check_facts(replace(facts, labels=None), place)

    grouping = _grouping(reader, facts, rows, place)
    if grouping is None and rules is not None and (rules.ranks or rules.metrics_need_queries):
        raise no_queries_error(source, rules)
    kept = None
    if part is not None:
        kept = rows_of_part(part, rows, grouping, reader.params)
        facts, rows, place = facts.map(itemgetter(kept)), len(kept), _among(kept, place)
        grouping = _grouping(reader, facts, rows, place)
        source = f"{source} ({part} part)"
    if grouping is not None and grouping.order is not None:
        kept = grouping.order if kept is None else kept[grouping.order]
    targets = build_targets(rows, facts, grouping, source, place, backend)
    warnings = tuple(reader.warnings.values()) if part in (None, "train") else ()
    if isinstance(features, Unheld):
        assert rereading is not None
        read = FileRows.of(rereading, sizes, kept, reader.params, schema)
        shape, entries = (rows, features.shape[1]), features.entries * rows // features.shape[0]
        batched = BatchedRows(shape, read, read.fingerprint(), features.sparse, entries)
        return Dataset(batched, targets, schema, warnings)
    if kept is not None:
        features = take_rows(features, kept)
    return Dataset(upload(features, backend), targets, schema, warnings)


def join_batches(
    reader: Reader, source: str, room: float = math.inf
) -> tuple[HostMatrix | Unheld, RowFacts, Place, Counter[str]]:
    """The features if they fit `room` bytes, the facts, each row's place and each file's rows."""
    builder, sizes = MatrixBuilder(source, room), Counter[str]()
    facts: list[RowFacts] = []
    origins: list[Origin] = []
    starts = [0]
    for batch in reader.scan():
        builder.add(batch.features)
        facts.append(batch.facts)
        origins.append(batch.origin)
        starts.append(starts[-1] + len(batch))
        sizes[batch.origin.source] += len(batch)
    if starts[-1] == 0:
        raise UserError(f"{source} is empty: it has no rows of data.")
    schema = reader.schema
    if not schema.names:
        raise UserError(f"{source} has no features. Check data.format and data.ignore.")

    def place(row: int) -> str:
        batch = bisect_right(starts, row) - 1
        return origins[batch](row - starts[batch])

    features = builder.finish(
        reader.first_column, len(schema.names), schema.absent == "zero", reader.may_be_sparse
    )
    return features, join_facts(facts, np.diff(starts).tolist()), place, sizes


def join_facts(parts: list[RowFacts], sizes: list[int]) -> RowFacts:
    """A column that only some parts have is blank in the others, which later checks report."""
    joined = {}
    for name in vars(parts[0]):
        columns = [getattr(part, name) for part in parts]
        present = [column for column in columns if column is not None]
        if not present:
            continue
        text = any(column.dtype.kind in "TU" for column in present) or (
            name.endswith("_ids") and len(present) < len(columns)
        )
        columns = [
            np.full(size, "" if text else np.nan) if column is None else column
            for column, size in zip(columns, sizes, strict=True)
        ]
        joined[name] = np.concatenate([c.astype(TEXT, copy=False) if text else c for c in columns])
    return RowFacts(**joined)


def no_queries_error(source: str, rules: LabelRules) -> UserError:
    needer = rules.objective if rules.ranks else "a ranking metric"
    return UserError(
        f"{source} has no query ids, which {needer} needs. Name their column with "
        "data.query, write qid:ID in LibSVM text, or put query sizes in a .query file beside "
        "it. To rank all rows as one list, set data.single_query=true."
        + ("" if rules.ranks else " Or leave ranking metrics out of `metrics`, as in metrics=[].")
    )


def _labels(facts: RowFacts, schema: Schema, rules: LabelRules | None, place: Place) -> np.ndarray:
    if facts.labels is None:
        raise UserError(f"{place(0)}: there is no label. Name its column with data.label.")
    labels = number_labels(facts.labels, schema.classes, place)
    check_facts(RowFacts(labels), place)
    if rules is not None:
        check_labels(labels, rules, place)
    return labels


def _grouping(reader: Reader, facts: RowFacts, rows: int, place: Place) -> Grouping | None:
    if reader.params.single_query:
        return Grouping.of_sizes([rows])
    if facts.query_ids is None:
        return None
    if facts.query_ids.dtype.kind == "T":
        refuse_first(
            facts.query_ids == "",
            place,
            lambda _: (
                "the query id is missing. Give the row one, or remove it. If a word such as null "
                "or NA is the id, set data.missing to a list without it."
            ),
        )
    grouping = group_by_query(facts.query_ids)
    return replace(grouping, ids=None) if reader.numbered_queries else grouping


def _among(rows: np.ndarray, place: Place) -> Callable[[int], str]:
    return lambda row: place(int(rows[row]))
