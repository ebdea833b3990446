"""Histogram tree growth."""

from stages.growth.grow import grow_trees
from stages.growth.leaves import add_leaves
from stages.growth.params import TreeParams

__all__ = ["TreeParams", "add_leaves", "grow_trees"]
