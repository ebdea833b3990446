"""Whether a comparison meets `compare.require`, `compare.segment_require` and the guardrails."""

import math
from collections.abc import Iterator, Sequence

from stages.analysis.comparison.params import CompareParams
from stages.analysis.comparison.result import Comparison, Gate, MetricDifference
from stages.core.errors import UserError
from stages.ingest.messages import quoted


def gate(
    comparison: Comparison,
    metric: str,
    sign: int | None,
    params: CompareParams,
    doubts: Sequence[str],
) -> Gate:
    """`sign` is 1 if a higher `metric` is better, and -1 if a lower one is. A doubt shuts it."""
    if sign is None:
        raise UserError(
            f"The runs do not record which way {metric} is better, and the gate must know. "
            f"Set data.test and metrics=[{metric}]."
        )
    asked, failures = [], [*doubts]
    if params.require:
        asked.append(f"{metric} must be {_wording(params.require, params.margin)}")
        overall = comparison.metrics[metric]
        if fault := _too_few(overall, params) or _shortfall(
            overall, sign, params.require, params.margin, params
        ):
            failures.append(f"overall: {fault}")
    if params.segment_require:
        margin = params.margin if params.segment_margin is None else params.segment_margin
        small = sum(s.queries < params.min_queries for s in comparison.segments or ())
        subject = "" if asked else f"{metric} must be "
        asked.append(
            f"{subject}{_wording(params.segment_require, margin)} in every segment"
            + (f" but the {small:,} with under {params.min_queries} queries" if small else "")
        )
        failures += _segment_failures(
            comparison, metric, sign, params.segment_require, margin, params
        )
    for column, rail in params.rails.items():
        asked.append(f"{column} {'' if asked else 'must be '}{_wording('no_worse', rail.margin)}")
        found = next(iter((comparison.guardrails or {})[column].values()), None)
        if found is None:
            failures.append(f"{column}: no query has any")
        elif fault := _too_few(found, params) or _shortfall(
            found, 1, "no_worse", rail.margin, params
        ):
            failures.append(f"{column}: {fault}")
    state = "does not hold" if failures else "holds"
    return Gate(not failures, f"The gate {state}: {', and '.join(asked)}.", tuple(failures))


def _segment_failures(
    comparison: Comparison,
    metric: str,
    sign: int,
    require: str,
    margin: float,
    params: CompareParams,
) -> Iterator[str]:
    if not comparison.segments:
        raise UserError(
            "compare.segment_require needs segments and a ranking metric. "
            "Name their columns with evaluation.segments."
        )
    tested = [segment for segment in comparison.segments if segment.queries >= params.min_queries]
    if not tested:
        yield "no segment has enough queries; lower compare.min_queries"
    # Every test must pass, so their number cannot make a false pass likelier.
    for segment in tested:
        if fault := _shortfall(segment.metrics[metric], sign, require, margin, params):
            yield f"{segment.column} {quoted(segment.value)}: {fault}"


def _wording(require: str, margin: float) -> str:
    words = require.replace("_", " ")
    return f"{words} by more than {margin:g}" if margin else words


def _too_few(found: MetricDifference, params: CompareParams) -> str | None:
    """With fewer, even a gain on every one could be chance."""
    fewest = math.ceil(1 - math.log2(1 - params.confidence))
    if (found.units or 0) >= fewest:
        return None
    return f"fewer than {fewest} independent queries can show nothing"


def _shortfall(
    found: MetricDifference, sign: int, require: str, margin: float, params: CompareParams
) -> str | None:
    """Goes by the interval's unfavourable end."""
    if found.interval is None or found.p_value is None:
        return "its queries are all one unit, which can show nothing"
    least = min(sign * end for end in found.interval)
    if (
        require == "no_worse"
        and least < 0
        and found.idle < 1
        and least >= -margin > least / (1 - found.idle)
    ):
        return (
            f"where the order matters, the difference may be {sign * least / (1 - found.idle):+.4f}"
        )
    if not (least > margin if require == "better" else least >= -margin):
        return f"the difference may be {sign * least:+.4f}"
    if require == "better" and found.p_value > 1 - params.confidence:
        return f"the gain could be chance, with a p-value of {found.p_value:.4f}"
    return None
