"""A 128-bit checksum of an array; see checksum.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import kernel
from stages.core.backend.random_cpu import random_bits


@kernel
def sum_mixed_words(
    worker: int, workers: int, sums: np.ndarray, words: np.ndarray, count: int, is_float: bool
) -> None:
    begin, end = share(worker, workers, count)
    own, first, second = words[begin:end], np.uint64(0), np.uint64(0)
    for place in range(len(own)):
        is_nan = is_float & (own[place] & 0x7FFFFFFF > 0x7F800000)
        mixed = random_bits(np.uint64(0x7FC00000 if is_nan else own[place]), begin + place)
        first += mixed
        second += mixed * (mixed >> np.uint64(29))
    sums[2 * worker], sums[2 * worker + 1] = np.int64(first), np.int64(second)
