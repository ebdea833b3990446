"""Growth on byte pages that do not all fit on the device.

A page comes over once a level, and is then routed by the level above, listed and summed. A level's
row counts are therefore known too late, so the child to build is chosen by its hessian sum.
Subtraction is exact, and so the choice cannot change the tree.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import replace

import numpy as np

from pipelines.stage import Array, Step
from stages.backend import Backend
from stages.backend.transfer import Conveyor
from stages.growth.bytes import bind_histograms
from stages.growth.lanes import Lanes
from stages.growth.rows import Batch, Rows
from stages.growth.state import Sapling, Workspace
from stages.types import HostPages


class StreamedCells(Rows):
    capturable = False

    def __init__(
        self, cells: HostPages, lanes: Lanes, sampled: bool, space: Workspace, backend: Backend
    ) -> None:
        space = copy(space)
        space.all_counts = backend.zeros(len(space.counts), np.int32)
        page_rows = cells.page_rows
        entries = backend.empty((min(page_rows, space.padded_rows), 2), np.uint32)
        super().__init__(lanes, sampled, space, backend, entries)

        # Resident pages are spread among the others, so that their work hides copies too.
        count, resident = len(cells.pages), min(cells.resident, len(cells.pages))
        streamed = [i for i in range(count) if (i + 1) * resident // count == i * resident // count]
        self._turns = {index: turn for turn, index in enumerate(streamed)}
        self._conveyor = Conveyor([cells.pages[index].bins for index in streamed], backend)
        self._pages: list[_Page] = []
        for index, page in enumerate(cells.pages):
            if index in self._turns:
                bins = self._conveyor.places[self._turns[index]]
            else:
                bins = backend.empty(page.bins.shape, np.uint8)
                backend.assign(bins, page.bins)
            window = slice(index * page_rows, (index + 1) * page_rows)
            self._pages.append(_Page(bins, window, self))

    def begin(self, tree: Sapling) -> list[Step]:
        self._tree, self._derived_from = tree, 0
        return []

    def plan(self, tree: Sapling, depth: int, derived_from: int) -> list[Step]:
        self._tree, self._derived_from = tree, derived_from
        space = self._space
        rank = self._backend.bind(
            "stages.growth.streamed.rank_siblings",
            space.slot_grid(depth),
            *(space.levels[depth:], space.buds, space.all_counts),
        )
        return [rank, self._plan_jobs(tree, depth, derived_from)]

    def build(self, batch: Batch) -> list[Step]:
        return self._sweep(lambda page: page.advance(self._tree, batch, self._derived_from))

    def route(self, tree: Sapling, depth: int) -> list[Step]:
        """Waits for the next level's pass, if there is one."""
        if depth + 1 < self._space.extent.depth:
            return []
        return self._sweep(lambda page: page.route(tree, depth))

    def _sweep(self, steps_of: Callable[["_Page"], list[Step]]) -> list[Step]:
        steps: list[Step] = []
        for index, page in enumerate(self._pages):
            own, turn = steps_of(page), self._turns.get(index)
            steps += own if turn is None else self._conveyor.visit(turn, own)
        return steps


class _Page(Rows):
    """One page's rows, counted from its first. Scratch is shared with the other pages."""

    def __init__(self, cells: Array, window: slice, whole: StreamedCells) -> None:
        space, backend = copy(whole._space), whole._backend
        space.high, space.low = space.high[window], space.low[window]
        space.rows, space.padded_rows = len(cells), len(space.high)
        space.counts = backend.zeros(len(space.counts), np.int32)
        super().__init__(whole._lanes, whole._sampled, space, backend, whole._entries)
        self._cells, self._window = cells, window

    def advance(self, tree: Sapling, batch: Batch, derived_from: int) -> list[Step]:
        """Brings the rows down to the batch's level, and adds them to its histograms."""
        backend, depth = self._backend, batch.depth
        steps: list[Step] = []
        if depth and not batch.first:
            steps += [backend.clear(self._space.counts), *self.route(tree, depth - 1)]
        own = self._own(tree)
        steps += self.plan(own, depth, derived_from) if depth else self.begin(own)
        return steps + self.build(batch)

    def build(self, batch: Batch) -> list[Step]:
        jobs = self._job_arguments(batch)
        return [bind_histograms(self._cells, self._lanes, batch, jobs, self._backend)]

    def route(self, tree: Sapling, depth: int) -> list[Step]:
        kernel, cells = "stages.growth.partition.route_rows", self._cells
        return [self._bind_route(kernel, self._own(tree), depth, cells, cells.shape[1], 1)]

    def _own(self, tree: Sapling) -> Sapling:
        return replace(tree, row_nodes=tree.row_nodes[self._window])
