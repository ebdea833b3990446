"""Scores rows one at a time, comparing floats."""

import math

import numpy as np


def leaf_value(tree, row):
    node = tree.nodes[0]
    while node["left"] != -1:
        value = float(row[node["feature"]])
        if math.isnan(value):
            right = not node["default_left"]
        elif node["category_words"]:
            words = tree.categories[node["category_start"] :][: node["category_words"]]
            codes = np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))
            right = value >= 0 and np.floor(value) in codes
        else:
            right = not value < float(node["threshold"])
        node = tree.nodes[node["left"] + int(right)]
    return node["value"]


def margins(trees, rows, start):
    """`start` is (outputs, 1) or (outputs, rows)."""
    result = start + np.zeros((len(start), len(rows)), np.float32)
    for index, tree in enumerate(trees):
        result[index % len(start)] += np.array([leaf_value(tree, row) for row in rows], np.float32)
    return result
