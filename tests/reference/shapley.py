"""Shapley values from their definition: every coalition of features, in float64."""

import itertools
import math

import numpy as np

from tests.reference.scoring import goes_right


def conditional_mean(tree, row, known, index=0):
    node = tree.nodes[index]
    if node["left"] == -1:
        return float(node["value"])
    sides = [node["left"], node["left"] + 1]
    if node["feature"] in known:
        return conditional_mean(tree, row, known, sides[goes_right(tree, node, row)])
    covers = tree.nodes["cover"][sides].astype(float)
    means = [conditional_mean(tree, row, known, side) for side in sides]
    return np.average(means, weights=covers if covers.any() else None)


def contributions(trees, row, intercept):
    """(outputs, features + 1), with the bias last."""
    result = np.zeros((len(intercept), len(row) + 1))
    result[:, -1] = intercept
    for number, tree in enumerate(trees):
        own = result[number % len(intercept)]
        players = sorted(set(tree.nodes["feature"]) - {-1})
        worth = {
            frozenset(known): conditional_mean(tree, row, known)
            for size in range(len(players) + 1)
            for known in itertools.combinations(players, size)
        }
        own[-1] += worth[frozenset()]
        for known, value in worth.items():
            for player in known:
                orders = len(known) * math.comb(len(players), len(known))
                own[player] += (value - worth[known - {player}]) / orders
    return result
