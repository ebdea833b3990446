"""The stages that conf/pipeline/cv.yaml puts before and after the training graph."""

from stages.analysis.cross_validation.folds import FoldParams, deal_folds, start_afresh, take_fold
from stages.analysis.cross_validation.pooling import CrossValidated, fold_result, pool_folds

__all__ = [
    "CrossValidated",
    "FoldParams",
    "deal_folds",
    "fold_result",
    "pool_folds",
    "start_afresh",
    "take_fold",
]
