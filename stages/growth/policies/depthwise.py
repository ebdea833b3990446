"""Growth level by level, each node by its own best split. Other policies change parts of it."""

from stages.core.backend import Backend
from stages.core.stage import Array, Step
from stages.growth.params import TreeParams
from stages.growth.search import LevelSearch
from stages.growth.state import GrowingTree, Workspace


class Policy:
    def __init__(self, params: TreeParams, space: Workspace, backend: Backend) -> None:
        self._params, self._space, self._backend = params, space, backend

    @staticmethod
    def settled(params: TreeParams) -> TreeParams:
        """The settings that its trees grow under."""
        return params

    @staticmethod
    def most_leaves(params: TreeParams, rows: int) -> int:
        """The most leaves that a tree can have, before `max_leaves` and `max_depth` limit it."""
        return rows

    @staticmethod
    def prunes(params: TreeParams) -> bool:
        """Whether a tree grows more nodes than it keeps."""
        return False

    def growing_nodes(self, nodes: Array) -> Array:
        """Where the tree grows that will end in `nodes`."""
        return nodes

    def level(
        self, search: LevelSearch, tree: GrowingTree, depth: int, most_nodes: int
    ) -> list[Step]:
        """Chooses the level's splits, and makes the next level."""
        return [*search.find(tree, depth, most_nodes), *search.expand(tree, depth)]

    def finish(self, tree: GrowingTree, nodes: Array) -> list[Step]:
        """Leaves the final tree in `nodes`."""
        return []
