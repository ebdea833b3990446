"""Grows one tree from given gradients."""

from dataclasses import replace

import numpy as np

from stages.core.rng import Streams
from stages.core.stage import Clock
from stages.core.types import Columns, Gradients, Sample, Scores, SparseRows
from stages.cuts import CutParams, quantile_cuts
from stages.ellpack import pack
from stages.growth import TreeParams, add_leaves, grow_trees
from stages.ingest import from_arrays


def problem(rows=600, features=5, missing=0.0, seed=0):
    """Features, and gradient pairs that depend on them."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, features)).astype(np.float32)
    signal = np.sin(2 * x[:, 0]) + x[:, 1 % features] * x[:, -1] + 0.3 * random.normal(size=rows)
    x[random.random(x.shape) < missing] = np.nan
    return x, np.stack([signal, random.uniform(0.5, 1.5, rows)], axis=1).astype(np.float32)


def grow(backend, x, pairs, *, max_bin=255, kept=None, chosen=None, trees=1, edit=None, **settings):
    """The tree, and what it adds to each row. More `trees` reuse the buffers, to the same end."""
    data = from_arrays(x, backend=backend)
    data = edit(data, backend) if edit else data
    pages = pack(data, quantile_cuts(data, CutParams(max_bin), backend), backend)
    sample = Sample(
        Gradients(backend.to_device(pairs[None])),
        None if kept is None else backend.to_device(kept[None], np.uint8),
    )
    columns = Columns(None if chosen is None else backend.to_device([chosen], np.int32))
    clock = Clock(backend.zeros(1, np.int64))
    grown = grow_trees(pages, sample, columns, TreeParams(**settings), backend, clock, Streams(0))
    scores = Scores(backend.zeros((1, len(x)), np.float32))
    for step in [*grown.steps] * trees + [*add_leaves(scores, grown.output, backend).steps]:
        step()
    tap = grown.output.trees
    (tree,) = tap.decode(*map(backend.to_host, tap.buffers))
    return tree, backend.to_host(scores.margins)[0]


def leaf_values(nodes, x):
    at = np.zeros(len(x), int)
    while (inner := nodes["left"][at] >= 0).any():
        node = nodes[at]
        value = x[np.arange(len(x)), node["feature"]]
        left = np.where(np.isnan(value), node["default_left"], value < node["threshold"])
        at = np.where(inner, node["left"] + 1 - left, at)
    return nodes["value"][at]


def categorical(counts):
    """An `edit` that declares features categorical, given each one's number of categories."""
    names = {feature: tuple(map(str, range(count))) for feature, count in counts.items()}
    return lambda data, backend: replace(data, schema=replace(data.schema, categories=names))


def compressed(absent_is_zero):
    """An `edit` that stores the features as sparse rows."""

    def edit(data, backend):
        x = backend.to_host(data.features)
        stored = x != 0 if absent_is_zero else ~np.isnan(x)
        rows = SparseRows(
            backend.to_device(np.r_[0, stored.sum(axis=1).cumsum()], np.int64),
            backend.to_device(stored.nonzero()[1], np.int32),
            backend.to_device(x[stored]),
            x.shape,
            absent_is_zero,
        )
        return replace(data, features=rows)

    return edit
