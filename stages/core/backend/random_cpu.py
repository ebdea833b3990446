"""The counter-based generator; see random.cuh."""

import numpy as np

from stages.core.backend.jit import helper


@helper
def random_bits(key: np.uint64, id: int) -> np.uint64:
    x = np.uint64(key) + np.uint64(id + 1) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@helper
def random_unit(key: np.uint64, id: int) -> float:
    return np.int64(random_bits(key, id) >> np.uint64(11)) * (1.0 / 9007199254740992.0)
