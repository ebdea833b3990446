"""Several rankers, trained together and summed into one forest."""

from stages.blend.members import BlendParams, member_of, member_scores, member_settings, plan_blend
from stages.blend.mixing import blend, continued_metrics
from stages.blend.teaching import lesson_of, teach

__all__ = [
    "BlendParams",
    "blend",
    "continued_metrics",
    "lesson_of",
    "member_of",
    "member_scores",
    "member_settings",
    "plan_blend",
    "teach",
]
