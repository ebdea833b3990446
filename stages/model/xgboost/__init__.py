"""XGBoost's model file: read as JSON or binary JSON, and written as JSON."""

from stages.model.xgboost.reader import from_xgboost, is_xgboost
from stages.model.xgboost.writer import to_xgboost

__all__ = ["from_xgboost", "is_xgboost", "to_xgboost"]
