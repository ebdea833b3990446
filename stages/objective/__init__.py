"""What a model learns: its intercept, and each round's gradients."""

from stages.objective.params import OBJECTIVES, ObjectiveParams
from stages.objective.task import define_task, gradients

__all__ = ["OBJECTIVES", "ObjectiveParams", "define_task", "gradients"]
