"""Data on a cluster: surveyed once by the driver, and read in parts by the workers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from stages.cluster.ranges import even_ranges, take_range, targets_between
from stages.core.backend import Backend, open_backend
from stages.core.backend.base import ceil_div
from stages.core.stage import Array
from stages.core.types import BatchedRows, Cuts, Dataset, Paging, Schema, Targets
from stages.core.workers import Operation
from stages.cuts import CutParams, counted_cuts
from stages.growth.memory.planning import MemoryPlan, paging_of
from stages.ingest import read_train, read_valid
from stages.ingest.limited import LimitedDataParams
from stages.ingest.matrix.builder import place_rows
from stages.ingest.matrix.streaming import FileRows
from stages.ingest.memory import MemoryParams
from stages.ingest.params import ReadingRules

Share = Callable[[Backend], Dataset]
"""Travels to a worker, where it gives that worker's rows."""


def survey_train(
    params: LimitedDataParams, backend: Backend, rules: ReadingRules | None = None
) -> Dataset:
    """Labels, queries and schema. The features stay in their files."""
    return read_train(params, backend, rules, room=0)


def survey_valid(
    schema: Schema, params: LimitedDataParams, backend: Backend, rules: ReadingRules | None = None
) -> Dataset | None:
    return read_valid(schema, params, backend, rules, room=0)


def deal_train(data: Dataset, workers: int) -> list[Share]:
    return _deal("train", data, workers)


def deal_valid(data: Dataset, workers: int) -> list[Share]:
    return _deal("valid", data, workers)


def deal_targets(targets: Targets, workers: int) -> list[Callable[[Backend], Targets]]:
    """The same ranges as `deal_train` gives, of rows that have no features of their own."""
    host, ranges = open_backend("cpu", 1), even_ranges(targets, workers)
    parts = (targets_between(targets, *ends, host) for ends in ranges)
    return [partial(targets_between, part, 0, part.rows) for part in parts]


def merged_cuts(data: Dataset, params: CutParams, backend: Backend) -> Cuts:
    """The cuts of all the workers' rows."""

    def combine(array: Array, operation: Operation) -> Array:
        for step in backend.peers.merge(array, operation):
            step()
        return array

    return counted_cuts(data, params, backend, combine)


def agreed_paging(
    plan: MemoryPlan, data: Dataset, params: MemoryParams, backend: Backend
) -> Paging | None:
    """If one worker streams, all take the streamed path, though some keep every page resident."""
    page_rows = backend.peers.most(plan.paging.page_rows if plan.paging else 0)
    if plan.paging or not page_rows:
        return paging_of(plan, params)
    return Paging(page_rows, ceil_div(data.targets.rows, page_rows))


def _deal(split: str, data: Dataset, workers: int) -> list[Share]:
    """Ranges of about equal rows, in order, that keep queries whole."""
    host, ranges = open_backend("cpu", 1), even_ranges(data.targets, workers)
    return [partial(_open, split, take_range(data, *ends, host)) for ends in ranges]


def _open(split: str, part: Dataset, backend: Backend) -> Dataset:
    """Dense features that fit are parsed once and held. Others are parsed again for each pass."""
    part = take_range(part, 0, part.targets.rows, backend)
    source, (rows, width) = part.features, part.features.shape
    if not isinstance(source, BatchedRows) or source.sparse:
        return part
    read = source.read
    if not isinstance(read, FileRows) or 4 * rows * width > read.options.params.room(
        split, backend
    ):
        return part
    held = backend.empty(source.shape, np.float32)
    for places, batch in source.read():
        place_rows(batch, places, held, backend)
    return replace(part, features=held)
