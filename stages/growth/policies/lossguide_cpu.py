"""Grows the best-first tree a level at a time; see lossguide.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import helper, kernel
from stages.growth.state_cpu import FIRST, NODES, idle_bit, key_gain, split_key

NEVER = 0x7FFFFFFF


@helper
def _precedence(states: np.ndarray, id: int) -> int:
    parent = states[id].parent
    rank = 0 if parent < 0 else 2 * states[parent].turn + (id + 1) % 2
    return split_key(np.int64(states[id].best) >> 32, rank)


@kernel
def merge_turns(
    worker: int,
    workers: int,
    rules: np.ndarray,
    level: np.ndarray,
    states: np.ndarray,
    order: np.ndarray,
    keys: np.ndarray,
    gaps: np.ndarray,
) -> None:
    first, nodes, most = level[0, FIRST], level[0, NODES], rules[0].max_leaves - 1
    if not nodes:
        return
    known = order[0] if first else 0
    new_keys, new_gaps = keys[most + 1 :], gaps[most + 1 :]
    for turn in range(known):
        gaps[turn] = order[1 + turn]
        keys[turn] = _precedence(states, gaps[turn])
    found = 0
    for slot in range(nodes):
        state = states[first + slot]
        new_keys[slot], gap = _precedence(states, first + slot), NEVER
        if state.best and key_gain(state.best) >= rules[0].min_split_loss:
            gap = 0 if state.parent < 0 else states[state.parent].turn + 1
            while gap < known and keys[gap] > new_keys[slot]:
                gap += 1
            found += 1
        new_gaps[slot] = gap
    for item in range(known + nodes):
        is_new = item >= known
        id = first + item - known if is_new else gaps[item]
        turn = gap = new_gaps[item - known] if is_new else item
        key = new_keys[item - known] if is_new else np.uint64(0)
        if gap != NEVER:
            for slot in range(nodes):
                turn += (new_gaps[slot] < gap) | ((new_gaps[slot] == gap) & (new_keys[slot] > key))
        states[id].turn = turn if turn < most else NEVER
        if turn < most:
            order[1 + turn] = id
    order[0] = min(known + found, most)


@kernel
def prune_tree(
    worker: int,
    workers: int,
    rules: np.ndarray,
    order: np.ndarray,
    states: np.ndarray,
    grown: np.ndarray,
    size: np.ndarray,
    nodes: np.ndarray,
    new_ids: np.ndarray,
) -> None:
    count, most = size[0], rules[0].max_leaves - 1
    new_ids[0] = 0
    if count:
        size[0] = 2 * order[0] + 1
    for id in range(count):
        parent = states[id].parent
        if id and states[parent].turn >= most:
            new_ids[id] = new_ids[parent]
            continue
        new_ids[id] = 2 * states[parent].turn + 1 + (id + 1) % 2 if id else 0
        nodes[new_ids[id]] = grown[id]
        node = nodes[new_ids[id]]
        if node.left >= 0 and states[id].turn < most:
            node.left = 2 * states[id].turn + 1
        else:
            node.feature, node.left, node.threshold, node.gain = -1, -1, 0.0, 0.0
            node.category_start, node.category_words, node.default_left = 0, 0, 0


@kernel
def renumber_rows(
    worker: int, workers: int, new_ids: np.ndarray, rows: int, row_nodes: np.ndarray
) -> None:
    idle = idle_bit(row_nodes)
    begin, end = share(worker, workers, rows)
    for row in range(begin, end):
        row_nodes[row] = new_ids[row_nodes[row] & (idle - 1)] | (row_nodes[row] & idle)
