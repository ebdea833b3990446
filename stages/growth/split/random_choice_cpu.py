"""The draw of extremely randomised trees; see random_choice.cuh."""

import numpy as np

from stages.core.backend.jit import helper
from stages.core.backend.random_cpu import random_bits


@helper
def random_choice(key: np.uint64, round: int, node: int, feature: int, choices: int) -> np.int64:
    bits = random_bits(random_bits(random_bits(key, round), node), feature)
    return np.int64((bits >> np.uint64(32)) * np.uint64(choices) >> np.uint64(32))
