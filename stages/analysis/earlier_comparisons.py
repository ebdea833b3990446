"""What replay holds another release's `pipeline=compare` to: each side's mean over all queries."""

from dataclasses import replace

from stages.analysis.comparison.given_scores import PLAIN_METRICS
from stages.analysis.comparison.on_files import JudgingParams, ScoredSides
from stages.analysis.comparison.recorded import as_recorded, recorded_sides
from stages.analysis.comparison.scoring import measure_both
from stages.analysis.comparison.sides import Sides
from stages.core.backend import Backend
from stages.evaluation import EvaluationParams


def side_metrics(
    sides: Sides, scored: ScoredSides | None, params: JudgingParams, backend: Backend
) -> dict[str, dict[str, float]]:
    rules: EvaluationParams = params
    if scored is None:
        # The stored rules are the defaults of their day, which asked nothing of the two runs.
        model, baseline, *_ = recorded_sides(sides, EvaluationParams(), params.compare)
        return {"model": model.evaluation.means, "baseline": baseline.evaluation.means}
    if not rules.metrics and (runs := [s for s in (sides.model, sides.baseline) if s.settings]):
        ties = runs[0].settings["evaluation.ties"] if params.ties == "input" else params.ties
        rules, _ = as_recorded(runs[0], replace(params, ties=ties))
    if not rules.metrics and sides.model.gives_scores and sides.baseline.gives_scores:
        rules = replace(rules, metrics=PLAIN_METRICS)
    model, baseline = measure_both(scored.model, scored.baseline, rules, backend)
    return {"model": model.evaluation.means, "baseline": baseline.evaluation.means}
