"""Lists the rows of the nodes whose histograms are to be built; see lists.cuh."""

from typing import Any

import numpy as np

from stages.core.backend.common_cpu import atomic_add
from stages.core.backend.jit import helper, hot_helper
from stages.growth.state_cpu import BEGIN, END

ROWS_AT_ONCE = 1 << 14


@hot_helper
def empty_list(
    parents: np.ndarray, parent: Any, is_second: bool, lists: np.ndarray, place: int
) -> None:
    start = parents[parent.place, BEGIN] if parent.sibling < 0 else parents[parent.sibling, END]
    lists[place, BEGIN] = lists[place, END] = parents[parent.place, END] if is_second else start


@hot_helper
def choose(chosen: np.ndarray, found: int, row: int, job: int) -> int:
    """Adds a row to the `found` that are `chosen`, unless its job is negative."""
    chosen[np.uint64(found)] = job << 32 | row
    return found + 1 + (job >> 63)


@hot_helper
def reserve(lists: np.ndarray, job: int, both_listed: bool, count: int) -> int:
    """Takes `count` more entries for a job's list, and gives the first."""
    if both_listed and job % 2:
        return atomic_add(lists, 2 * job + BEGIN, -count) - count
    return atomic_add(lists, 2 * job + END, count)


@helper
def list_chosen(
    chosen: np.ndarray,
    job_count: int,
    both_listed: bool,
    high: np.ndarray,
    lists: np.ndarray,
    entries: np.ndarray,
) -> None:
    places = np.zeros(job_count if len(chosen) else 0, np.int64)
    for index in range(len(chosen)):
        places[np.uint64(chosen[index] >> 32)] += 1
    for job in range(len(places)):
        if places[job]:
            places[job] = reserve(lists, job, both_listed, places[job])
    for index in range(len(chosen)):
        own, row = np.uint64(chosen[index] >> 32), np.uint64(chosen[index] & 0xFFFFFFFF)
        place = np.uint64(places[own])
        places[own] += 1
        entries[place, 0], entries[place, 1] = row, high[row]
