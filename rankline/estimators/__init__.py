"""Estimators in scikit-learn's style, with XGBoost's parameter names, and loading a model."""

from rankline.estimators.classifier import Classifier
from rankline.estimators.ranker import Ranker
from rankline.estimators.regressor import Regressor
from stages.model.loaded import LoadedModel, load

__all__ = ["Classifier", "LoadedModel", "Ranker", "Regressor", "load"]
