"""A run's model as an MLflow model. MLflow imports `loader` to score with it."""

from stages.model.serving.folder import write_mlflow_model

__all__ = ["write_mlflow_model"]
