"""Symmetric trees, in which all the nodes of a level take one split; see symmetric.cu."""

from dataclasses import replace

import numpy as np

from stages.core.backend import Backend, Grid
from stages.core.stage import Array, Step
from stages.core.types import TILE_WIDTH
from stages.growth.histogram.rows import Batch
from stages.growth.params import TreeParams
from stages.growth.policies import depthwise
from stages.growth.search import LevelSearch
from stages.growth.state import GrowingTree, Workspace

_KERNELS = "stages.growth.policies.symmetric"
_THREADS = 256


class Policy(depthwise.Policy):
    def __init__(self, params: TreeParams, space: Workspace, backend: Backend) -> None:
        super().__init__(params, space, backend)
        self._best = backend.zeros(1, np.uint64)
        self._gains = backend.zeros(max(space.limits.widths), np.float32)
        self._totals: Array = None

    @staticmethod
    def settled(params: TreeParams) -> TreeParams:
        """Every categorical split is of one category against the rest."""
        return replace(params, max_cat_to_onehot=2**31 - 1)

    @staticmethod
    def most_leaves(params: TreeParams, rows: int) -> int:
        """A leaf may have no rows."""
        return 1 << params.max_depth

    def level(
        self, search: LevelSearch, tree: GrowingTree, depth: int, most_nodes: int
    ) -> list[Step]:
        backend, space = self._backend, self._space
        if self._totals is None:
            self._totals = backend.zeros(search.lanes.histogram_words, np.float64)
        opening, drawn, batches = search.histograms(tree, depth, most_nodes)
        steps, offers = [*opening, backend.clear(self._best)], []
        for batch, building in batches:
            building = [*building, self._accumulate(search, tree, batch)]
            is_last = batch is batches[-1][0]
            steps += [*building, *self._sum_gains(search, tree, batch, drawn, is_last)]
            # Batches share one buffer, so each is built again once the split is known.
            offers += building if len(batches) > 1 else []
            offers.append(self._offer(search, tree, batch))
        inherit_values = backend.bind(
            f"{_KERNELS}.inherit_values",
            backend.cover(space.limits.widths[depth]),
            *(space.rules, space.scale, space.levels[depth:], self._gains, search.monotone),
            *(space.states, tree.nodes),
        )
        return [*steps, *offers, *search.expand(tree, depth), inherit_values]

    def _accumulate(self, search: LevelSearch, tree: GrowingTree, batch: Batch) -> Step:
        lanes, depth = search.lanes, batch.depth
        return self._backend.bind(
            f"{_KERNELS}.accumulate_bins",
            Grid(batch.slots * lanes.tiles, _THREADS, work=batch.jobs * lanes.histogram_words),
            *(search.nodes(batch), search.tables(tree)),
            search.subtracts(depth) and search.subtracts(depth + 1),
        )

    def _sum_gains(
        self,
        search: LevelSearch,
        tree: GrowingTree,
        batch: Batch,
        drawn: Array | None,
        is_last: bool,
    ) -> list[Step]:
        backend, lanes = self._backend, search.lanes
        shared = (search.nodes(batch), search.tables(tree), search.masks(drawn))
        results = (self._totals, is_last, self._best, *search.draws(tree))
        steps: list[Step] = [
            backend.bind(
                f"{_KERNELS}.sum_gains",
                backend.cover(lanes.tallest * lanes.tiles * TILE_WIDTH, 64, 4 * batch.slots),
                *(*shared, lanes.tallest, *results),
            )
        ]
        for feature, row in lanes.folded.items():
            steps.append(
                backend.bind(
                    f"{_KERNELS}.sum_folded_gains",
                    backend.cover(32 * search.found.set_words, 64, 10 * batch.slots),
                    *(*shared, feature, row, search.subtracts(batch.depth + 1), *results),
                )
            )
        return steps

    def _offer(self, search: LevelSearch, tree: GrowingTree, batch: Batch) -> Step:
        return self._backend.bind(
            f"{_KERNELS}.offer_split",
            self._backend.cover(batch.slots),
            *(search.nodes(batch), search.tables(tree), search.found, self._best, self._gains),
        )
