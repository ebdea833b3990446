"""The steps that turn growth by levels into best-first growth; see best_first.cu."""

import numpy as np

from pipelines.stage import Array, Step
from stages.backend import Backend, Grid
from stages.growth.state import Sapling, Workspace, node_id_macro
from stages.types import NODE


class BestFirst:
    def __init__(self, max_leaves: int, space: Workspace, backend: Backend) -> None:
        self._space, self._backend = space, backend
        leaves = min(max_leaves, max(space.all_rows, 1))
        scratch = leaves + max(space.extent.widths)
        self.grown = backend.zeros(space.extent.grown_nodes, NODE)
        self._new_ids = backend.zeros(space.extent.grown_nodes, np.int32)
        self._order = backend.zeros(leaves, np.int32)
        self._keys = backend.zeros(scratch, np.uint64)
        self._gaps = backend.zeros(scratch, np.int32)

    def merge(self, tree: Sapling, depth: int) -> Step:
        space = self._space
        return self._backend.bind(
            "stages.growth.best_first.merge_turns",
            Grid(threads=1024),
            *(space.rules, space.levels[depth:], space.buds, self._order, self._keys, self._gaps),
            **node_id_macro(tree.row_nodes),
        )

    def prune(self, tree: Sapling, nodes: Array) -> list[Step]:
        backend, space = self._backend, self._space
        return [
            backend.bind(
                "stages.growth.best_first.prune_tree",
                Grid(threads=1024),
                *(space.rules, self._order, space.buds, tree.nodes, tree.size),
                *(nodes, self._new_ids),
                **node_id_macro(tree.row_nodes),
            ),
            backend.bind(
                "stages.growth.best_first.renumber_rows",
                backend.cover(space.rows),
                *(self._new_ids, space.rows, tree.row_nodes),
                **node_id_macro(tree.row_nodes),
            ),
        ]
