"""Turns a comparison's differences into a verdict, with the places to look and the gate."""

from dataclasses import replace

from stages.analysis.comparison.changes import chosen_changes
from stages.analysis.comparison.comparing import compare
from stages.analysis.comparison.contenders import Contenders
from stages.analysis.comparison.differences import MOST_RESAMPLED, outcome_of
from stages.analysis.comparison.gate import gate
from stages.analysis.comparison.overlap import overlap_notes, trained_on
from stages.analysis.comparison.params import CompareParams
from stages.analysis.comparison.queries import Rankings, most_changed, worst
from stages.analysis.comparison.rescoring import Rescored, Scored, is_built_in
from stages.analysis.comparison.result import Comparison, Verdict
from stages.analysis.comparison.segments import segment_differences
from stages.core.backend import Backend
from stages.core.rng import Streams
from stages.evaluation import tie_warnings
from stages.evaluation.direction import higher_is_better

_HEADLINES = {
    "better": "Better than the baseline.",
    "worse": "Worse than the baseline.",
    "unclear": "No clear difference from the baseline.",
}


def judge(
    contenders: Contenders,
    scored: Scored | None,
    rescored: Rescored | None,
    params: CompareParams,
    streams: Streams,
    backend: Backend,
    segments: tuple[str, ...] | None = None,
) -> Comparison:
    """The whole comparison: of the scores that `rescored` measured, or of the runs' records."""
    model, baseline = contenders.model, contenders.baseline
    found = compare(contenders, rescored, params, streams, MOST_RESAMPLED)
    if rescored is None:
        ours, theirs = (side.splits[found.split].evaluation for side in (model, baseline))
    else:
        ours, theirs = rescored.model, rescored.baseline
    name = found.query_metric or next(iter(found.metrics))
    # Asking a recorded metric of the user's own would import a module that this run never named.
    is_known = rescored is not None or is_built_in(name)
    sign = (1 if higher_is_better(name) else -1) if is_known else None
    seen = overlap_notes("model", model, ours) + overlap_notes("baseline", baseline, theirs)
    # A log's scores are often coarse, and the order of its rows then decides the verdict.
    tied = tie_warnings(theirs, "the baseline's") if baseline.gives_scores else ()
    found = replace(
        found,
        config=found.config and chosen_changes(found.config, model.settings, baseline.settings),
        notes=seen + tied + found.notes,
        verdict=_verdict(found, name, sign),
        trained_on=trained_on(model, ours),
    )
    if found.query_metric:
        rankings = _rankings(scored, params.depth, backend) if scored else None
        found = replace(
            found,
            top_gains=most_changed(ours, theirs, name, 1, params.top, rankings),
            top_losses=most_changed(ours, theirs, name, -1, params.top, rankings),
            worst=worst(ours, theirs, name, sign, params.top, rankings) if sign else None,
            segments=segment_differences(ours, theirs, segments, name, sign, params, streams),
        )
    return replace(found, gate=gate(found, name, sign, params)) if params.is_gated else found


def _rankings(scored: Scored, depth: int, backend: Backend) -> Rankings:
    model, baseline = (backend.to_host(scores.margins)[0] for scores in scored.scores)
    return Rankings(model, baseline, backend.to_host(scored.targets.labels), scored.targets, depth)


def _verdict(comparison: Comparison, name: str, sign: int | None) -> Verdict:
    metric = comparison.metrics[name]
    outcome = outcome_of(metric, metric.p_value, comparison.confidence, sign)
    if outcome == "same":
        where = " on every query" if comparison.query_metric else ""
        return Verdict(name, outcome, f"The two have the same {name}{where}: {metric.model:.4f}.")
    way = "" if outcome == "unclear" else "higher: " if metric.difference > 0 else "lower: "
    text = (
        f"The model's {name} is {way}{metric.model:.4f} against {metric.baseline:.4f}, "
        f"{metric.difference:+.4f}"
    )
    if metric.interval is None:
        return Verdict(name, outcome, f"{text}, with no test of chance.")
    low, high = metric.interval
    text += f" ({100 * comparison.confidence:g}% interval {low:+.4f} to {high:+.4f})."
    return Verdict(name, outcome, f"{_HEADLINES.get(outcome, '')} {text}".lstrip())
