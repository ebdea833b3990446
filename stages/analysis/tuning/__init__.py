"""What conf/pipeline/tune.yaml tells the engine's tuner of trees, queries and metrics."""

from stages.analysis.tuning.blending import choose_blend
from stages.analysis.tuning.planning import TuneParams, plan_search
from stages.analysis.tuning.verdict import judge_winner

__all__ = ["TuneParams", "choose_blend", "judge_winner", "plan_search"]
