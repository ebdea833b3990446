"""Histogram tree growth."""

from stages.growth.adaptive import adapt_leaves
from stages.growth.grow import grow_trees
from stages.growth.leaves import add_leaves
from stages.growth.params import TreeParams

__all__ = ["TreeParams", "adapt_leaves", "add_leaves", "grow_trees"]
