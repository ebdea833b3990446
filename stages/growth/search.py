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
from stages.growth.histogram.lanes import Lanes
from stages.growth.histogram.rows import Batch, Rows
from stages.growth.params import TreeParams
from stages.growth.state import CANDIDATE, GROUP_WIDTH, GrowingTree, Workspace
from stages.growth.structs import BestSplits, FeatureMasks, LaneTables, NextLevel, NodeBatch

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
    """Binds the steps of a level, and owns the histograms and candidates that they pass on."""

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
        self._bins = backend.to_device(lanes.bins, np.int32)
        self._plain = not (params.reg_alpha or params.max_delta_step or any(params.directions))
        self._cut_starts = backend.to_device(cuts.ptrs)
        self._cut_values = backend.to_device(cuts.values), backend.to_device(cuts.min_values)
        self.monotone = backend.to_device(monotone_directions(params, cuts))
        # On a GPU `expand` clears a histogram for every split there may be, which saves a launch.
        self._clears_ahead = backend.name != "cpu"
        self._one_job = backend.to_device(np.ones(1, np.int32))

        searched = space.limits.widths[:-1]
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
        set_words = ceil_div(int(np.diff(cuts.ptrs)[categorical].max(initial=0)), 32)
        sets = backend.empty((max(searched), len(categorical), set_words), np.uint32)
        self._codes = int(np.diff(cuts.ptrs)[categorical].sum())
        blocks = backend.multiprocessors * _CATEGORY_BLOCKS_PER_MULTIPROCESSOR
        blocks = min(blocks, max(searched) * len(categorical))
        self._weights = backend.empty((blocks, 32 * set_words), np.int32)
        per_node = lanes.groups + len(categorical)
        candidates = backend.empty((max(searched), per_node), CANDIDATE)
        self.found = BestSplits(candidates, per_node, sets, len(categorical), set_words)
        self._members = backend.to_device(interaction_members(params, cuts))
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
        width, subtracts = space.limits.widths[depth], self.subtracts(depth)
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
                        "stages.growth.histogram.bytes.clear_histograms",
                        backend.cover(jobs * lanes.histogram_words // 2),
                        *(job_count, first, jobs, lanes.histogram_words, batch.histograms),
                    )
                )
            building += self._rows.build(batch)
            building += backend.peers.merge(batch.histograms[:jobs], "sum")
            batches.append((batch, [*building, *self._rows.complete(batch)]))
        return steps, drawn, batches

    def expand(self, tree: GrowingTree, depth: int) -> list[Step]:
        """Applies the level's best splits, which makes the next level, and moves the rows down."""
        space, lanes = self._space, self.lanes
        derived_from = space.limits.widths[depth + 1] // 2 if self.subtracts(depth + 1) else 0
        jobs = derived_from * self._clears_ahead
        clearing = self._backend.cover(jobs * lanes.histogram_words // 16, cost=8)
        blocks = max(clearing.blocks, ceil_div(space.limits.widths[depth], _SLOTS_PER_BLOCK))
        blocks = min(blocks, _EXPAND_BLOCKS_PER_MULTIPROCESSOR * self._backend.multiprocessors)
        below = NextLevel(
            routes=space.routes,
            derived_from=derived_from,
            lists=space.lists.at(depth + 1),
            job_count=space.job_count,
            histograms=self._histograms[1 - depth % 2],
            words_each=lanes.histogram_words,
            most_jobs=jobs,
        )
        return [
            self._backend.bind(
                "stages.growth.expand.expand_level",
                replace(clearing, blocks=blocks),
                *(self.tables(tree), self.found, below),
                *(space.rules, space.scale, space.levels[depth:], space.limits.best_first),
                *(tree.categories, *self._cut_values, space.states, tree.nodes, tree.size),
                space.lists.at(depth),
            ),
            *self._rows.route(tree, depth, self._listed(depth + 1)),
        ]

    def draws(self, tree: GrowingTree) -> tuple[int, Array | None]:
        """The key and the round that random thresholds are drawn from; no round if none are."""
        if self._random is None:
            return 0, None
        streams, clock = self._random
        return streams.key(f"thresholds/{tree.output}"), clock.round

    def nodes(self, batch: Batch) -> NodeBatch:
        space = self._space
        return NodeBatch(
            rules=space.rules,
            scale=space.scale,
            level=space.levels[batch.depth :],
            first_slot=batch.first,
            most_slots=batch.slots,
            states=space.states,
            parents=self._histograms[1 - batch.depth % 2],
            histograms=batch.histograms,
        )

    def tables(self, tree: GrowingTree) -> LaneTables:
        lanes = self.lanes
        return LaneTables(
            lane_count=lanes.count,
            feature_count=self._features,
            features=lanes.features(tree.output),
            tile_starts=lanes.tile_starts,
            bins=self._bins,
            category_columns=self._category_columns,
            folded_rows=lanes.folded_rows,
            monotone=self.monotone,
            cut_starts=self._cut_starts,
        )

    def masks(self, drawn: Array | None) -> FeatureMasks:
        stride = 0 if drawn is None or len(drawn) == 1 else self._features
        return FeatureMasks(drawn, stride, self._permitted, self._features)

    def _search(self, tree: GrowingTree, batch: Batch, drawn: Array | None) -> list[Step]:
        backend, lanes, depth = self._backend, self.lanes, batch.depth
        shared = (self.nodes(batch), self.tables(tree), self.masks(drawn), self.found)
        work, keep_derived = batch.slots * lanes.histogram_words, self.subtracts(depth + 1)
        if self._random is None:
            blocks = (batch.slots + batch.slots % 2) * lanes.tiles * (TILE_WIDTH // GROUP_WIDTH)
            search = backend.bind(
                "stages.growth.split.exact.find_splits",
                Grid(blocks, _SPLIT_THREADS, work=2 * work),
                *(*shared, keep_derived),
                PLAIN=int(self._plain),
                TALL=int(lanes.tallest > _SPLIT_WINDOW),
            )
        else:
            search = backend.bind(
                "stages.growth.split.random.find_random_splits",
                Grid(batch.slots * lanes.tiles, _SPLIT_THREADS, work=work),
                *(*shared, keep_derived, *self.draws(tree)),
            )
        steps: list[Step] = [search]
        if len(self._categorical):
            blocks = min(len(self._weights), batch.slots * len(self._categorical))
            steps.append(
                backend.bind(
                    "stages.growth.split.categories.find_category_splits",
                    Grid(blocks, _SPLIT_THREADS, work=32 * batch.slots * self._codes),
                    *(*shared, self._categorical, keep_derived, self._weights),
                    *(self._space.all_rows, *self.draws(tree)),
                )
            )
        return steps

    def subtracts(self, depth: int) -> bool:
        """Whether it derives half its histograms, which needs the level above in one batch."""
        limits = self._space.limits
        return 0 < depth < limits.depth and limits.widths[depth - 1] <= self.batch

    def _listed(self, depth: int) -> int:
        """How many of each pair of siblings are built from their rows."""
        return 0 if depth == self._space.limits.depth else 1 if self.subtracts(depth) else 2

    def _places(self, depth: int) -> int:
        """Derived histograms are stored only if the next level will subtract from them."""
        width = self._space.limits.widths[depth]
        if self.subtracts(depth) and not self.subtracts(depth + 1):
            return width // 2
        return min(width, self.batch)

    def _draw(self, tree: GrowingTree, depth: int, steps: list[Step]) -> Array | None:
        """Adds the steps that limit each node's features, and gives the sampler's mask."""
        backend, space = self._backend, self._space
        width = space.limits.widths[depth]
        if self._permitted is not None:
            steps.append(
                backend.bind(
                    "stages.growth.split.features.permit_features",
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
