"""Several rankers, trained together and summed into one forest."""

from stages.blend.members import (
    blend_warning,
    member_of,
    member_scores,
    member_settings,
    member_trees,
    plan_blend,
)
from stages.blend.mixing import blend, continued_metrics
from stages.blend.teaching import lesson_of, teach
from stages.blend.weighing import member_valid_scores, stopped_on

__all__ = [
    "blend",
    "blend_warning",
    "continued_metrics",
    "lesson_of",
    "member_of",
    "member_scores",
    "member_settings",
    "member_trees",
    "member_valid_scores",
    "plan_blend",
    "stopped_on",
    "teach",
]
