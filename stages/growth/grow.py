"""The growth stage: one tree for each output, a level at a time."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from stages.core.backend import Backend
from stages.core.backend.base import ceil_div, in_turn
from stages.core.errors import UserError
from stages.core.rng import Streams
from stages.core.stage import Bound, Clock, Step, Tap
from stages.core.types import (
    NODE,
    ByteTiles,
    Columns,
    Grown,
    HostPages,
    PackedRows,
    Pages,
    Sample,
    Schema,
    WideTiles,
)
from stages.growth.constraints import by_place
from stages.growth.decoding import decode_trees
from stages.growth.histogram.bytes import ByteCells
from stages.growth.histogram.lanes import Lanes
from stages.growth.histogram.packed import PackedCells
from stages.growth.histogram.quantise import Quantiser
from stages.growth.histogram.rows import Rows
from stages.growth.histogram.unpacking import should_unpack, unpack
from stages.growth.histogram.wide import WideCells
from stages.growth.memory.streamed import StreamedCells
from stages.growth.params import TreeParams
from stages.growth.policy import policy_named
from stages.growth.search import LevelSearch
from stages.growth.state import GrowingTree, Workspace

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
    """Binds the steps that grow a round's trees, one for each output, from its gradients.

    `schema` lets constraints name their features.
    """
    params = by_place(params, schema)
    params = policy_named(params.grow_policy).settled(params)
    if not params.max_delta_step and (limit := sample.gradients.max_delta_step):
        params = replace(params, max_delta_step=limit)
    outputs = len(sample.gradients.pairs)
    space = Workspace(params, pages.rows, backend)
    limits = space.limits
    if should_unpack(pages, backend):
        pages = unpack(pages, backend)
    lanes = Lanes(pages, columns.tree, backend)
    quantiser = Quantiser(sample, params.precision, pages.first_row, space, backend, clock)
    rows = _rows(pages, lanes, sample.kept is not None, space, backend)
    search = LevelSearch(pages.cuts, rows, lanes, columns, params, space, backend, streams, clock)
    policy = policy_named(params.grow_policy)(params, space, backend)
    level = partial(policy.level, search)

    nodes = backend.zeros((outputs, limits.nodes), NODE)
    sizes = backend.zeros((outputs, 1), np.int32)
    categories = backend.zeros(
        (outputs, 1 + limits.grown_nodes // 2 * search.found.set_words), np.uint32
    )
    row_nodes = backend.zeros((outputs, space.padded_rows), space.node_id)

    capturable = backend.peers.capturable and rows.capturable
    join = backend.capture if capturable else in_turn
    steps: list[Step] = []
    for output in range(outputs):
        growing = policy.growing_nodes(nodes[output])
        tree = GrowingTree(output, growing, sizes[output], row_nodes[output], categories[output])
        opening = [
            *quantiser.begin(tree, streams.key(f"rounding/{output}")),
            *lanes.choose(output),
            *rows.begin(tree),
        ]
        for depth in range(min(limits.depth, FIXED_LEVELS)):
            opening += level(tree, depth, limits.widths[depth])
        if limits.depth > FIXED_LEVELS:
            deeper = _deeper_levels(partial(level, tree), join, search.batch, space, backend)
            opening = [join(opening), deeper]
        steps += [*opening, *policy.finish(tree, nodes[output])]

    tapped = (nodes, sizes, categories) if search.found.set_words else (nodes, sizes)
    trees, monotone = Tap(tapped, decode_trees), search.monotone if any(params.directions) else None
    grown = Grown(nodes, categories, row_nodes, trees, space.rules, monotone)
    return Bound(grown, steps, capturable=capturable and limits.depth <= FIXED_LEVELS)


def _rows(pages: Pages, lanes: Lanes, sampled: bool, space: Workspace, backend: Backend) -> Rows:
    # A streamed round cannot be captured, and workers must launch their merges alike.
    if 0 < backend.peers.total(int(isinstance(pages.cells, HostPages))) < backend.peers.count:
        raise UserError("Only some workers stream their pages. Lower memory.device_limit.")
    if isinstance(pages.cells, HostPages):
        return StreamedCells(pages.cells, lanes, sampled, space, backend)
    if isinstance(pages.cells, WideTiles):
        return WideCells(pages.cells, pages.cuts, lanes, sampled, space, backend)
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
        for depth in range(FIXED_LEVELS, space.limits.depth):
            live = int(backend.to_host(space.live(depth))[0])
            if not live:
                return
            captured(depth, ceil_div(live, batch))()

    return grow_on
