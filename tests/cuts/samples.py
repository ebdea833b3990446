"""Small data sets for the tests of cuts and pages."""

from dataclasses import replace

import numpy as np

from stages.core.types import BatchedRows, Dataset, Schema, SparseRows, Targets
from stages.ingest.matrix.host import upload


def dataset(backend, values, weights=None, categorical=(), **targets):
    values = np.asarray(values, np.float32)
    values = values[:, None] if values.ndim == 1 else values
    weights = None if weights is None else backend.to_device(weights, np.float32)
    return Dataset(
        backend.to_device(values),
        Targets(len(values), None, weights=weights, **targets),
        Schema(tuple(f"f{f}" for f in range(values.shape[1])), dict.fromkeys(categorical, ())),
    )


def mixed_features(rows, features=10, seed=0):
    """Continuous, counts, mostly zero of either sign, gappy, subnormal, constant and missing."""
    rng = np.random.default_rng(seed)
    kinds = [
        lambda: rng.normal(size=rows),
        lambda: rng.poisson(3, rows),
        lambda: rng.exponential(size=rows) * (rng.random(rows) < 0.2),
        lambda: -rng.exponential(size=rows) * (rng.random(rows) < 0.6),
        lambda: rng.normal(size=rows).round(1) * (rng.random(rows) < 0.7),
        lambda: np.where(rng.random(rows) < 0.68, np.nan, rng.lognormal(size=rows)),
        lambda: rng.integers(-20, 20, rows) * 1.4e-45,
        lambda: np.full(rows, -2.5),
        lambda: np.zeros(rows),
        lambda: np.full(rows, np.nan),
    ]
    return np.stack([kinds[f % len(kinds)]() for f in range(features)], axis=1).astype(np.float32)


def sparse_rows(values, absent):
    """On the host. A few cells that could be left out are stored all the same."""
    stored = values != 0 if absent == "zero" else ~np.isnan(values)
    stored.reshape(-1)[::97] = True
    starts = np.concatenate([[0], np.cumsum(stored.sum(axis=1))])
    features = np.nonzero(stored)[1].astype(np.int32)
    return SparseRows(starts, features, values[stored], values.shape, absent == "zero")


def sparse_dataset(backend, values, absent, **options):
    data = dataset(backend, values, **options)
    rows = sparse_rows(backend.to_host(data.features), absent)
    return replace(data, features=upload(rows, backend))


def batched_dataset(backend, values, size, shuffled=False, absent=None, sparse=False, **options):
    """With `absent`, every other batch is sparse. `features.read.passes` counts the passes."""
    data = dataset(backend, values, **options)
    values, rng = backend.to_host(data.features), np.random.default_rng(size)

    def read():
        read.passes += 1
        order = rng.permutation(len(values))
        for number, top in enumerate(rng.permutation(range(0, len(values), size))):
            rows = order[top : top + size] if shuffled else slice(top, top + size)
            as_sparse = absent and number % 2 == 0
            yield rows, sparse_rows(values[rows], absent) if as_sparse else values[rows]

    read.passes = 0
    features = BatchedRows(values.shape, read, "sample", sparse)
    return replace(data, features=features, schema=replace(data.schema, absent=absent or "zero"))
