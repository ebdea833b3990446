"""TreeSHAP for a batch of rows; see shap.cu.

Each visit is a few branchless loops over a block of rows, which the compiler vectorises.
"""

from typing import Any

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import helper, kernel
from stages.core.backend.numeric_cpu import to_float
from stages.core.stage import Array
from stages.model.explain.weights_cpu import (
    ASTRAY,
    CREDIT,
    FACTOR,
    OTHER_CREDIT,
    OTHER_FACTOR,
    POINTS,
)
from stages.model.predict.decision_cpu import MISSING_KEY, feature_key, goes_right

_BLOCK_ROWS = 256
_TWIG, _OPEN, _SWAP, _CLOSE = range(4)
_ACTION, _DEFAULT_LEFT, _CATEGORICAL, _SLOT_SHIFT = 3, 4, 8, 4


@kernel
def stage_keys(
    worker: int,
    workers: int,
    keys: Array,
    first_row: int,
    rows: int,
    values: Array,
    starts: Array,
    features: Array,
    width: int,
    absent_is_zero: bool,
    used: Array,
    slots: int,
) -> None:
    first, last = share(worker, workers, rows)
    for block in range(first, last, _BLOCK_ROWS):
        for slot in range(slots):
            for row in range(block, min(block + _BLOCK_ROWS, last)):
                keys[slot, row] = feature_key(
                    values, starts, features, width, absent_is_zero, first_row + row, used[slot]
                )


@helper
def _choices(weights: Array, split: int, part: int, point: int) -> Any:
    return (
        weights[split, part, 0, point],
        weights[split, part, 1, point],
        weights[split, part, ASTRAY, point],
    )


@helper
def _pick(choices: Any, state: int) -> np.float32:
    left, right, astray = choices
    return left if state == 0 else right if state == 1 else astray


@kernel
def add_credits(
    worker: int,
    workers: int,
    sums: Array,
    keys: Array,
    rows: int,
    slots: int,
    tours: Array,
    count: int,
    visits: Array,
    weights: Array,
    nodes: Array,
    categories: Array,
    levels: int,
    spill: Array,
) -> None:
    first, last = share(worker, workers, rows)
    current = np.empty((POINTS, _BLOCK_ROWS), np.float32)
    parked = np.empty((levels, POINTS, _BLOCK_ROWS), np.float32)
    states = np.empty((levels, _BLOCK_ROWS), np.int32)
    credit = np.zeros(_BLOCK_ROWS, np.float32)
    for block in range(first, last, _BLOCK_ROWS):
        # Unsigned indices spare numba's check for negative ones, which would stop vectorising.
        start, size = np.uint64(block), np.uint64(min(_BLOCK_ROWS, last - block))
        for index in range(count):
            tour = tours[index]
            for point in range(POINTS):
                for row in range(size):
                    current[point, row] = 1
            for step in range(tour.first_visit, tour.first_visit + tour.visits):
                visit = visits[step]
                action, slot, top = visit.code & _ACTION, visit.code >> _SLOT_SHIFT, visit.level
                split = tour.first_weight + visit.split
                if action <= _OPEN:
                    operand, missing = visit.operand, visit.code & _DEFAULT_LEFT == 0
                    if visit.code & _CATEGORICAL:
                        for row in range(size):
                            states[top, row] = goes_right(
                                nodes[operand], categories, tour.first_word, keys[slot, start + row]
                            )
                    else:
                        for row in range(size):
                            key = keys[slot, start + row]
                            states[top, row] = missing if key == MISSING_KEY else key >= operand
                    if visit.earlier >= 0:
                        above, side = visit.earlier >> 1, np.int32(visit.earlier & 1)
                        for row in range(size):
                            state = states[top, row]
                            states[top, row] = state if states[above, row] == side else ASTRAY
                for point in range(POINTS):
                    factors = _choices(weights, split, FACTOR, point)
                    credits = _choices(weights, split, CREDIT, point)
                    if action == _TWIG:
                        for row in range(size):
                            value, state = current[point, row], states[top, row]
                            credit[row] += value * _pick(credits, state)
                            current[point, row] = value * _pick(factors, state)
                    elif action == _OPEN:
                        others = _choices(weights, split, OTHER_FACTOR, point)
                        for row in range(size):
                            value, state = current[point, row], states[top, row]
                            parked[top, point, row] = value * _pick(others, state)
                            current[point, row] = value * _pick(factors, state)
                    elif action == _SWAP:
                        for row in range(size):
                            value, other = current[point, row], parked[top, point, row]
                            current[point, row], parked[top, point, row] = other, value
                    else:
                        others = _choices(weights, split, OTHER_CREDIT, point)
                        for row in range(size):
                            value, other = current[point, row], parked[top, point, row]
                            state = states[top, row]
                            credit[row] += value * _pick(credits, state) + other * _pick(
                                others, state
                            )
                            current[point, row] = value + other
                if action in (_TWIG, _CLOSE):
                    output = tour.output
                    for row in range(size):
                        sums[output, slot, start + row] += np.int64(credit[row])
                        credit[row] = 0


@kernel
def write_values(
    worker: int,
    workers: int,
    values: Array,
    first_row: int,
    rows: int,
    all_rows: int,
    outputs: int,
    columns: int,
    column_slots: Array,
    sums: Array,
    slots: int,
    unit: float,
    start: Array,
    expected: Array,
) -> None:
    first, last = share(worker, workers, rows)
    for row in range(first, last):
        for output in range(outputs):
            for column in range(columns):
                slot = column_slots[column]
                total = 0 if slot < 0 else sums[output, slot, row]
                values[first_row + row, output, column] = to_float(total * unit)
            bias = start[output, first_row + row] + expected[output]
            values[first_row + row, output, columns] = to_float(bias)
