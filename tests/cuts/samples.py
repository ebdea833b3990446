"""Small data sets for the tests of cuts and pages."""

import numpy as np

from stages.types import Dataset, Schema, Targets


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
