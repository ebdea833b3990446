"""Explains a model: the importance of its features, and their contributions to each score."""

from stages.model.explain.explainer import Explainer, contributions
from stages.model.explain.importance import Importance, feature_importance
from stages.model.explain.output import contribution_output, save_importance, write_contributions

__all__ = [
    "Explainer",
    "Importance",
    "contribution_output",
    "contributions",
    "feature_importance",
    "save_importance",
    "write_contributions",
]
