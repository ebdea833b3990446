"""What a model learns: its intercept, its labels' rules, and each round's gradients."""

from stages.objective.custom import host_objective
from stages.objective.objective import Objective, Problem
from stages.objective.params import OBJECTIVES, ObjectiveParams
from stages.objective.ranking.debias import learnt_bias
from stages.objective.rules import LabelRules, label_rules
from stages.objective.task import (
    default_metric,
    define_task,
    gradients,
    link_of,
    objective_warnings,
    ranks_queries,
)

__all__ = [
    "OBJECTIVES",
    "LabelRules",
    "Objective",
    "ObjectiveParams",
    "Problem",
    "default_metric",
    "define_task",
    "gradients",
    "host_objective",
    "label_rules",
    "learnt_bias",
    "link_of",
    "objective_warnings",
    "ranks_queries",
]
