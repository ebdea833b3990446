"""Tabulates each split's factors and credits; see weights.cu."""

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import helper, kernel
from stages.core.backend.numeric_cpu import to_float
from stages.core.stage import Array

POINTS = 4
ASTRAY, STATES = 2, 3
FACTOR, CREDIT, OTHER_FACTOR, OTHER_CREDIT = range(4)


@helper
def _edge(before: float, part: float, t: float, state: int, side: int) -> tuple[float, float]:
    if state == ASTRAY:
        return part, 0.0
    z = before * part
    above = before * (1.0 - t) + t
    credit_above = (1.0 - before) / above
    if state != side:
        return z * (1.0 - t) / above, -1.0 / (1.0 - t) - credit_above
    below = z * (1.0 - t) + t
    return below / above, (1.0 - z) / below - credit_above


@kernel
def fill_weights(
    worker: int, workers: int, weights: Array, tours: Array, count: int, splits: Array, rule: Array
) -> None:
    first, last = share(worker, workers, count)
    for index in range(first, last):
        tour = tours[index]
        for item in range(tour.splits * POINTS):
            own, point = divmod(item, POINTS)
            split = splits[tour.first_split + own]
            t, weight = rule[tour.first_point + point, 0], rule[tour.first_point + point, 1]
            for state in range(STATES):
                left, left_credit = _edge(split.before, split.left_share, t, state, 0)
                right, right_credit = _edge(split.before, split.right_share, t, state, 1)
                left, left_credit = left * split.left_value, left_credit * weight
                right, right_credit = right * split.right_value, right_credit * weight
                if split.right_is_leaf and split.left_is_leaf:
                    both = left * left_credit + right * right_credit
                    parts = (left + right, both, right, right_credit)
                elif split.right_is_leaf:
                    parts = (left, left_credit, right, right_credit)
                elif split.left_is_leaf:
                    parts = (right, right_credit, left, left_credit)
                else:
                    parts = (left, right_credit, right, left_credit)
                for part in range(len(parts)):
                    weights[tour.first_weight + own, part, state, point] = to_float(parts[part])
