"""One level of growth: histograms, the best split of each node, and the rows' way down."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stages.core.backend import Backend, Grid
from stages.core.backend.base import ceil_div
from stages.core.rng import Streams
from stages.core.stage import Array, Clock, Step
from stages.core.types import TILE_WIDTH, Columns, Cuts
from stages.growth.constraints import interaction_members, monotone_directions
from stages.growth.lanes import Lanes
from stages.growth.params import TreeParams
from stages.growth.rows import Batch, Rows
from stages.growth.state import CANDIDATE, GROUP_WIDTH, GrowingTree, Workspace

# Below a level whose histograms need more than this, search is in batches, without subtraction.
MOST_HISTOGRAM_BYTES = 1 << 30
_SPLIT_THREADS = 256
_SPLIT_WINDOW = 256
_SLOTS_PER_BLOCK = 16
_EXPAND_BLOCKS_PER_MULTIPROCESSOR = 2
_CATEGORY_BLOCKS_PER_MULTIPROCESSOR = 4


def slot_bytes(params: TreeParams, features: int, categories: Sequence[int]) -> int:
    """What `LevelSearch` holds, besides histograms, for each node of the widest searched level.

    `categories` has the size of each categorical feature.
    """
    candidates = (ceil_div(features, GROUP_WIDTH) + len(categories)) * CANDIDATE.itemsize
    sets = 4 * len(categories) * ceil_div(max(categories, default=0), 32)
    return candidates + sets + (features if params.interaction_constraints else 0)


class LevelSearch:
    def __init__(
        self,
        cuts: Cuts,
        rows: Rows,
        lanes: Lanes,
        columns: Columns,
        params: TreeParams,
        space: Workspace,
        backend: Backend,
        streams: Streams | None = None,
        clock: Clock | None = None,
    ) -> None:
        self._random = (streams, clock) if params.extra_trees and streams and clock else None
        self._rows, self.lanes, self._columns = rows, lanes, columns
        self._space, self._backend = space, backend
        self._features = len(cuts.min_values)
        self.bins = backend.to_device(lanes.bins, np.int32)
        self._plain = not (params.reg_alpha or params.max_delta_step or any(params.directions))
        self._cuts = [backend.to_device(part) for part in (cuts.ptrs, cuts.values, cuts.min_values)]
        self.cut_starts = self._cuts[0]
        self.monotone = backend.to_device(monotone_directions(params, cuts))
        # On a GPU `expand` clears a histogram for every split there may be, which saves a launch.
        self._clears_ahead = backend.name != "cpu"
        self._one_job = backend.to_device(np.ones(1, np.int32))

        searched = space.extent.widths[:-1]
        self.batch = max(1, MOST_HISTOGRAM_BYTES // (8 * lanes.histogram_words))
        held = [self._places(depth) for depth in range(len(searched))]
        # Levels take the two buffers in turn, so a parent's histogram outlives one level.
        self._histograms = [
            backend.empty((max(held[parity::2], default=1), lanes.histogram_words), np.int64)
            for parity in range(2)
        ]
        categorical = np.flatnonzero(cuts.categorical)
        category_columns = np.full(self._features, -1, np.int32)
        category_columns[categorical] = lanes.groups + np.arange(len(categorical))
        self._categorical = backend.to_device(categorical, np.int32)
        self._category_columns = backend.to_device(category_columns)
        self.set_words = ceil_div(int(np.diff(cuts.ptrs)[categorical].max(initial=0)), 32)
        self.sets = backend.empty((max(searched), len(categorical), self.set_words), np.uint32)
        self._codes = int(np.diff(cuts.ptrs)[categorical].sum())
        blocks = backend.multiprocessors * _CATEGORY_BLOCKS_PER_MULTIPROCESSOR
        blocks = min(blocks, max(searched) * len(categorical))
        self._weights = backend.empty((blocks, 32 * self.set_words), np.int32)
        self._candidates = backend.empty(
            (max(searched), lanes.groups + len(categorical)), CANDIDATE
        )
        self._members = backend.to_device(interaction_members(params, self._features))
        self._permitted = None
        if len(self._members):
            self._permitted = backend.empty((max(searched), self._features), np.uint8)

    def find(self, tree: GrowingTree, depth: int, nodes: int) -> list[Step]:
        """Finds the best split of each of the level's nodes, of which there are at most `nodes`."""
        steps, drawn, batches = self.histograms(tree, depth, nodes)
        for batch, building in batches:
            steps += [*building, *self._search(tree, batch, drawn)]
        return steps

    def histograms(
        self, tree: GrowingTree, depth: int, nodes: int
    ) -> tuple[list[Step], Array | None, list[tuple[Batch, list[Step]]]]:
        """The level's first steps, its sampled features, and each batch with its building steps."""
        backend, space, lanes = self._backend, self._space, self.lanes
        width, subtracts = space.extent.widths[depth], self.subtracts(depth)
        steps: list[Step] = []
        drawn = self._draw(tree, depth, steps)
        job_count = space.job_count if depth else self._one_job
        batches = []
        for first in [0] if subtracts else range(0, nodes, self.batch):
            slots = width if subtracts else min(self.batch, width - first)
            jobs = slots // 2 if subtracts else slots
            batch = Batch(
                tree,
                depth,
                self._listed(depth),
                first,
                slots,
                jobs,
                job_count,
                self._histograms[depth % 2],
            )
            building: list[Step] = []
            if not (subtracts and self._clears_ahead):
                building.append(
                    backend.bind(
                        "stages.growth.histogram.clear_histograms",
                        backend.cover(jobs * lanes.histogram_words // 2),
                        *(job_count, first, jobs, lanes.histogram_words, batch.histograms),
                    )
                )
            building += self._rows.build(batch)
            building += backend.peers.merge(batch.histograms[:jobs], "sum")
            batches.append((batch, [*building, *self._rows.complete(batch)]))
        return steps, drawn, batches

    def expand(self, tree: GrowingTree, depth: int) -> list[Step]:
        space, lanes = self._space, self.lanes
        derived_from = space.extent.widths[depth + 1] // 2 if self.subtracts(depth + 1) else 0
        jobs = derived_from * self._clears_ahead
        clearing = self._backend.cover(jobs * lanes.histogram_words // 16, cost=8)
        blocks = max(clearing.blocks, ceil_div(space.extent.widths[depth], _SLOTS_PER_BLOCK))
        blocks = min(blocks, _EXPAND_BLOCKS_PER_MULTIPROCESSOR * self._backend.multiprocessors)
        return [
            self._backend.bind(
                "stages.growth.expand.expand_level",
                replace(clearing, blocks=blocks),
                *(space.rules, space.scale, space.levels[depth:], space.extent.best_first),
                *(self._candidates, self._candidates.shape[1], self._category_columns),
                *(self.sets, *self.sets.shape[1:], tree.categories),
                *(lanes.features(tree.output), self.monotone, *self._cuts),
                *(space.states, tree.nodes, tree.size, space.routes, derived_from),
                *(space.lists.at(depth), space.lists.at(depth + 1), space.job_count),
                *(self._histograms[1 - depth % 2], lanes.histogram_words, jobs),
            ),
            *self._rows.route(tree, depth, self._listed(depth + 1)),
        ]

    def parents(self, depth: int) -> Array:
        """The histograms of the level above."""
        return self._histograms[1 - depth % 2]

    def draws(self, tree: GrowingTree) -> tuple[int, Array | None]:
        """The key and the round that random thresholds are drawn from; no round if none are."""
        if self._random is None:
            return 0, None
        streams, clock = self._random
        return streams.key(f"thresholds/{tree.output}"), clock.round

    def arguments(self, tree: GrowingTree, batch: Batch, drawn: Array | None) -> tuple:
        """What every kernel that searches a batch starts with; see find_splits."""
        space, lanes, depth = self._space, self.lanes, batch.depth
        return (
            *(space.rules, space.scale, space.levels[depth:], batch.first, batch.slots),
            *(space.states, lanes.count, lanes.features(tree.output), lanes.tile_starts, self.bins),
            *(self._category_columns, drawn),
            0 if drawn is None or len(drawn) == 1 else self._features,
            *(self._permitted, self._features, self.parents(depth), batch.histograms),
            *(self._candidates, self._candidates.shape[1]),
        )

    def _search(self, tree: GrowingTree, batch: Batch, drawn: Array | None) -> list[Step]:
        backend, lanes, depth = self._backend, self.lanes, batch.depth
        shared, work = self.arguments(tree, batch, drawn), batch.slots * lanes.histogram_words
        numeric = (*shared, self.monotone, self.subtracts(depth + 1))
        if self._random is None:
            blocks = (batch.slots + batch.slots % 2) * lanes.tiles * (TILE_WIDTH // GROUP_WIDTH)
            search = backend.bind(
                "stages.growth.split.find_splits",
                Grid(blocks, _SPLIT_THREADS, work=2 * work),
                *numeric,
                PLAIN=int(self._plain),
                TALL=int(lanes.tallest > _SPLIT_WINDOW),
            )
        else:
            search = backend.bind(
                "stages.growth.random_split.find_random_splits",
                Grid(batch.slots * lanes.tiles, _SPLIT_THREADS, work=work),
                *(*numeric, *self.draws(tree)),
            )
        steps: list[Step] = [search]
        if len(self._categorical):
            blocks = min(len(self._weights), batch.slots * len(self._categorical))
            steps.append(
                backend.bind(
                    "stages.growth.categories.find_category_splits",
                    Grid(blocks, _SPLIT_THREADS, work=32 * batch.slots * self._codes),
                    *(*shared, self._categorical, len(self._categorical)),
                    *(self.sets, self.set_words, self.cut_starts, lanes.folded_rows),
                    *(self.subtracts(depth + 1), self._weights, self._space.all_rows),
                    *self.draws(tree),
                )
            )
        return steps

    def subtracts(self, depth: int) -> bool:
        """Whether it derives half its histograms, which needs the level above in one batch."""
        extent = self._space.extent
        return 0 < depth < extent.depth and extent.widths[depth - 1] <= self.batch

    def _listed(self, depth: int) -> int:
        """How many of each pair of siblings are built from their rows."""
        return 0 if depth == self._space.extent.depth else 1 if self.subtracts(depth) else 2

    def _places(self, depth: int) -> int:
        """Derived histograms are stored only if the next level will subtract from them."""
        width = self._space.extent.widths[depth]
        if self.subtracts(depth) and not self.subtracts(depth + 1):
            return width // 2
        return min(width, self.batch)

    def _draw(self, tree: GrowingTree, depth: int, steps: list[Step]) -> Array | None:
        """Adds the steps that limit each node's features, and gives the sampler's mask."""
        backend, space = self._backend, self._space
        width = space.extent.widths[depth]
        if self._permitted is not None:
            steps.append(
                backend.bind(
                    "stages.growth.features.permit_features",
                    backend.cover(width * self._features),
                    *(space.levels[depth:], space.states, tree.nodes, self._members),
                    *(len(self._members), self._features, self._permitted),
                )
            )
        if self._columns.at_level is None:
            return None
        drawn = self._columns.at_level(tree.output, depth, width, space.live(depth))
        steps += drawn.steps
        return drawn.output
