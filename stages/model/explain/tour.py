"""Lays a forest out as the tours that the TreeSHAP kernels take; see tour.cuh.

All trees are handled together, a level at a time.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from stages.core.backend.source import struct_dtype
from stages.core.errors import UserError
from stages.core.types import Forest

VISIT, SPLIT, TOUR = (
    struct_dtype("stages/model/explain/tour.cuh", name) for name in ("Visit", "Split", "Tour")
)
POINTS = 4
WEIGHTS_SHAPE = (4, 3, POINTS)
_TWIG, _OPEN, _SWAP, _CLOSE = range(4)
_DEFAULT_LEFT, _CATEGORICAL, _SLOT_SHIFT = 4, 8, 4
_MOST_LEVELS = 1 << 14
# Of an int64's 63 bits. The rest is headroom, since one credit can be many times its leaves.
_FIXED_POINT_BITS = 52


@dataclass(frozen=True)
class TourPlan:
    """All that the TreeSHAP kernels read of a forest. A tour is one depth-first walk of a tree."""

    tours: np.ndarray  # TOUR (tours,)
    visits: np.ndarray  # VISIT (visits,)
    splits: np.ndarray  # SPLIT (splits,)
    rule: np.ndarray  # float64 (points, 2)
    used: np.ndarray  # int32 (slots,), the features split on, ascending
    levels: int
    unit: float
    """The value of 1 in a fixed-point sum."""
    expected: np.ndarray  # float64 (outputs,), the trees' sum when no feature is known


class _Splits:
    """The splits that can be reached, level by level. An edge is `2 * split + side`."""

    def __init__(self, forest: Forest, sources: np.ndarray) -> None:
        features, lefts = forest.nodes["feature"], forest.nodes["left"]
        roots = forest.node_starts[:-1]
        tree = np.flatnonzero(features[roots] >= 0)
        node, edge = roots[tree], np.full(len(tree), -1)
        found, ends = [], [0]
        while True:
            children = (roots[tree] + lefts[node])[:, None] + (0, 1)
            found.append((tree, node, edge, children))
            if not len(node):
                break
            onward = np.flatnonzero(features[children] >= 0)
            tree, node, edge = tree[onward >> 1], children.ravel()[onward], onward + 2 * ends[-1]
            ends.append(ends[-1] + len(children))
        self.tree, self.node, self.edge_in, self.children = map(
            np.concatenate, zip(*found, strict=True)
        )
        self.levels = [slice(*bounds) for bounds in pairwise(ends)]
        self.level = np.repeat(np.arange(len(self.levels)), np.diff(ends))
        self.feature = features[self.node]
        self.source = sources[self.feature]
        self.is_leaf = features[self.children] < 0

    def __len__(self) -> int:
        return len(self.node)

    def earlier_edges(self) -> np.ndarray:
        """The nearest edge above each split that tests the same source, or -1."""
        earlier = np.full(len(self), -1)
        searching = np.flatnonzero(self.edge_in >= 0)
        edge = self.edge_in[searching]
        while len(searching):
            same = self.source[edge >> 1] == self.source[searching]
            earlier[searching[same]] = edge[same]
            edge = self.edge_in[edge >> 1]
            goes_on = ~same & (edge >= 0)
            searching, edge = searching[goes_on], edge[goes_on]
        return earlier

    def product_above(self, edges: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The product of `shares` along the chain of `edges` above each split."""
        product = np.ones(len(self))
        for level in self.levels[1:]:
            edge = edges[level]
            product[level] = np.where(edge < 0, 1, product[edge >> 1] * shares.ravel()[edge])
        return product


def plan_tours(forest: Forest, outputs: int, sources: np.ndarray) -> TourPlan:
    """Lays out `forest`, whose tree t adds to output `t % outputs`, for explaining any rows.

    Features with the same entry in `sources` are known or unknown together, as one player. Only
    the sum of their slots is then a Shapley value.
    """
    found = _Splits(forest, sources)
    if len(found.levels) > _MOST_LEVELS:
        raise UserError(f"Trees deeper than {_MOST_LEVELS:,} cannot be explained.")
    earlier, shares = found.earlier_edges(), _cover_shares(forest, found)
    leaves = np.where(found.is_leaf, forest.nodes["value"][found.children], 0).astype(np.float64)
    most = float(abs(leaves).max(initial=0)) * len(forest)
    if not math.isfinite(most):
        raise UserError("The model has an infinite leaf, so it cannot be explained.")
    unit = math.ldexp(1.0, math.frexp(most)[1] - _FIXED_POINT_BITS)

    splits = np.empty(len(found), SPLIT)
    splits["before"] = found.product_above(earlier, shares)
    for side, name in enumerate(("left", "right")):
        splits[f"{name}_share"] = shares[:, side]
        splits[f"{name}_value"] = np.where(found.is_leaf[:, side], leaves[:, side] / unit, 1)
        splits[f"{name}_is_leaf"] = found.is_leaf[:, side]

    opens, spans = _place_visits(found)
    order = np.argsort(opens)
    tours, rule = _tours(forest, outputs, found, earlier, opens, spans)
    used, slots = np.unique(found.feature, return_inverse=True)
    visits = _visits(forest, found, earlier, slots, order, opens, spans)

    roots = forest.nodes[forest.node_starts[:-1]]
    stumps = np.where(roots["feature"] < 0, roots["value"], 0)
    means = found.product_above(found.edge_in, shares) * (shares * leaves).sum(axis=1)
    expected = np.zeros(outputs)
    np.add.at(expected, np.r_[found.tree, : len(forest)] % outputs, np.r_[means, stumps])
    return TourPlan(
        tours, visits, splits.take(order), rule, used, len(found.levels), unit, expected
    )


def _cover_shares(forest: Forest, found: _Splits) -> np.ndarray:
    """Each side's share of its split's cover; half each where there is none."""
    covers = forest.nodes["cover"][found.children].astype(np.float64)
    if len(found) and not (np.isfinite(covers).all() and covers.min() >= 0 and covers.any()):
        raise UserError(
            "The model does not record its nodes' cover (the sum of hessians), which TreeSHAP "
            "needs. Explain the model as it was saved by its trainer."
        )
    covers[~covers.any(axis=1)] = 1
    return covers / (covers[:, :1] + covers[:, 1:])


def _place_visits(found: _Splits) -> tuple[np.ndarray, np.ndarray]:
    """Where each split's first visit falls, and the number of visits under each edge."""
    spans = np.zeros((len(found), 2), np.int64)
    whole = 3 - found.is_leaf.sum(axis=1)
    for depth, level in reversed(list(enumerate(found.levels))):
        whole[level] += spans[level, 0] + spans[level, 1]
        if depth:
            spans.ravel()[found.edge_in[level]] = whole[level]
    opens = whole.cumsum() - whole  # right for the roots, which come first
    for level in found.levels[1:]:
        parent, side = found.edge_in[level] >> 1, found.edge_in[level] & 1
        left = spans[parent, 0]
        opens[level] = opens[parent] + 1 + side * (left + (left > 0))
    return opens, spans


def _last_visits(opens: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Where each split's last visit falls, once both of its subtrees have been walked."""
    left, right = spans.T
    return opens + left + right + (left > 0) + (right > 0)


def _visits(
    forest: Forest,
    found: _Splits,
    earlier: np.ndarray,
    slots: np.ndarray,
    order: np.ndarray,
    opens: np.ndarray,
    spans: np.ndarray,
) -> np.ndarray:
    """VISIT (visits,): the steps of every tree's walk, in the order that they are taken."""
    nodes = forest.nodes.take(found.node)
    is_categorical = nodes["category_words"] > 0
    bits = nodes["threshold"].view(np.int32)
    each = np.empty(len(found), VISIT)
    each["split"][order] = np.arange(len(found))
    counts = np.bincount(found.tree)
    each["split"] -= (counts.cumsum() - counts)[found.tree]
    keys = np.where(bits < 0, -(bits & 0x7FFFFFFF), bits)
    each["operand"] = np.where(is_categorical, found.node, keys)
    flags = _CATEGORICAL * is_categorical + _DEFAULT_LEFT * (nodes["default_left"] != 0)
    each["code"] = slots << _SLOT_SHIFT | flags
    each["level"] = found.level
    each["earlier"] = np.where(earlier < 0, -1, 2 * found.level[earlier >> 1] + (earlier & 1))

    closes = _last_visits(opens, spans)
    forks = np.flatnonzero(spans.all(axis=1))
    owner = np.empty(closes.max(initial=-1) + 1, np.int64)
    action = np.full(len(owner), _SWAP, np.int32)
    owner[opens] = owner[closes] = np.arange(len(found))
    owner[opens[forks] + spans[forks, 0] + 1] = forks
    action[closes] = _CLOSE
    action[opens] = np.where(opens == closes, _TWIG, _OPEN)
    visits = each.take(owner)
    visits["code"] |= action
    return visits


def _tours(
    forest: Forest,
    outputs: int,
    found: _Splits,
    earlier: np.ndarray,
    opens: np.ndarray,
    spans: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """As many tours of each tree as its path of most features needs, and the points they use."""
    distinct = (earlier < 0).astype(np.int64)
    for level in found.levels[1:]:
        distinct[level] += distinct[found.edge_in[level] >> 1]
    passes = np.zeros(len(forest), np.int64)
    np.maximum.at(passes, found.tree, -(-distinct // (2 * POINTS)))
    tree = np.repeat(np.arange(len(forest)), passes)
    root = (passes > 0).cumsum()[tree] - 1
    counts = np.bincount(found.tree, minlength=len(forest))
    sizes, rule_of_tour = np.unique(passes[tree] * POINTS, return_inverse=True)
    repeat = np.arange(len(tree)) - (passes.cumsum() - passes)[tree]

    tours = np.zeros(len(tree), TOUR)
    tours["first_visit"] = opens[root]
    tours["visits"] = _last_visits(opens[root], spans[root]) + 1 - opens[root]
    tours["first_split"], tours["splits"] = (counts.cumsum() - counts)[tree], counts[tree]
    tours["first_point"] = (sizes.cumsum() - sizes)[rule_of_tour] + repeat * POINTS
    tours["first_word"], tours["output"] = forest.category_starts[tree], tree % outputs
    return tours, np.concatenate([np.empty((0, 2)), *map(_gauss_legendre, sizes)])


def _gauss_legendre(size: int) -> np.ndarray:
    """(size, 2): points in [0, 1] and their weights, exact under degree 2 * size."""
    points, weights = np.polynomial.legendre.leggauss(size)
    # Rounded, because the last digits depend on the linear algebra library.
    return np.column_stack([(points + 1) / 2, weights / 2]).round(11)
