"""The scoring stages, and the choice among the kernels that score a forest."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from stages.core.backend import Backend, Grid
from stages.core.backend.base import ceil_div
from stages.core.backend.cpu import CpuBackend
from stages.core.errors import UserError
from stages.core.stage import Bound, Step
from stages.core.types import (
    MISSING_BYTE,
    BatchedRows,
    ByteTiles,
    Cuts,
    Dataset,
    Forest,
    Grown,
    Model,
    Schema,
    Scores,
    Targets,
    Task,
)
from stages.ellpack import pack
from stages.ingest.matrix.host import upload
from stages.model.forest import scoring_forest, split_features
from stages.model.predict.rows import check_width, row_arguments
from stages.model.predict.spool import spooled
from stages.relative import relative_cuts_of, with_relative
from stages.target_statistics import recoded

if TYPE_CHECKING:
    from stages.model.predict.prepared import PreparedForest

_WALK = "stages.model.predict.walk"
_STAGED = "stages.model.predict.staged"
# The bounds of a compact node in staged.cu.
_MOST_SLOTS = 1 << 11
_MOST_NODES = 1 << 18
_BLOCK_SIZES = (128, 64, 32)
_WORK_PER_TREE = 15
_NO_BINS: tuple[Any, int, Any] = None, 0, None


def starting_scores(targets: Targets, task: Task, backend: Backend) -> Scores:
    """The rows' base margins if they have them, and otherwise the intercept."""
    shape = (task.outputs, targets.rows)
    if targets.base_margin is not None and targets.base_margin.shape != shape:
        raise UserError(
            f"The base margin of {targets.source} has shape {targets.base_margin.shape}. "
            f"Give one for each output and row: {shape}."
        )
    margins = backend.empty(shape, np.float32)
    backend.run(
        f"{_WALK}.start_margins",
        backend.cover(targets.rows, cost=task.outputs),
        *(margins, targets.rows, task.outputs),
        *(backend.to_device(task.intercept, np.float32), targets.base_margin),
    )
    return Scores(margins)


def add_trees(
    scores: Scores, data: Dataset, grown: Grown, backend: Backend, cuts: Cuts | None = None
) -> Bound[Scores]:
    """Adds a round's trees to `scores` in place. `data` has the training data's features.

    `cuts` are needed where they have relative features.
    """
    outputs, state, binned = len(scores.margins), {"margins": scores.margins}, _NO_BINS
    if cuts is not None and cuts.relative:
        if isinstance(data.features, BatchedRows):
            data = with_relative(data, cuts.relative, backend)
        else:
            binned = _relative_bins(data, cuts, backend)
    trees = np.arange(outputs + 1, dtype=np.int64)
    forest = (
        *(grown.nodes, backend.to_device(trees * grown.nodes.shape[1])),
        *(grown.categories, backend.to_device(trees * grown.categories.shape[1])),
        outputs,
    )

    def walk(own: Scores, part: Dataset) -> Step:
        grid = _thread_per_row(own.margins.shape[1], outputs)
        # With more rows in flight, their features leave the cache between one level and the next.
        grid = replace(grid, blocks=min(grid.blocks, 3 * backend.multiprocessors))
        arguments = *_row_arguments(own, part), *forest, *binned
        return backend.bind(f"{_WALK}.walk_trees", grid, *arguments)

    if not isinstance(data.features, BatchedRows):
        return Bound(scores, [walk(scores, data)], state)
    rows = spooled(data.features, backend)
    step = partial(_by_batch, lambda *batch: walk(*batch)(), scores, rows, data.schema, backend)
    return Bound(scores, [step], state, capturable=False)


def predict(model: Model, data: Dataset, backend: Backend) -> Scores:
    """The margins of `data` under the model's trees, up to its best round.

    With relative features, `data` must hold whole queries.
    """
    check_width(model, data)
    data = recoded(data, model.schema, backend)
    if model.relative:
        data = with_relative(data, model.relative, backend)
    scores = starting_scores(data.targets, model.task, backend)
    forest = scoring_forest(model)
    if not len(forest):
        return scores
    add = _adding(forest, data.features.shape[1], backend)
    if isinstance(data.features, BatchedRows):
        _by_batch(add, scores, data.features, data.schema, backend)
    else:
        add(scores, data)
    return scores


def prepare(forest: Forest, backend: Backend) -> "PreparedForest | None":
    """The forest laid out for the CPU. None on a GPU, or if it splits on very many features."""
    if not isinstance(backend, CpuBackend) or len(split_features(forest)) > _MOST_SLOTS:
        return None
    from stages.model.predict.prepared import PreparedForest

    return PreparedForest(forest, backend.threads)


def _by_batch(
    add: Callable[[Scores, Dataset], None],
    scores: Scores,
    rows: BatchedRows,
    schema: Schema,
    backend: Backend,
) -> None:
    """Calls `add` on each batch of streamed rows, with a copy of their scores that is put back."""
    for places, features in rows.read():
        own = places if isinstance(places, slice) else backend.to_device(places)
        margins = scores.margins[:, own].copy(order="C")
        targets = Targets(features.shape[0], None)
        add(Scores(margins), Dataset(upload(features, backend), targets, schema))
        scores.margins[:, own] = margins


def _adding(forest: Forest, width: int, backend: Backend) -> Callable[[Scores, Dataset], None]:
    """What adds every tree to scores in place, by the quickest kernel that applies."""
    trees = len(forest)
    if prepared := prepare(forest, backend):
        return lambda scores, data: prepared.add(scores.margins, data.features, range(trees))
    nodes, node_starts = backend.to_device(forest.nodes), backend.to_device(forest.node_starts)
    sets = backend.to_device(forest.categories), backend.to_device(forest.category_starts)
    is_used = np.bincount(forest.nodes["feature"] + 1, minlength=width + 1)[1:] > 0
    used = np.flatnonzero(is_used)
    kernel, shape = f"{_WALK}.walk_trees", {}
    rest: tuple[Any, ...] = _NO_BINS
    if threads := _staging_threads(forest, len(used), backend):
        compact = backend.empty((len(nodes), 2), np.uint32)
        slots = backend.to_device(is_used.cumsum() - 1, np.int32)
        backend.run(
            f"{_STAGED}.compact_trees", Grid(trees), compact, nodes, node_starts, trees, slots
        )
        kernel = f"{_STAGED}.walk_staged"
        rest = compact, backend.to_device(used, np.int32), len(used)
        shape = {"threads": threads, "shared_bytes": 4 * len(used) * threads}

    def add(scores: Scores, data: Dataset) -> None:
        grid = _thread_per_row(data.features.shape[0], trees, **shape)
        arguments = *_row_arguments(scores, data), nodes, node_starts, *sets, trees, *rest
        backend.run(kernel, grid, *arguments)

    return add


def _relative_bins(data: Dataset, cuts: Cuts, backend: Backend) -> tuple[Any, int, Any]:
    """The last arguments of `walk_trees`. A byte a cell spares a float copy of the data."""
    own = relative_cuts_of(cuts)
    cells = pack(with_relative(data, cuts.relative or (), backend, plain=False), own, backend).cells
    assert isinstance(cells, ByteTiles)
    values = np.full((len(own.min_values), MISSING_BYTE + 1), np.nan, np.float32)
    values[:, 0] = own.min_values
    for row, edges in zip(values, np.split(own.values, own.ptrs[1:-1]), strict=True):
        row[1 : len(edges)] = edges[:-1]
    return cells.bins, cells.bins.shape[1], backend.to_device(values)


def _row_arguments(scores: Scores, data: Dataset) -> tuple[Any, ...]:
    """The arguments that both walks start with."""
    outputs, rows = scores.margins.shape
    return (scores.margins, rows, outputs, *row_arguments(data))


def _thread_per_row(rows: int, trees: int, threads: int = 256, shared_bytes: int = 0) -> Grid:
    blocks = max(1, ceil_div(rows, threads))
    return Grid(blocks, threads, shared_bytes, work=rows * trees * _WORK_PER_TREE)


def _staging_threads(forest: Forest, slots: int, backend: Backend) -> int | None:
    """The largest block whose keys fit in shared memory, or None if staging does not apply."""
    if not 0 < slots <= _MOST_SLOTS or np.diff(forest.node_starts).max() > _MOST_NODES:
        return None
    fitting = backend.shared_bytes_per_block // (4 * slots)
    return next((threads for threads in _BLOCK_SIZES if threads <= fitting), None)
