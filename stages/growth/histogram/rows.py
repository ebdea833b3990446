"""Every step of growth that touches the rows. Each kind of page supplies those that read cells."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from stages.core.backend import Backend, Grid
from stages.core.backend.base import ceil_div
from stages.core.stage import Array, Step
from stages.growth.histogram.lanes import Lanes
from stages.growth.state import GrowingTree, Workspace, node_id_macro
from stages.growth.structs import HistogramJobs, Routing

_ROWS_PER_THREAD = 8
_FEWEST_THREADS, _MOST_THREADS = 128, 256


@dataclass(frozen=True)
class Batch:
    """Some of a level's nodes, and the zeroed histograms to build for them."""

    tree: GrowingTree
    depth: int
    listed: int
    """How many of each pair of siblings are built from their rows."""
    first: int
    slots: int
    jobs: int
    job_count: Array  # int32 (1,): the jobs that the whole level really has
    histograms: Array


class Rows(ABC):
    """The training rows in one kind of storage, which sums their histograms and routes them."""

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
        self._entries = entries
        if entries is None:
            self._entries = backend.empty((space.padded_rows, 2), np.uint32)

    def begin(self, tree: GrowingTree) -> list[Step]:
        """Lists the root's rows, where they are a sample."""
        if not self._sampled:
            return []
        return [self._backend.clear(self._space.lists.at(0)), self._list(tree, 0)]

    @abstractmethod
    def build(self, batch: Batch) -> list[Step]:
        """Adds the listed rows to the batch's histograms."""

    def complete(self, batch: Batch) -> list[Step]:
        """Fills in what the cells leave unsaid, once every row has been added."""
        return []

    @abstractmethod
    def route(self, tree: GrowingTree, depth: int, listed: int) -> list[Step]:
        """Moves the rows of the level's split nodes down, and lists those of `listed` children."""

    def _jobs(self, batch: Batch) -> HistogramJobs:
        space = self._space
        return HistogramJobs(
            entries=self._entries if batch.depth or self._sampled else None,
            high=space.high,
            low=space.low,
            scale=space.scale,
            lists=space.lists.at(batch.depth),
            job_count=batch.job_count,
            first_job=batch.first,
            most_jobs=batch.jobs,
            histograms=batch.histograms,
        )

    def _bind_route(
        self,
        kernel: str,
        tree: GrowingTree,
        depth: int,
        listed: int,
        *cells: object,
        routes: Array | None = None,
        **macros: str,
    ) -> Step:
        space = self._space
        routing = Routing(
            levels=space.levels[depth:],
            routes=space.routes if routes is None else routes,
            categories=tree.categories,
            rows=space.rows,
            row_nodes=tree.row_nodes,
            listed=listed,
            high=space.high,
            lists=space.lists.at(depth + 1),
            entries=self._entries,
        )
        macros |= node_id_macro(tree.row_nodes)
        return self._backend.bind(kernel, self._grid(), routing, *cells, **macros)

    def _list(self, tree: GrowingTree, depth: int) -> Step:
        space = self._space
        return self._backend.bind(
            "stages.growth.partition.rows.list_rows",
            self._grid(),
            *(space.levels[depth:], space.rows, tree.row_nodes),
            *(space.high, space.lists.at(depth), self._entries),
            **node_id_macro(tree.row_nodes),
        )

    def _grid(self) -> Grid:
        """Large blocks write longer stretches of each list, and small ones spread few rows."""
        runs = ceil_div(self._space.rows, _ROWS_PER_THREAD)
        fills = runs >= _MOST_THREADS * self._backend.multiprocessors
        threads = _MOST_THREADS if fills else _FEWEST_THREADS
        return Grid(max(1, ceil_div(runs, threads)), threads, work=8 * self._space.rows)
