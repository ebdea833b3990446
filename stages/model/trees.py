"""A forest, read one tree and one split at a time."""

import numpy as np

from stages.core.types import NODE, Forest, Tree

LARGEST = float(np.finfo(np.float32).max)


def split_forest(forest: Forest) -> list[Tree]:
    """The forest's trees, as views of its arrays."""
    nodes, words = forest.node_starts, forest.category_starts
    return [
        Tree(forest.nodes[nodes[t] : nodes[t + 1]], forest.categories[words[t] : words[t + 1]])
        for t in range(len(forest))
    ]


def constant_tree(value: float) -> Tree:
    """A single leaf, which adds `value` to every score."""
    nodes = np.zeros(1, NODE)
    nodes["feature"], nodes["left"], nodes["value"], nodes["cover"] = -1, -1, value, 1
    return Tree(nodes, np.zeros(0, np.uint32))


def right_going_codes(tree: Tree, node: int | np.integer) -> list[int]:
    """The category codes that a categorical split sends right, in rising order."""
    first, count = tree.nodes["category_start"][node], tree.nodes["category_words"][node]
    octets = tree.categories[first:][:count].astype("<u4").view(np.uint8)
    return np.flatnonzero(np.unpackbits(octets, bitorder="little")).tolist()


def codes_in_sets(trees: list[Tree]) -> dict[int, int]:
    """For each feature that is split by sets, one more than the highest code in them."""
    counts: dict[int, int] = {}
    for tree in trees:
        for node in np.flatnonzero(is_categorical(tree.nodes)):
            feature = int(tree.nodes["feature"][node])
            highest = max(right_going_codes(tree, node), default=0)
            counts[feature] = max(counts.get(feature, 1), highest + 1)
    return counts


def bit_set(codes: list[int]) -> list[int]:
    """32-bit words in which the bit of each code is set; at least one word."""
    words = [0] * (max(codes, default=0) // 32 + 1)
    for code in codes:
        words[code // 32] |= 1 << code % 32
    return words


def is_categorical(nodes: np.ndarray) -> np.ndarray:
    """Marks the splits that test a set of categories."""
    return (nodes["feature"] >= 0) & (nodes["category_words"] > 0)


def is_numeric(nodes: np.ndarray) -> np.ndarray:
    """Marks the splits that test a threshold, be it on a number or on a category's code."""
    return (nodes["feature"] >= 0) & (nodes["category_words"] == 0)


def just_below(values: np.ndarray) -> np.ndarray:
    """The float32 under each, so that `x < value` becomes `x <= just_below(value)`."""
    with np.errstate(over="ignore"):
        return np.nextafter(values.astype(np.float32), np.float32(-np.inf))


def first_doubles(thresholds: np.ndarray) -> np.ndarray:
    """The least double that rounds to each float32, so `x < it` is `float32(x) < threshold`."""
    thresholds = thresholds.astype(np.float32).clip(-LARGEST, LARGEST)
    halfway = (thresholds.astype(np.float64) + np.maximum(just_below(thresholds), -LARGEST)) / 2
    rounds_up = halfway.astype(np.float32) == thresholds
    return np.where(rounds_up, halfway, np.nextafter(halfway, np.inf))


def doubles_around(thresholds: np.ndarray) -> np.ndarray:
    """The neighbouring doubles between which each split falls."""
    first = first_doubles(thresholds)
    return np.concatenate([first, np.nextafter(first, -np.inf)])


def decimals(values: np.ndarray) -> list[float]:
    """Each float32 as the shortest decimal that reads back to it."""
    return [float(str(value)) for value in values.astype(np.float32)]
