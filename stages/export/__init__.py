"""A model in other systems' formats, and XGBoost's models in ours."""

from stages.export.xgboost_reader import from_xgboost, is_xgboost
from stages.export.xgboost_writer import to_xgboost

__all__ = ["from_xgboost", "is_xgboost", "to_xgboost"]
