"""Scores rows from their raw features."""

from stages.predict.scoring import add_trees, predict, starting_scores

__all__ = ["add_trees", "predict", "starting_scores"]
