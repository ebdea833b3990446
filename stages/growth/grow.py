"""The growth stage: one tree for each output, a level at a time."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from pipelines.errors import UserError
from pipelines.rng import Streams
from pipelines.stage import Bound, Clock, Step, Tap
from stages.backend import Backend
from stages.backend.base import ceil_div, in_turn
from stages.growth.best_first import BestFirst
from stages.growth.bytes import ByteCells
from stages.growth.constraints import by_place
from stages.growth.decoding import decode_trees
from stages.growth.lanes import Lanes
from stages.growth.packed import PackedCells
from stages.growth.params import TreeParams
from stages.growth.quantise import Planter
from stages.growth.rows import Rows
from stages.growth.search import LevelSearch
from stages.growth.state import Sapling, Workspace
from stages.growth.streamed import StreamedCells
from stages.types import (
    NODE,
    ByteTiles,
    Columns,
    Grown,
    HostPages,
    PackedRows,
    Pages,
    Sample,
    Schema,
)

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
    schema: Schema | None = None,
) -> Bound[Grown]:
    """`schema` lets constraints name their features."""
    params = by_place(params, () if schema is None else schema.names)
    outputs = len(sample.gradients.pairs)
    space = Workspace(params, pages.rows, backend)
    extent = space.extent
    lanes = Lanes(pages, columns.tree, backend)
    planter = Planter(sample, params.precision, pages.first_row, space, backend, clock)
    rows = _rows(pages, lanes, sample.kept is not None, space, backend)
    search = LevelSearch(pages.cuts, rows, lanes, columns, params, space, backend)
    best_first = BestFirst(params.max_leaves, space, backend) if extent.best_first else None

    nodes = backend.zeros((outputs, extent.nodes), NODE)
    sizes = backend.zeros((outputs, 1), np.int32)
    categories = backend.zeros((outputs, 1 + extent.grown_nodes // 2 * search.set_words), np.uint32)
    row_nodes = backend.zeros((outputs, space.padded_rows), space.node_id)

    def level(tree: Sapling, depth: int, most_nodes: int) -> list[Step]:
        merge = [best_first.merge(tree, depth)] if best_first else []
        return [*search.find(tree, depth, most_nodes), *merge, *search.expand(tree, depth)]

    capturable = backend.peers.capturable and rows.capturable
    join = backend.capture if capturable else in_turn
    steps: list[Step] = []
    for output in range(outputs):
        growing = best_first.grown if best_first else nodes[output]
        tree = Sapling(output, growing, sizes[output], row_nodes[output], categories[output])
        opening = [
            *planter.plant(tree, streams.key(f"rounding/{output}")),
            *lanes.choose(output),
            *rows.begin(tree),
        ]
        for depth in range(min(extent.depth, FIXED_LEVELS)):
            opening += level(tree, depth, extent.widths[depth])
        if extent.depth > FIXED_LEVELS:
            deeper = _deeper_levels(partial(level, tree), join, search.batch, space, backend)
            opening = [join(opening), deeper]
        steps += opening
        if best_first:
            steps += best_first.prune(tree, nodes[output])

    tapped = (nodes, sizes, categories) if search.set_words else (nodes, sizes)
    grown = Grown(nodes, categories, row_nodes, Tap(tapped, decode_trees))
    return Bound(grown, steps, capturable=capturable and extent.depth <= FIXED_LEVELS)


def _rows(pages: Pages, lanes: Lanes, sampled: bool, space: Workspace, backend: Backend) -> Rows:
    # Streaming chooses the child to build by another rule, and workers must choose alike.
    if 0 < backend.peers.total(int(isinstance(pages.cells, HostPages))) < backend.peers.count:
        raise UserError("Only some workers stream their pages. Lower memory.device_limit.")
    if isinstance(pages.cells, HostPages):
        return StreamedCells(pages.cells, lanes, sampled, space, backend)
    if isinstance(pages.cells, PackedRows):
        return PackedCells(pages.cells, pages.cuts, lanes, sampled, space, backend)
    assert isinstance(pages.cells, ByteTiles)
    return ByteCells(pages.cells.bins, pages.features, lanes, sampled, space, backend)


def _deeper_levels(
    level: Callable[[int, int], list[Step]],
    join: Callable[[list[Step]], Step],
    batch: int,
    space: Workspace,
    backend: Backend,
) -> Step:
    @cache
    def captured(depth: int, batches: int) -> Step:
        return join(level(depth, batches * batch))

    def grow_on() -> None:
        for depth in range(FIXED_LEVELS, space.extent.depth):
            live = int(backend.to_host(space.live(depth))[0])
            if not live:
                return
            captured(depth, ceil_div(live, batch))()

    return grow_on
