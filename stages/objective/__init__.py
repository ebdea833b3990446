"""What a model learns: its intercept, each round's gradients, and leaves refitted to quantiles."""

from stages.objective.adaptive import adapt_leaves
from stages.objective.custom import host_objective
from stages.objective.objective import Objective, Problem
from stages.objective.params import OBJECTIVES, ObjectiveParams
from stages.objective.task import default_metric, define_task, gradients, link_of

__all__ = [
    "OBJECTIVES",
    "Objective",
    "ObjectiveParams",
    "Problem",
    "adapt_leaves",
    "default_metric",
    "define_task",
    "gradients",
    "host_objective",
    "link_of",
]
