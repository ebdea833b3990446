"""Whole-buffer steps. NumPy does these at full speed, so there is nothing to compile."""

import numpy as np


def clear_words(worker: int, workers: int, words: np.ndarray, count: int) -> None:
    words[count * worker // workers : count * (worker + 1) // workers] = 0


def copy_to_slot(
    worker: int,
    workers: int,
    ring: np.ndarray,
    words: np.ndarray,
    count: int,
    round: np.ndarray | None,
    slots: int,
) -> None:
    part = slice(count * worker // workers, count * (worker + 1) // workers)
    ring.reshape(slots, count)[0 if round is None else round[0] % slots, part] = words[part]


def tick(worker: int, workers: int, round: np.ndarray) -> None:
    round += 1
