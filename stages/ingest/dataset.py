"""Runs a reader to its end and puts the data on the device, grouped by query."""

from bisect import bisect_right
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.types import BatchedRows, Dataset
from stages.ingest.columns.categories import split_query_warnings
from stages.ingest.columns.labels import checked_labels, with_classes
from stages.ingest.columns.targets import (
    TEXT,
    Grouping,
    RowFacts,
    build_targets,
    check_facts,
    check_query_ids,
    group_by_query,
)
from stages.ingest.formats.side_files import MARGIN_SUFFIX
from stages.ingest.matrix.builder import MatrixBuilder
from stages.ingest.matrix.reader import Batch, Reader, ReadOptions
from stages.ingest.matrix.streaming import FileRows
from stages.ingest.messages import Origin, Place, empty_error
from stages.ingest.parallel import parallel_map
from stages.ingest.params import ReadingRules
from stages.ingest.splitting import rows_of_part


class NoRowsError(UserError):
    """`data.split`, `data.time` or `data.filter` chose none."""


def gather(reader: Reader, source: str, backend: Backend, part: str | None = None) -> Dataset:
    """Keeps only that `part` of a split by fractions, if given. Large features stay in files."""
    try:
        return _gather(reader, source, backend, part)
    except MemoryError:
        raise UserError(
            f"{source} does not fit in memory. Set or lower memory.device_limit, so that it is "
            "read in batches, or use fewer rows."
        ) from None


def _gather(reader: Reader, source: str, backend: Backend, part: str | None) -> Dataset:
    training, rules = reader.known_schema is None, reader.options.rules
    builder, facts, place, sizes = join_batches(reader, source, backend)
    schema, rows, qrels = reader.schema, sizes.total(), None
    if reader.params.qrels is not None and (training or rules is not None):
        from stages.ingest.table.qrels import ids_of, read_qrels

        qrels = read_qrels(reader.params, pairs := ids_of(facts, source))
        facts = qrels.labelling(facts, pairs, source)
    if training:
        schema = with_classes(schema, facts.labels, rules, source)
        if facts.base_margins is not None and "base_margin" not in schema.roles:
            schema = replace(schema, roles=schema.roles | {"base_margin": MARGIN_SUFFIX})
    labels, facts = facts.labels, replace(facts, labels=None)
    # Data that is only to be scored keeps its labels if they happen to be fit.
    with suppress(*[] if training or rules else [UserError]):
        if labels is None:
            raise UserError(f"{place(0)}: there is no label. Name its column with data.label.")
        facts = replace(facts, labels=checked_labels(labels, schema, rules, place))
    check_facts(replace(facts, labels=None), place)

    grouping = _grouping(reader, facts, rows, place)
    if grouping is not None:
        reader.warn(split_query_warnings(grouping.ids, source))
    if grouping is None and rules is not None and (rules.ranks or rules.metrics_need_queries):
        raise no_queries_error(source, rules)
    kept = None
    if part is not None:
        kept, source = rows_of_part(part, rows, grouping, reader.params), f"{source} ({part} part)"
    if qrels is not None:
        kept = qrels.rows_of_judged_queries(facts, kept, source, reader.warnings)
    if kept is not None:
        facts, rows, place = facts.map(itemgetter(kept)), len(kept), _among(kept, place)
        grouping = _grouping(reader, facts, rows, place)
    if grouping is not None and grouping.order is not None:
        kept = grouping.order if kept is None else kept[grouping.order]
    targets = build_targets(rows, facts, grouping, source, place, backend, reader.extras)
    if qrels is not None:
        targets = qrels.with_judgments(targets)
    warnings = tuple(reader.warnings.values()) if part in (None, "train") else ()
    features = finished(builder, reader, kept)
    if isinstance(features, BatchedRows):
        read = FileRows.of(reader, schema, sizes, kept)
        features = replace(features, read=read, fingerprint=read.fingerprint())
    return Dataset(features, targets, schema, warnings)


def join_batches(
    reader: Reader, source: str, backend: Backend
) -> tuple[MatrixBuilder, RowFacts, Place, Counter[str]]:
    """The waiting features, the facts, each row's place and each file's rows."""
    builder = MatrixBuilder(source, backend, reader.options.room, reader.may_be_sparse)
    training, sizes = reader.known_schema is None, Counter[str]()
    facts, origins, starts = list[RowFacts](), list[Origin](), [0]

    def set_aside(batch: Batch) -> Batch:
        return replace(batch, features=builder.set_aside(batch.features))

    for batch in parallel_map(set_aside, reader.scan(), reader.threads):
        builder.add(batch.features)
        facts.append(batch.facts)
        origins.append(batch.origin)
        starts.append(starts[-1] + len(batch))
        for name, size in batch.origin.sizes():
            sizes[name] += size
    if starts[-1] == 0:
        raise no_rows_error(source, reader.options)
    if training and not reader.schema.names:
        raise UserError(f"{source} has no features. Check data.format and data.ignore.")
    if training and reader.schema.offsets:
        # Only the whole column shows that it needs an offset, which this pass did not subtract.
        del builder, facts
        reader.recoding = {}
        return join_batches(reader, source, backend)

    def place(row: int) -> str:
        batch = bisect_right(starts, row) - 1
        return origins[batch](row - starts[batch])

    joined = join_facts(facts, np.diff(starts).tolist(), reader.unstated_weight)
    return builder, joined, place, sizes


def finished(builder: MatrixBuilder, reader: Reader, kept: np.ndarray | None = None) -> Any:
    width, absent_is_zero = len(reader.schema.names), reader.schema.absent == "zero"
    return builder.finish(reader.first_column, width, absent_is_zero, kept, reader.recoding)


def no_rows_error(source: str, options: ReadOptions) -> UserError:
    keys = ["filter"] * (options.params.filter is not None)
    keys += [str(options.params.splitter)] * (options.part is not None)
    if not keys:
        return empty_error(source)
    return NoRowsError(f"{source} has no rows. Check {' and '.join(f'data.{k}' for k in keys)}.")


def join_facts(parts: list[RowFacts], sizes: list[int], weight: float = np.nan) -> RowFacts:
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
        blank = "" if text else weight if name == "weights" else np.nan
        columns = [
            np.full(size, blank) if column is None else column
            for column, size in zip(columns, sizes, strict=True)
        ]
        if text and any(column.dtype.kind != "U" for column in columns):
            columns = [column.astype(TEXT, copy=False) for column in columns]
        joined[name] = np.concatenate(columns)
    return RowFacts(**joined)


def no_queries_error(source: str, rules: ReadingRules) -> UserError:
    needer = rules.objective if rules.ranks else "a ranking metric"
    return UserError(
        f"{source} has no query ids, which {needer} needs. Name their column with "
        "data.query, write qid:ID in LibSVM text, or put query sizes in a .query file beside "
        "it. To rank all rows as one list, set data.single_query=true."
        + ("" if rules.ranks else " Or leave ranking metrics out of `metrics`, as in metrics=[].")
    )


def _grouping(reader: Reader, facts: RowFacts, rows: int, place: Place) -> Grouping | None:
    if reader.params.single_query:
        return Grouping.of_sizes([rows])
    if facts.query_ids is None:
        return None
    check_query_ids(facts.query_ids, place)
    grouping = group_by_query(facts.query_ids)
    return replace(grouping, ids=None) if reader.numbered_queries else grouping


def _among(rows: np.ndarray, place: Place) -> Place:
    return lambda row: place(int(rows[row]))
