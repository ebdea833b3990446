"""The growth stage: one tree for each output, a level at a time."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from pipelines.errors import UserError
from pipelines.rng import Streams
from pipelines.stage import Bound, Clock, Step, Tap
from stages.backend import Backend
from stages.backend.base import ceil_div
from stages.growth.best_first import BestFirst
from stages.growth.lanes import Lanes
from stages.growth.params import TreeParams
from stages.growth.quantise import Planter
from stages.growth.rows import TiledRows
from stages.growth.search import LevelSearch
from stages.growth.state import Sapling, Workspace
from stages.types import NODE, Columns, Grown, Pages, Sample, Tree

# Deeper levels are often empty, so the host looks before it launches each.
FIXED_LEVELS = 12


def grow_trees(
    pages: Pages,
    sample: Sample,
    columns: Columns,
    params: TreeParams,
    backend: Backend,
    clock: Clock,
    streams: Streams,
) -> Bound[Grown]:
    outputs = len(sample.gradients.pairs)
    space = Workspace(params, pages.rows, pages.rows, backend)
    extent = space.extent
    lanes = Lanes(pages, columns.tree, backend)
    planter = Planter(sample, params.precision, pages.first_row, space, backend, clock)
    rows = TiledRows(pages.cells, lanes, sample.kept is not None, space, backend)
    search = LevelSearch(pages.cuts, rows, lanes, columns, params, space, backend)
    best_first = BestFirst(params.max_leaves, space, backend) if extent.best_first else None

    nodes = backend.zeros((outputs, extent.nodes), NODE)
    sizes = backend.zeros((outputs, 1), np.int32)
    categories = backend.zeros((outputs, 1), np.uint32)
    row_nodes = backend.zeros((outputs, space.padded_rows), space.node_id)

    def level(tree: Sapling, depth: int, most_nodes: int) -> list[Step]:
        merge = [best_first.merge(tree, depth)] if best_first else []
        return [*search.find(tree, depth, most_nodes), *merge, *search.expand(tree, depth)]

    steps: list[Step] = []
    for output in range(outputs):
        growing = best_first.grown if best_first else nodes[output]
        tree = Sapling(output, growing, sizes[output], row_nodes[output])
        opening = [
            *planter.plant(tree, streams.key(f"rounding/{output}")),
            *lanes.choose(output),
            *rows.begin(tree),
        ]
        for depth in range(min(extent.depth, FIXED_LEVELS)):
            opening += level(tree, depth, extent.widths[depth])
        if extent.depth > FIXED_LEVELS:
            deeper = _deeper_levels(partial(level, tree), search.batch, space, backend)
            opening = [backend.capture(opening), deeper]
        steps += opening
        if best_first:
            steps += best_first.prune(tree, nodes[output])

    grown = Grown(nodes, categories, row_nodes, Tap((nodes, sizes), _decode))
    return Bound(grown, steps, capturable=extent.depth <= FIXED_LEVELS)


def _deeper_levels(
    level: Callable[[int, int], list[Step]], batch: int, space: Workspace, backend: Backend
) -> Step:
    @cache
    def captured(depth: int, batches: int) -> Step:
        return backend.capture(level(depth, batches * batch))

    def grow_on() -> None:
        for depth in range(FIXED_LEVELS, space.extent.depth):
            live = int(backend.to_host(space.live(depth))[0])
            if not live:
                return
            captured(depth, ceil_div(live, batch))()

    return grow_on


def _decode(nodes: np.ndarray, sizes: np.ndarray) -> tuple[Tree, ...]:
    if not sizes.all():
        raise UserError(
            "The gradients are no longer finite. Lower tree.learning_rate, raise tree.reg_lambda, "
            "or scale the labels and weights down."
        )
    # Copying records as plain bytes is many times quicker than field by field.
    return tuple(
        Tree(tree[:size].view(np.uint8).copy().view(NODE), np.zeros(0, np.uint32))
        for tree, size in zip(nodes, sizes[:, 0], strict=True)
    )
