"""Scores rows one at a time, comparing floats."""

import math

import numpy as np


def goes_right(tree, node, row):
    value = float(row[node["feature"]])
    if math.isnan(value):
        return not node["default_left"]
    if node["category_words"]:
        words = tree.categories[node["category_start"] :][: node["category_words"]]
        codes = np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))
        return value >= 0 and np.floor(value) in codes
    return not value < float(node["threshold"])


def leaf_value(tree, row):
    node = tree.nodes[0]
    while node["left"] != -1:
        node = tree.nodes[node["left"] + goes_right(tree, node, row)]
    return node["value"]


def margins(trees, rows, start):
    """`start` is (outputs, 1) or (outputs, rows)."""
    result = start + np.zeros((len(start), len(rows)), np.float32)
    for index, tree in enumerate(trees):
        result[index % len(start)] += np.array([leaf_value(tree, row) for row in rows], np.float32)
    return result
