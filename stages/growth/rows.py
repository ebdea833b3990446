"""Every step of growth that touches the rows. Each kind of page supplies those that read cells."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from stages.core.backend import Backend, Grid
from stages.core.stage import Array, Step
from stages.growth.lanes import Lanes
from stages.growth.state import GrowingTree, Workspace, node_id_macro

_ROWS_PER_THREAD = 8
_THREADS = 256
_BLOCKS_PER_MULTIPROCESSOR = 4


@dataclass(frozen=True)
class Batch:
    """Some of a level's nodes, and the zeroed histograms to build for them."""

    depth: int
    first: int
    slots: int
    jobs: int
    job_count: Array  # int32 (1,): the jobs that the whole level really has
    histograms: Array


class Rows(ABC):
    capturable = True

    def __init__(
        self,
        lanes: Lanes,
        sampled: bool,
        space: Workspace,
        backend: Backend,
        entries: Array | None = None,
    ) -> None:
        self._lanes, self._sampled, self._space, self._backend = lanes, sampled, space, backend
        widest = max(space.extent.widths)
        self._entries = entries
        if entries is None:
            self._entries = backend.empty((space.padded_rows, 2), np.uint32)
        self._cursors = backend.zeros(widest, np.int32)
        self._starts = backend.zeros(widest + 1, np.int32)
        self._root_starts = backend.to_device(np.array([0, space.rows]), np.int32)

    def begin(self, tree: GrowingTree) -> list[Step]:
        """Lists the root's rows, where they are a sample."""
        if not self._sampled:
            return []
        # The root's cursor ends as its row count, which is where its job ends.
        return [self._backend.clear(self._root_starts), self._list(tree, 0, self._root_starts[1:])]

    def plan(self, tree: GrowingTree, depth: int, derived_from: int) -> list[Step]:
        """Chooses the nodes to build from rows, and lists their rows."""
        return [self._plan_jobs(tree, depth, derived_from), self._list(tree, depth, self._cursors)]

    @abstractmethod
    def build(self, batch: Batch) -> list[Step]:
        """Adds the listed rows to the batch's histograms."""

    def complete(self, batch: Batch) -> list[Step]:
        """Fills in what the cells leave unsaid, once every row has been added."""
        return []

    @abstractmethod
    def route(self, tree: GrowingTree, depth: int) -> list[Step]:
        """Moves the rows of the level's split nodes to their children."""

    def _plan_jobs(self, tree: GrowingTree, depth: int, derived_from: int) -> Step:
        space = self._space
        return self._backend.bind(
            "stages.growth.partition.plan_jobs",
            space.slot_grid(depth),
            *(space.levels[depth:], space.counts, space.all_counts, derived_from, space.states),
            *(self._cursors, self._starts, space.job_count),
            **node_id_macro(tree.row_nodes),
        )

    def _job_arguments(self, batch: Batch) -> tuple:
        space = self._space
        return (
            self._entries if batch.depth or self._sampled else None,
            *(space.high, space.low, space.scale),
            self._starts if batch.depth else self._root_starts,
            *(batch.job_count, batch.first, batch.jobs, batch.histograms),
        )

    def _bind_route(
        self,
        kernel: str,
        tree: GrowingTree,
        depth: int,
        *cells: object,
        routes: Array | None = None,
        **macros: str,
    ) -> Step:
        space = self._space
        return self._backend.bind(
            kernel,
            self._grid(),
            *(space.levels[depth:], space.routes if routes is None else routes),
            *(tree.categories, space.rows, tree.row_nodes),
            space.counts if depth + 1 < space.extent.depth else None,
            *cells,
            **macros,
            **node_id_macro(tree.row_nodes),
        )

    def _list(self, tree: GrowingTree, depth: int, cursors: Array) -> Step:
        space = self._space
        return self._backend.bind(
            "stages.growth.partition.list_rows",
            self._grid(),
            *(space.levels[depth:], tree.row_nodes, space.high, space.padded_rows),
            *(cursors, self._entries),
            **node_id_macro(tree.row_nodes),
        )

    def _grid(self) -> Grid:
        rows = self._space.padded_rows
        needed = self._backend.cover(rows // _ROWS_PER_THREAD, _THREADS).blocks
        resident = self._backend.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR
        return Grid(min(needed, resident), _THREADS, work=4 * rows)
