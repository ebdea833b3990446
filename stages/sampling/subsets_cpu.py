"""Draws subsets of the features without replacement; see subsets.cu."""

import numpy as np

from stages.core.backend.common_cpu import double_bits, share
from stages.core.backend.jit import kernel
from stages.core.backend.numeric_cpu import portable_log
from stages.core.backend.random_cpu import random_bits, random_unit

_NO_TICKET = (1 << 63) - 1


@kernel
def draw_subsets(
    worker: int,
    workers: int,
    masks: np.ndarray,
    slots: int,
    live: np.ndarray | None,
    features: int,
    among: np.ndarray | None,
    weights: np.ndarray | None,
    size: int,
    key: np.uint64,
    round: np.ndarray,
    output: int,
    depth: int,
) -> None:
    level = random_bits(random_bits(random_bits(key, round[0]), output), depth)
    id_mask = 0
    while id_mask < features - 1:
        id_mask = 2 * id_mask + 1
    tickets = np.empty(features, np.int64)
    begin, end = share(worker, workers, slots if live is None else min(slots, live[0]))
    for slot in range(begin, end):
        stream = random_bits(level, slot)
        for feature in range(features):
            if weights is None:
                bits = np.int64(random_bits(stream, feature) >> np.uint64(1))
            else:
                wait = abs(portable_log(1.0 - random_unit(stream, feature)))
                bits = double_bits(wait / weights[feature])
            allowed = True if among is None else among[0, feature] != 0
            tickets[feature] = (bits & ~id_mask) | feature if allowed else _NO_TICKET

        # Bisects for a limit with exactly `size` tickets under it.
        limit = 0
        for bit in range(62, -1, -1):
            trial, count = limit | (1 << bit), 0
            for feature in range(features):
                count += tickets[feature] < trial
            if count <= size:
                limit = trial
            if count == size:
                break
        for feature in range(features):
            masks[slot, feature] = tickets[feature] < limit


@kernel
def list_members(
    worker: int,
    workers: int,
    masks: np.ndarray,
    slots: int,
    features: int,
    size: int,
    members: np.ndarray,
) -> None:
    begin, end = share(worker, workers, slots)
    for slot in range(begin, end):
        count = 0
        for feature in range(features):
            if masks[slot, feature]:
                members[slot, count] = feature
                count += 1
