"""Scores rows from their raw features, and writes a file's scores."""

from stages.model.predict.output import PredictParams, score_output, write_scores
from stages.model.predict.scored import ScoredRows, score_file
from stages.model.predict.scoring import add_trees, predict, starting_scores

__all__ = [
    "PredictParams",
    "ScoredRows",
    "add_trees",
    "predict",
    "score_file",
    "score_output",
    "starting_scores",
    "write_scores",
]
