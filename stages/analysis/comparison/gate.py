"""Whether a comparison meets what `compare.require` and `compare.segment_require` ask."""

import math

from stages.analysis.comparison.params import CompareParams
from stages.analysis.comparison.result import Comparison, Gate, MetricDifference
from stages.core.errors import UserError
from stages.ingest.spelling import quoted


def gate(comparison: Comparison, metric: str, sign: int | None, params: CompareParams) -> Gate:
    """`sign` is 1 if a higher `metric` is better, and -1 if a lower one is."""
    if sign is None:
        raise UserError(
            f"The runs do not record which way {metric} is better, and the gate must know. "
            f"Set data.test and metrics=[{metric}]."
        )
    asked, failures = [], []
    if params.require:
        asked.append(_wording(params.require, params.margin))
        found = comparison.metrics[metric]
        # With fewer, even a gain on every query could be chance.
        fewest = math.ceil(1 - math.log2(1 - params.confidence))
        if comparison.queries is not None and comparison.queries < fewest:
            failures.append(f"overall: fewer than {fewest} queries can show nothing")
        elif fault := _shortfall(found, sign, params.require, params.margin, params.confidence):
            failures.append(f"overall: {fault}")
    if params.segment_require:
        if not comparison.segments:
            raise UserError(
                "compare.segment_require needs segments and a ranking metric. "
                "Name their columns with evaluation.segments."
            )
        require = params.segment_require
        margin = params.margin if params.segment_margin is None else params.segment_margin
        tested = [segment for segment in comparison.segments if segment.outcome != "too_few"]
        small = len(comparison.segments) - len(tested)
        asked.append(
            f"{_wording(require, margin)} in every segment"
            + (f" but the {small:,} with under {params.min_queries} queries" if small else "")
        )
        if not tested:
            failures.append("no segment has enough queries; lower compare.min_queries")
        # Every test must pass, so their number cannot make a false pass likelier.
        for segment in tested:
            if fault := _shortfall(
                segment.metrics[metric], sign, require, margin, params.confidence
            ):
                failures.append(f"{segment.column} {quoted(segment.value)}: {fault}")
    state = "does not hold" if failures else "holds"
    text = f"The gate {state}: {metric} must be {', and '.join(asked)}."
    return Gate(not failures, text, tuple(failures))


def _wording(require: str, margin: float) -> str:
    words = require.replace("_", " ")
    return f"{words} by more than {margin:g}" if margin else words


def _shortfall(
    metric: MetricDifference, sign: int, require: str, margin: float, confidence: float
) -> str | None:
    """Goes by the interval's unfavourable end or, for a metric of rows, by the difference."""
    least = min(sign * end for end in metric.interval or [metric.difference])
    if not (least > margin if require == "better" else least >= -margin):
        verb = "is" if metric.interval is None else "may be"
        return f"the difference {verb} {sign * least:+.4f}"
    # Over a few queries the bootstrap's interval is too narrow, and the test is not.
    if require == "better" and metric.p_value is not None and metric.p_value > 1 - confidence:
        return f"the gain could be chance, with a p-value of {metric.p_value:.4f}"
    return None
