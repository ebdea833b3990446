"""Sizes and allocates what a growing tree keeps on the device; see state.cuh."""

from dataclasses import dataclass

import numpy as np

from stages.core.backend import Backend
from stages.core.backend.base import ceil_div
from stages.core.backend.source import struct_dtype
from stages.core.errors import UserError
from stages.core.stage import Array
from stages.core.types import COLUMN_ALIGNMENT, TILE_WIDTH
from stages.growth.params import TreeParams
from stages.growth.policy import policy_named

RULES, SCALE, NODE_STATE, CANDIDATE, ROUTE = (
    struct_dtype("stages/growth/state.cuh", name)
    for name in ("Rules", "Scale", "NodeState", "Candidate", "Route")
)
HISTOGRAM_ROW = 2 * TILE_WIDTH
GROUP_WIDTH = 8
# Rows are listed by int32 offsets, with room for a block to run past the end.
MOST_ROWS = 2**31 - 2**20


@dataclass(frozen=True)
class TreeLimits:
    """The most that a tree can hold."""

    widths: tuple[int, ...]
    """Nodes at each depth, from the root to the deepest leaves."""
    grown_nodes: int
    """Under best-first growth this counts the nodes that are later pruned."""
    nodes: int
    best_first: bool

    @property
    def depth(self) -> int:
        return len(self.widths) - 1

    @classmethod
    def of(cls, params: TreeParams, rows: int) -> "TreeLimits":
        policy = policy_named(params.grow_policy)
        rows = policy.most_leaves(params, rows)
        leaves = max(1, min(params.max_leaves or rows, rows))
        depth = max(1, min(params.max_depth or leaves, leaves - 1))
        widths = [1]
        for _ in range(depth):
            widths.append(2 * max(1, min(widths[-1], leaves - 1, rows // 2)))
        best_first = policy.prunes(params)
        nodes = min(sum(widths), 2 * leaves - 1)
        grown_nodes = min(sum(widths), 2 * max(rows, 1) - 1) if best_first else nodes
        return cls(tuple(widths), grown_nodes, nodes, best_first)


class RowLists:
    """Where the rows of each node of a level are listed; see partition/lists.cuh."""

    def __init__(self, rows: int, widest: int, backend: Backend) -> None:
        self._root = backend.to_device(np.array([[0, rows]]), np.int32)
        self._below = [backend.zeros((widest, 2), np.int32) for _ in range(2)]

    def at(self, depth: int) -> Array:
        """int32 (places, 2). Levels take two buffers in turn."""
        return self._below[depth % 2] if depth else self._root


class Workspace:
    """The buffers that every tree of a run grows in."""

    def __init__(self, params: TreeParams, rows: int, backend: Backend) -> None:
        all_rows = backend.peers.total(rows)
        if rows > MOST_ROWS:
            raise UserError(f"One device trains on at most {MOST_ROWS:,} rows, not {rows:,}.")
        self.rows, self.all_rows = rows, all_rows
        self.padded_rows = ceil_div(rows, COLUMN_ALIGNMENT) * COLUMN_ALIGNMENT
        self.limits = limits = TreeLimits.of(params, all_rows)
        self.node_id = np.uint16 if limits.grown_nodes <= 1 << 15 else np.uint32
        self.rules = backend.to_device(_rules(params, all_rows))
        self.scale = backend.zeros(1, SCALE)
        self.high = backend.zeros(self.padded_rows, np.uint32)
        self.low = backend.zeros(self.padded_rows, np.uint32)
        self.levels = backend.zeros((limits.depth + 1, 2), np.int32)  # struct Level
        self.states = backend.zeros(limits.grown_nodes, NODE_STATE)
        widest = max(limits.widths)
        self.routes = backend.zeros(widest, ROUTE)
        self.lists = RowLists(rows, widest, backend)
        self.job_count = backend.zeros(1, np.int32)

    def live(self, depth: int) -> Array:
        """int32 (1,): how many nodes the level has."""
        return self.levels[depth, 1:]


@dataclass(frozen=True)
class GrowingTree:
    """One output's tree as it grows."""

    output: int
    nodes: Array  # NODE (grown nodes,)
    size: Array  # int32 (1,); 0 if the gradients were not finite
    row_nodes: Array  # (padded rows,)
    categories: Array  # uint32 (words,); the set of the split with left child n is number n // 2


def node_id_macro(row_nodes: Array) -> dict[str, str]:
    return {"NODE_ID": f"u{8 * row_nodes.dtype.itemsize}"}


def set_learning_rate(rules: Array, rate: float, backend: Backend) -> None:
    """Kernels read the rate from the device, so this reaches a captured round too."""
    changed = backend.to_host(rules).copy()
    changed["learning_rate"] = rate
    backend.assign(rules, changed)


def _rules(params: TreeParams, rows: int) -> np.ndarray:
    rules = np.zeros(1, RULES)
    for name in RULES.names or ():
        if RULES[name].kind == "f":
            rules[name] = getattr(params, name)
    for name in ("max_cat_to_onehot", "max_cat_threshold"):
        rules[name] = min(getattr(params, name), 2**31 - 1)
    rules["max_leaves"] = min(params.max_leaves, max(rows, 1))
    rules["clips_weights"] = params.max_delta_step > 0 or any(params.directions)
    return rules
