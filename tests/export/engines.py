"""Scores each search engine's format by the rules in that engine's source, strict where it is."""

import math

import numpy as np

SPLIT_KEYS = {"nodeid", "depth", "split", "split_condition", "yes", "no", "missing", "children"}


def _dump_leaf(node, row, goes_left):
    while "leaf" not in node:
        assert node.keys() == SPLIT_KEYS
        left, right = node["children"]
        assert (left["nodeid"], right["nodeid"]) == (node["yes"], node["no"])
        node = left if goes_left(node, row[node["split"]]) else right
    assert node.keys() == {"nodeid", "leaf"}
    return node["leaf"]


def _lucene(trees, row, goes_left):
    total = np.float32(0)
    for tree in trees:
        total += np.float32(_dump_leaf(tree, row, goes_left))
    assert total >= 0
    return total


def elasticsearch(trees, row):
    def goes_left(node, value):
        return np.float32(node["split_condition"]) > np.float32(0 if math.isnan(value) else value)

    return _lucene(trees, row, goes_left)


def opensearch(trees, row):
    def goes_left(node, value):
        if math.isnan(value):
            return node["missing"] == node["yes"]
        return np.float32(node["split_condition"]) > np.float32(value)

    return _lucene(trees, row, goes_left)


def vespa(trees, row):
    def goes_left(node, value):
        if node["missing"] == node["yes"]:
            return not float(value) >= node["split_condition"]
        return float(value) < node["split_condition"]

    return sum(_dump_leaf(tree, row, goes_left) for tree in trees)


def solr(model, row):
    declared = {feature["name"] for feature in model["features"]}
    null_is_zero = model["params"].get("isNullSameAsZero", True)
    total = np.float32(0)
    for tree in model["params"]["trees"]:
        node = tree["root"]
        while "feature" in node:
            assert node["feature"] in declared
            value = np.float32(row[node["feature"]])
            if np.isnan(value) and not null_is_zero:
                node = node[node["missing"]]
            else:
                bound = np.float32(node["threshold"]) + np.float32(1e-6)
                node = node["left" if np.nan_to_num(value) <= bound else "right"]
        total += np.float32(tree["weight"]) * np.float32(node["value"])
    return total
