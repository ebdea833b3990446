"""Deals queries into folds, and takes a fold's rows from a data set."""

from dataclasses import dataclass, replace

import numpy as np

from stages.core.backend import Backend
from stages.core.content import digest
from stages.core.errors import UserError
from stages.core.stage import Array
from stages.core.types import BatchedRows, Dataset, Queries, Schema, SparseRows, Targets
from stages.ingest.matrix.builder import places_of
from stages.ingest.matrix.host import rows_between
from stages.ingest.splitting import shuffled
from stages.model.continuing import Initial, InitParams


@dataclass(frozen=True)
class FoldParams:
    folds: int = 5
    split_seed: int = 0
    """Apart from `seed`, so that runs which differ in that still share their folds."""

    def __post_init__(self) -> None:
        if self.folds < 2:
            raise UserError(f"cv.folds must be at least 2, not {self.folds}.")


@dataclass(frozen=True)
class Fold:
    train: Dataset
    held_out: Dataset


@dataclass(frozen=True)
class FreshParams(InitParams):
    def __post_init__(self) -> None:
        if self.init_model is not None:
            raise UserError("pipeline=cv trains every fold from the start. Unset init_model.")


def start_afresh(schema: Schema, params: FreshParams) -> Initial:
    """An earlier model may have trained on the fold that is left out."""
    return Initial(None, schema)


def deal_folds(targets: Targets, params: FoldParams) -> np.ndarray:
    """int32: the fold of each query, or of each row where all rows are one list."""
    queries = _several_queries(targets)
    unit, count = ("rows", targets.rows) if queries is None else ("queries", len(queries))
    if count < params.folds:
        raise UserError(f"cv.folds is {params.folds}, and {targets.source} has {count} {unit}.")
    order = shuffled(count, None if queries is None else queries.ids, params.split_seed, "folds")
    folds = np.empty(count, np.int32)
    folds[order] = np.arange(count) % params.folds
    return folds


def take_fold(data: Dataset, folds: np.ndarray, number: int, backend: Backend) -> Fold:
    return Fold(subset(data, folds != number, backend), subset(data, folds == number, backend))


def rows_of(targets: Targets, chosen: np.ndarray) -> np.ndarray:
    """`chosen` is a bool for each query, or for each row where all rows are one list."""
    queries = _several_queries(targets)
    return np.flatnonzero(chosen if queries is None else chosen.repeat(np.diff(queries.starts)))


def subset(data: Dataset, chosen: np.ndarray, backend: Backend) -> Dataset:
    targets, queries, features = data.targets, data.targets.queries, data.features
    rows = rows_of(targets, chosen)
    on_device = backend.to_device(rows)

    def take(values: Array | None, axis: int = 0) -> Array | None:
        return None if values is None else values.take(on_device, axis=axis)

    if queries is not None and len(queries) == 1:
        queries = replace(queries, starts=np.array([0, len(rows)]), are_whole=False)
    elif queries is not None:
        queries = queries.only(chosen)
    part = Targets(
        len(rows),
        take(targets.labels),
        queries,
        take(targets.weights),
        take(targets.positions),
        take(targets.base_margin, axis=1),
        source=f"a fold of {targets.source}",
        baseline=None if targets.baseline is None else targets.baseline[rows],
        propensities=take(targets.propensities),
        judged=None if targets.judged is None else targets.judged[rows],
    )
    if isinstance(features, BatchedRows):
        return Dataset(_batched(features, rows), part, data.schema)
    if isinstance(features, SparseRows):
        return Dataset(_sparse(features, rows, backend), part, data.schema)
    return Dataset(take(features), part, data.schema)


def _several_queries(targets: Targets) -> Queries | None:
    return targets.queries if targets.queries is not None and len(targets.queries) > 1 else None


def _batched(features: BatchedRows, rows: np.ndarray) -> BatchedRows:
    new_places = places_of(rows, features.shape[0])
    return replace(
        features,
        shape=(len(rows), features.shape[1]),
        read=lambda: filter(
            None,
            (rows_between(new_places[at], batch, 0, len(rows)) for at, batch in features.read()),
        ),
        fingerprint=digest([features.fingerprint, rows]),
        entries=features.entries * len(rows) // features.shape[0],
    )


def _sparse(features: SparseRows, rows: np.ndarray, backend: Backend) -> SparseRows:
    starts = backend.to_host(features.starts)
    sizes = np.diff(starts)[rows]
    new_starts = np.append(0, sizes.cumsum())
    entries = np.repeat(starts[rows] - new_starts[:-1], sizes) + np.arange(new_starts[-1])
    on_device = backend.to_device(entries)
    return replace(
        features,
        starts=backend.to_device(new_starts, np.int64),
        features=features.features.take(on_device),
        values=features.values.take(on_device),
        shape=(len(rows), features.shape[1]),
    )
