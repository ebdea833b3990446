"""Which features a tree and its nodes may use; see features.cu."""

import numpy as np

from stages.core.backend.jit import kernel
from stages.growth.state_cpu import FIRST, NODES


def mask_lanes(
    worker: int, workers: int, chosen: np.ndarray, count: int, lanes: int, features: np.ndarray
) -> None:
    if worker == 0:
        features[:] = -1
        features[chosen] = chosen


@kernel
def permit_features(
    worker: int,
    workers: int,
    level: np.ndarray,
    states: np.ndarray,
    nodes: np.ndarray,
    members: np.ndarray,
    groups: int,
    feature_count: int,
    permitted: np.ndarray,
) -> None:
    for slot in range(worker, level[0, NODES], workers):
        parent = states[level[0, FIRST] + slot].parent
        for feature in range(feature_count):
            permitted[slot, feature] = parent < 0
        for group in range(groups):
            above = parent
            while above >= 0 and members[group, nodes[above].feature]:
                above = states[above].parent
            if above < 0:
                for feature in range(feature_count):
                    permitted[slot, feature] |= members[group, feature]
        while parent >= 0:
            permitted[slot, nodes[parent].feature] = 1
            parent = states[parent].parent
