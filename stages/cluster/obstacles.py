"""The options whose result would change with the number of workers."""

from stages.evaluation import EvaluationParams
from stages.evaluation.names import METRICS, parse_metrics
from stages.objective import OBJECTIVES, ObjectiveParams

_PARTIAL_VIEW = "cannot be distributed: it would see one worker's rows only."


def obstacle(stage: str, params: object) -> str | None:
    """Why a worker cannot run `stage` with `params` on its own rows, or None if it can."""
    if not stage.startswith("stages.") or stage.startswith("stages.ingest.examples."):
        return f"The stage {stage} {_PARTIAL_VIEW}"
    if isinstance(params, ObjectiveParams) and params.name not in OBJECTIVES:
        return f"objective.name={params.name} {_PARTIAL_VIEW}"
    for name in parse_metrics(params.metrics) if isinstance(params, EvaluationParams) else ():
        if name.metric is METRICS["auc"]:
            return "metrics: auc cannot be distributed, since it sorts all rows together."
        if not name.metric.by_query and name.metric not in METRICS.values():
            return f"metrics: {name.text} {_PARTIAL_VIEW}"
    return None
