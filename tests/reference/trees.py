"""Split gains, symmetric levels and smoothed category sets, in plain float64 NumPy."""

import numpy as np


def score(pairs, reg_lambda):
    gradient, hessian = pairs.sum(axis=0, dtype=np.float64)
    return gradient**2 / (hessian + reg_lambda)


def gain(pairs, goes_left, min_child_weight=1.0, added_lambda=0.0):
    """0 for a split that is forbidden or useless. The usual lambda is 1."""
    sides = pairs[goes_left], pairs[~goes_left]
    if min(side[:, 1].sum() for side in sides) < max(min_child_weight, 1e-9):
        return 0.0
    return max(sum(score(side, 1 + added_lambda) for side in sides) - score(pairs, 1), 0.0)


def every_split(x, categorical=()):
    """Which rows go left, for each threshold or single category, and each side for NaN."""
    for feature, column in enumerate(x.T):
        for value in np.unique(column[~np.isnan(column)]):
            left = column != value if feature in categorical else column <= value
            yield from (np.where(np.isnan(column), missing, left) for missing in (False, True))


def symmetric_levels(x, pairs, depth, categorical=(), min_child_weight=1.0):
    """Each level's summed gain, and each row's value. A node without gain hands its own on."""
    nodes, gains = np.zeros(len(x), int), []
    values = np.full(len(x), -pairs[:, 0].sum() / (pairs[:, 1].sum() + 1))

    def gain_in(own, left):
        if min(pairs[own & side, 1].sum() for side in (left, ~left)) < max(min_child_weight, 1e-9):
            return 0.0
        (gradient, hessian), value = pairs[own].sum(axis=0), values[own][0]
        saved = -(2 * gradient * value + (hessian + 1) * value**2)
        return max(sum(score(pairs[own & side], 1) for side in (left, ~left)) - saved, 0.0)

    for _ in range(depth):
        members = [nodes == node for node in np.unique(nodes)]
        totals = [
            (sum(gain_in(own, left) for own in members), left)
            for left in every_split(x, categorical)
        ]
        total, left = max(totals, key=lambda each: each[0])
        for own in [own for own in members if gain_in(own, left) > 0]:
            for side in (own & left, own & ~left):
                values[side] = -pairs[side, 0].sum() / (pairs[side, 1].sum() + 1)
        nodes = 2 * nodes + left
        gains.append(total)
    return gains, values


def best_category_set(codes, pairs, cat_smooth, cat_l2, min_cat_rows):
    """The gain, and the categories that are parted from the rest."""
    gradients, hessians = (np.bincount(codes, part) for part in pairs.T)
    order = np.argsort(-gradients / (hessians + cat_smooth), kind="stable")
    order = order[hessians[order] / pairs[:, 1].mean() >= min_cat_rows]
    sets = [end[:size] for end in (order, order[::-1]) for size in range(1, len(order) + 1)]
    gains = [gain(pairs, np.isin(codes, each), added_lambda=cat_l2) for each in sets]
    return max(gains), set(sets[np.argmax(gains)].tolist())
