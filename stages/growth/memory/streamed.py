"""Growth on byte pages that do not all fit on the device.

A page comes over once a level, and is then routed by the level above, listed and summed.

Where the device has room for a tree's sample of rows, it gathers them and grows the tree on those.
One pass then takes every row to its leaf. Gathering takes a pass too, unless the sample is small
and the device can read its rows where they lie.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cache

import numpy as np

from stages.core.backend import Backend
from stages.core.backend.base import in_turn
from stages.core.backend.transfer import PagePrefetcher, view_in_place
from stages.core.stage import Array, Step
from stages.core.types import HostPages
from stages.growth.histogram.bytes import bind_histograms
from stages.growth.histogram.lanes import Lanes
from stages.growth.histogram.rows import Batch, Rows
from stages.growth.state import ROUTE, GrowingTree, RowLists, Workspace, node_id_macro

# Scattered rows cross the link to the host up to this many times slower than whole pages.
_SCATTERED_COST = 2


class StreamedCells(Rows):
    capturable = False

    def __init__(
        self, cells: HostPages, lanes: Lanes, sampled: bool, space: Workspace, backend: Backend
    ) -> None:
        page_rows = cells.page_rows
        sample_rows = cells.sample_rows if sampled else 0
        longest = max(min(page_rows, space.padded_rows), sample_rows)
        entries = backend.empty((longest, 2), np.uint32)
        super().__init__(lanes, sampled, space, backend, entries)

        # Resident pages are spread among the others, so that their work hides copies too.
        count, resident = len(cells.pages), min(cells.resident, len(cells.pages))
        streamed = [i for i in range(count) if (i + 1) * resident // count == i * resident // count]
        self._turns = {index: turn for turn, index in enumerate(streamed)}
        self._prefetcher = PagePrefetcher([cells.pages[index].bins for index in streamed], backend)
        self._pages: list[_Page] = []
        for index, page in enumerate(cells.pages):
            if index in self._turns:
                bins = self._prefetcher.places[self._turns[index]]
            else:
                bins = backend.empty(page.bins.shape, np.uint8)
                backend.assign(bins, page.bins)
            window = slice(index * page_rows, (index + 1) * page_rows)
            self._pages.append(_Page(bins, window, self))
        self._sample = _Sample(sample_rows, self) if sample_rows else None
        self._gathered = False
        self._in_place = [
            view_in_place(page.bins, backend) if index in self._turns else self._pages[index]._cells
            for index, page in enumerate(cells.pages)
        ]

    def begin(self, tree: GrowingTree) -> list[Step]:
        if (sample := self._sample) is None:
            return []

        def choose() -> None:
            self._gathered = sample.holds_every_row()

        is_small = _SCATTERED_COST * len(sample._cells) <= self._space.rows
        if is_small and all(cells is not None for cells in self._in_place):
            places = zip(self._pages, self._in_place, strict=True)
            gather = [page.gather(cells, tree, sample) for page, cells in places]
        else:
            gather = self._sweep(lambda page: [page.gather(page._cells, tree, sample)])
        return [*sample.empty(), *gather, choose]

    def build(self, batch: Batch) -> list[Step]:
        streamed = self._sweep(lambda page: page.advance(batch))
        if self._sample is None:
            return streamed
        return [self._either(self._sample.advance(batch), streamed)]

    def route(self, tree: GrowingTree, depth: int, listed: int) -> list[Step]:
        """Waits for the next level's pass, if there is one."""
        is_last = not listed
        streamed = self._sweep(lambda page: page.route(tree, depth, 0)) if is_last else []
        if (sample := self._sample) is None:
            return streamed
        backend, space = self._backend, self._space

        def descend(page: _Page) -> list[Step]:
            levels = (
                page.route(tree, above, 0, sample.routes(above)) for above in range(depth + 1)
            )
            return [step for level in levels for step in level]

        to_leaves = cache(lambda: in_turn(self._sweep(descend)))

        def finish_if_grown() -> None:
            nodes = backend.to_host(space.levels)[:, 1]
            if nodes[depth] and (is_last or not nodes[depth + 1]):
                to_leaves()()

        keep = backend.copy(sample.routes(depth), space.routes[: space.limits.widths[depth]])
        return [self._either([keep, finish_if_grown], streamed)]

    def _either(self, gathered: list[Step], streamed: list[Step]) -> Step:
        """A sample that overflows its page leaves the tree to streaming."""
        return lambda: in_turn(gathered if self._gathered else streamed)()

    def _sweep(self, steps_of: Callable[["_Page"], list[Step]]) -> list[Step]:
        steps: list[Step] = []
        for index, page in enumerate(self._pages):
            own, turn = steps_of(page), self._turns.get(index)
            steps += own if turn is None else self._prefetcher.visit(turn, own)
        return steps


class _Page(Rows):
    """One page's rows, counted from its first. Scratch is shared with the other pages."""

    def __init__(self, cells: Array, window: slice, whole: StreamedCells) -> None:
        space, backend = copy(whole._space), whole._backend
        space.high, space.low = space.high[window], space.low[window]
        space.rows, space.padded_rows = len(cells), len(space.high)
        space.lists = RowLists(space.rows, len(space.routes), backend)
        super().__init__(whole._lanes, whole._sampled, space, backend, whole._entries)
        self._cells, self._window = cells, window

    def advance(self, batch: Batch) -> list[Step]:
        """Brings the rows down to the batch's level, and adds them to its histograms."""
        space, tree, depth = self._space, batch.tree, batch.depth
        if not depth:
            return [*self.begin(self._own(tree)), *self.build(batch)]
        steps: list[Step] = [
            self._backend.bind(
                "stages.growth.memory.streamed.open_lists",
                self._backend.cover(space.limits.widths[depth]),
                *(space.levels[depth:], space.states),
                *(space.lists.at(depth - 1), space.lists.at(depth)),
            )
        ]
        if batch.listed == 1:
            return [*steps, *self.route(tree, depth - 1, 1), *self.build(batch)]
        # Such a level may take several passes, and other pages overwrite the entries in between.
        steps += [] if batch.first else self.route(tree, depth - 1, 0)
        return [*steps, self._list(self._own(tree), depth), *self.build(batch)]

    def build(self, batch: Batch) -> list[Step]:
        jobs = self._jobs(batch)
        return [bind_histograms(self._cells, self._lanes, batch, jobs, self._backend)]

    def route(
        self, tree: GrowingTree, depth: int, listed: int, routes: Array | None = None
    ) -> list[Step]:
        kernel, own = "stages.growth.partition.rows.route_rows", self._own(tree)
        by_rows = self._cells, False, self._cells.shape[1]
        return [self._bind_route(kernel, own, depth, listed, *by_rows, routes=routes)]

    def gather(self, cells: Array, tree: GrowingTree, sample: "_Sample") -> Step:
        space = self._space
        return self._backend.bind(
            "stages.growth.memory.streamed.gather_sample",
            self._backend.cover(space.rows, cost=0),
            *(cells, *cells.shape, self._own(tree).row_nodes, space.high, space.low),
            *sample.buffers,
            **node_id_macro(tree.row_nodes),
        )

    def _own(self, tree: GrowingTree) -> GrowingTree:
        return replace(tree, row_nodes=tree.row_nodes[self._window])


class _Sample(_Page):
    """A resident page for the sampled rows of all the others. Its spare rows are idle."""

    def __init__(self, rows: int, whole: StreamedCells) -> None:
        backend, node_id = whole._backend, whole._space.node_id
        cells = backend.zeros((rows, whole._pages[0]._cells.shape[1]), np.uint8)
        super().__init__(cells, slice(0), whole)
        space = self._space
        space.high, space.low = backend.zeros(rows, np.uint32), backend.zeros(rows, np.uint32)
        space.padded_rows = rows
        self._idle = backend.xp.full(rows, 1 << (8 * np.dtype(node_id).itemsize - 1), node_id)
        self._nodes, self._count = self._idle.copy(), backend.zeros(1, np.int32)
        self.buffers = (self._count, rows, cells, self._nodes, space.high, space.low)
        self.routes = cache(lambda depth: backend.zeros(space.limits.widths[depth], ROUTE))
        """By depth, a copy of the level's routes."""

    def empty(self) -> list[Step]:
        return [self._backend.clear(self._count), self._backend.copy(self._nodes, self._idle)]

    def holds_every_row(self) -> bool:
        return bool(self._backend.to_host(self._count)[0] <= len(self._nodes))

    def _own(self, tree: GrowingTree) -> GrowingTree:
        return replace(tree, row_nodes=self._nodes)
