"""Estimators in scikit-learn's style, with XGBoost's parameter names, and loading a model."""

from stages.estimators.classifier import Classifier
from stages.estimators.ranker import Ranker
from stages.estimators.regressor import Regressor
from stages.model.loaded import LoadedModel, load

__all__ = ["Classifier", "LoadedModel", "Ranker", "Regressor", "load"]
