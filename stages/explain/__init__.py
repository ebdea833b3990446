"""Explains a model: the importance of its features, and their contributions to each score."""

from stages.explain.explainer import Explainer, contributions
from stages.explain.importance import Importance, feature_importance

__all__ = ["Explainer", "Importance", "contributions", "feature_importance"]
