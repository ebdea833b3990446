"""XGBoost's JSON document, read and written."""

from stages.model.xgboost.reader import from_xgboost, is_xgboost
from stages.model.xgboost.writer import to_xgboost

__all__ = ["from_xgboost", "is_xgboost", "to_xgboost"]
