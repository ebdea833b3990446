"""Turns the host's copy of a round's buffers into trees."""

import numpy as np

from stages.core.errors import UserError
from stages.core.types import NODE, Tree

_NO_SETS = np.zeros(0, np.uint32)


def decode_trees(
    nodes: np.ndarray, sizes: np.ndarray, sets: np.ndarray | None = None
) -> tuple[Tree, ...]:
    if 0 in (counts := sizes[:, 0].tolist()):
        raise UserError(
            "The gradients are no longer finite. Lower tree.learning_rate, raise tree.reg_lambda, "
            "or scale the labels and weights down."
        )
    trees = []
    for output, size in enumerate(counts):
        # Copying records as plain bytes is many times quicker than field by field.
        own = np.frombuffer(bytearray(nodes[output, :size].tobytes()), NODE)
        trees.append(Tree(own, _NO_SETS if sets is None else _gather_sets(own, sets[output])))
    return tuple(trees)


def _gather_sets(nodes: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """Packs the sets that `nodes` use, and points them at the result."""
    if not np.count_nonzero(nodes["category_words"]):
        nodes["category_start"] = 0
        return _NO_SETS
    words = nodes["category_words"].astype(np.int64)
    starts = np.cumsum(words) - words
    gathered = sets[np.repeat(nodes["category_start"] - starts, words) + np.arange(words.sum())]
    nodes["category_start"] = np.where(words, starts, 0)
    return gathered
