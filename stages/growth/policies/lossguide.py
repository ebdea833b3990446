"""The steps that turn growth by levels into best-first growth; see lossguide.cu."""

import numpy as np

from stages.core.backend import Backend, Grid
from stages.core.stage import Array, Step
from stages.core.types import NODE
from stages.growth.params import TreeParams
from stages.growth.policies import depthwise
from stages.growth.search import LevelSearch
from stages.growth.state import GrowingTree, Workspace, node_id_macro


class Policy(depthwise.Policy):
    """Without `max_leaves`, the order of splits makes no difference, and this is depthwise."""

    def __init__(self, params: TreeParams, space: Workspace, backend: Backend) -> None:
        super().__init__(params, space, backend)
        if not self.prunes(params):
            return
        leaves = min(params.max_leaves, max(space.all_rows, 1))
        scratch = leaves + max(space.limits.widths)
        self._grown = backend.zeros(space.limits.grown_nodes, NODE)
        self._new_ids = backend.zeros(space.limits.grown_nodes, np.int32)
        self._order = backend.zeros(leaves, np.int32)
        self._keys = backend.zeros(scratch, np.uint64)
        self._gaps = backend.zeros(scratch, np.int32)

    @staticmethod
    def prunes(params: TreeParams) -> bool:
        return params.max_leaves > 0

    def growing_nodes(self, nodes: Array) -> Array:
        return self._grown if self.prunes(self._params) else nodes

    def level(
        self, search: LevelSearch, tree: GrowingTree, depth: int, most_nodes: int
    ) -> list[Step]:
        merge = [self._merge(tree, depth)] if self.prunes(self._params) else []
        return [*search.find(tree, depth, most_nodes), *merge, *search.expand(tree, depth)]

    def _merge(self, tree: GrowingTree, depth: int) -> Step:
        space = self._space
        return self._backend.bind(
            "stages.growth.policies.lossguide.merge_turns",
            Grid(threads=1024),
            *(space.rules, space.levels[depth:], space.states, self._order, self._keys, self._gaps),
            **node_id_macro(tree.row_nodes),
        )

    def finish(self, tree: GrowingTree, nodes: Array) -> list[Step]:
        if not self.prunes(self._params):
            return []
        backend, space = self._backend, self._space
        return [
            backend.bind(
                "stages.growth.policies.lossguide.prune_tree",
                Grid(threads=1024),
                *(space.rules, self._order, space.states, tree.nodes, tree.size),
                *(nodes, self._new_ids),
                **node_id_macro(tree.row_nodes),
            ),
            backend.bind(
                "stages.growth.policies.lossguide.renumber_rows",
                backend.cover(space.rows),
                *(self._new_ids, space.rows, tree.row_nodes),
                **node_id_macro(tree.row_nodes),
            ),
        ]
