"""The training data on a cluster: surveyed once by the driver, and read in parts by the workers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from pipelines.stage import Array
from stages.backend import Backend, open_backend
from stages.cuts import CutParams, counted_cuts
from stages.cuts.combine import Operation
from stages.ingest import DataParams, even_ranges, read_train, read_valid, take_range
from stages.ingest.matrix import MatrixBuilder, take_rows, upload
from stages.ingest.params import LabelRules
from stages.types import BatchedRows, Cuts, Dataset, Schema

Share = Callable[[Backend], Dataset]
"""Travels to a worker, where it gives that worker's rows."""

# Features up to this size are parsed once and held. Larger ones are parsed again for each pass.
_MOST_HELD_BYTES = 2 << 30


def survey_train(params: DataParams, backend: Backend, rules: LabelRules | None = None) -> Dataset:
    """Labels, queries and schema. The features stay in their files."""
    return read_train(params, backend, rules, room=0)


def survey_valid(
    schema: Schema, params: DataParams, backend: Backend, rules: LabelRules | None = None
) -> Dataset | None:
    return read_valid(schema, params, backend, rules, room=0)


def deal_train(data: Dataset, workers: int) -> list[Share]:
    """Ranges of about equal rows, in order, that keep queries whole."""
    return [partial(_open, part, _fits(part)) for part in _parts(data, workers)]


def deal_valid(data: Dataset, workers: int) -> list[Share]:
    """Each round scores these rows from their raw features, so a worker always holds them."""
    return [partial(_open, part, True) for part in _parts(data, workers)]


def merged_cuts(data: Dataset, params: CutParams, backend: Backend) -> Cuts:
    """The cuts of all the workers' rows."""

    def combine(array: Array, operation: Operation) -> Array:
        for step in backend.peers.merge(array, operation):
            step()
        return array

    return counted_cuts(data, params, backend, combine)


def _parts(data: Dataset, workers: int) -> list[Dataset]:
    host = open_backend("cpu", 1)
    return [take_range(data, *ends, host) for ends in even_ranges(data.targets, workers)]


def _fits(part: Dataset) -> bool:
    rows, width = part.features.shape
    return not getattr(part.features, "sparse", False) and 4 * rows * width <= _MOST_HELD_BYTES


def _open(part: Dataset, is_held: bool, backend: Backend) -> Dataset:
    part = take_range(part, 0, part.targets.rows, backend)
    source = part.features
    if not (is_held and isinstance(source, BatchedRows)):
        return part
    builder, places = MatrixBuilder(part.targets.source), [np.zeros(0, np.int64)]
    for own, features in source.read():
        builder.add(features)
        places.append(np.r_[own])
    features = builder.finish(0, source.shape[1], part.schema.absent == "zero", source.sparse)
    return replace(
        part, features=upload(take_rows(features, np.argsort(np.concatenate(places))), backend)
    )
