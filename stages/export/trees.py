"""A forest, read one tree and one split at a time."""

import numpy as np

from stages.types import Forest, Tree

LARGEST = float(np.finfo(np.float32).max)


def split_forest(forest: Forest) -> list[Tree]:
    nodes, words = forest.node_starts, forest.category_starts
    return [
        Tree(forest.nodes[nodes[t] : nodes[t + 1]], forest.categories[words[t] : words[t + 1]])
        for t in range(len(forest))
    ]


def right_going_codes(tree: Tree, node: int | np.integer) -> list[int]:
    first, count = tree.nodes["category_start"][node], tree.nodes["category_words"][node]
    octets = tree.categories[first:][:count].astype("<u4").view(np.uint8)
    return np.flatnonzero(np.unpackbits(octets, bitorder="little")).tolist()


def bit_set(codes: list[int]) -> list[int]:
    words = [0] * (max(codes, default=0) // 32 + 1)
    for code in codes:
        words[code // 32] |= 1 << code % 32
    return words


def is_categorical(nodes: np.ndarray) -> np.ndarray:
    return (nodes["feature"] >= 0) & (nodes["category_words"] > 0)


def is_numeric(nodes: np.ndarray) -> np.ndarray:
    return (nodes["feature"] >= 0) & (nodes["category_words"] == 0)


def just_below(values: np.ndarray) -> np.ndarray:
    """The float32 under each, so that `x < value` becomes `x <= just_below(value)`."""
    with np.errstate(over="ignore"):
        return np.nextafter(values.astype(np.float32), np.float32(-np.inf))


def decimals(values: np.ndarray) -> list[float]:
    """Each float32 as the shortest decimal that reads back to it."""
    return [float(str(value)) for value in values.astype(np.float32)]
