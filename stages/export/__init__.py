"""A model in other systems' formats, and XGBoost's models in ours."""

from stages.export.continuing import InitParams, initial_scores, join_models, read_initial
from stages.export.exporting import export_model, spare_source
from stages.export.importing import ImportParams, import_model, read_xgboost
from stages.export.params import ExportParams
from stages.export.xgboost_reader import from_xgboost, is_xgboost
from stages.export.xgboost_writer import to_xgboost

__all__ = [
    "ExportParams",
    "ImportParams",
    "InitParams",
    "export_model",
    "from_xgboost",
    "import_model",
    "initial_scores",
    "is_xgboost",
    "join_models",
    "read_initial",
    "read_xgboost",
    "spare_source",
    "to_xgboost",
]
