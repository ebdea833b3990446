"""Ranks each pair of siblings before their rows have been counted; see streamed.cu."""

import numpy as np


def rank_siblings(
    worker: int, workers: int, level: np.ndarray, buds: np.ndarray, ranks: np.ndarray
) -> None:
    first, nodes = level[0]
    hessians = buds["hessian"][first : first + nodes]
    right_is_lighter = hessians[1::2] < hessians[::2]
    ranks[:nodes:2], ranks[1:nodes:2] = right_is_lighter, ~right_is_lighter
