"""Moves rows down one level, and lists the rows whose histograms are needed; see partition.cu.

The loops over rows avoid branches, which a processor cannot predict here.
"""

import numpy as np

from stages.core.backend.common_cpu import atomic_add, share
from stages.core.backend.jit import kernel
from stages.growth.route_cpu import add_counts, child_of
from stages.growth.state_cpu import FIRST, NODES, idle_bit

ROWS_AT_ONCE = 1 << 15


@kernel
def route_rows(
    worker: int,
    workers: int,
    levels: np.ndarray,
    routes: np.ndarray,
    categories: np.ndarray,
    rows: int,
    row_nodes: np.ndarray,
    counts: np.ndarray | None,
    cells: np.ndarray,
    row_step: int,
    feature_step: int,
) -> None:
    first, next_first, idle = levels[0, FIRST], levels[1, FIRST], idle_bit(row_nodes)
    # Idle rows and rows in leaves are counted in one more slot.
    local_counts, nodes = np.zeros(levels[1, NODES] + 1, np.int64), np.uint64(levels[1, NODES])
    flat, missing = cells.reshape(-1), (1 << 8 * cells.itemsize) - 1
    begin, end = share(worker, workers, rows if levels[1, NODES] else 0)
    for base in range(begin, end, ROWS_AT_ONCE):
        block = range(np.uint64(base), np.uint64(min(end, base + ROWS_AT_ONCE)))
        for row in block:
            id = np.int64(row_nodes[row])
            slot = (id & (idle - 1)) - first
            if slot < 0 or routes[np.uint64(slot)].feature < 0:
                continue
            route = routes[np.uint64(slot)]
            bin = flat[
                row * np.uint64(row_step) + np.uint64(route.feature) * np.uint64(feature_step)
            ]
            row_nodes[row] = child_of(route, categories, bin, bin == missing) | (id & idle)
        if counts is not None:
            for row in block:
                local_counts[min(np.uint64(np.int64(row_nodes[row]) - next_first), nodes)] += 1
    add_counts(counts, local_counts[:-1])


@kernel
def plan_jobs(
    worker: int,
    workers: int,
    level: np.ndarray,
    counts: np.ndarray,
    all_counts: np.ndarray,
    derived_from: int,
    states: np.ndarray,
    cursors: np.ndarray,
    starts: np.ndarray,
    job_count: np.ndarray,
) -> None:
    jobs, listed = level[0, NODES] // 2 if derived_from else level[0, NODES], 0
    for job in range(jobs):
        slot = 2 * job + (all_counts[2 * job + 1] < all_counts[2 * job]) if derived_from else job
        starts[job] = cursors[slot] = listed
        listed += counts[slot]
        states[level[0, FIRST] + slot].place = job
        if derived_from:
            cursors[slot ^ 1] = -1
            derived = states[level[0, FIRST] + (slot ^ 1)]
            derived.place, derived.sibling = derived_from + job, job
    starts[jobs], job_count[0] = listed, jobs


@kernel
def list_rows(
    worker: int,
    workers: int,
    level: np.ndarray,
    row_nodes: np.ndarray,
    high: np.ndarray,
    padded_rows: int,
    cursors: np.ndarray,
    entries: np.ndarray,
) -> None:
    first, nodes = level[0, FIRST], level[0, NODES]
    if not nodes:
        return
    # Idle rows and rows in leaves all land on one more slot, which is never wanted.
    wanted = np.zeros(nodes + 1, np.int64)
    for slot in range(nodes):
        wanted[slot] = cursors[slot] >= 0
    chosen = np.zeros(ROWS_AT_ONCE, np.int64)
    begin, end = share(worker, workers, padded_rows)
    for base in range(begin, end, ROWS_AT_ONCE):
        found = 0
        for row in range(np.uint64(base), np.uint64(min(end, base + ROWS_AT_ONCE))):
            chosen[np.uint64(found)] = row
            found += wanted[min(np.uint64(np.int64(row_nodes[row]) - first), np.uint64(nodes))]
        places = np.zeros(nodes, np.int64)
        for index in range(found):
            places[row_nodes[chosen[index]] - first] += 1
        for slot in range(nodes):
            if places[slot]:
                places[slot] = atomic_add(cursors, slot, places[slot])
        for index in range(found):
            row = chosen[index]
            slot = row_nodes[row] - first
            entries[places[slot], 0], entries[places[slot], 1] = row, high[row]
            places[slot] += 1
