"""The verdict in words, and what it rests on."""

from stages.analysis.comparison.differences import outcome_of
from stages.analysis.comparison.result import Comparison, PositionBias, Verdict
from stages.analysis.comparison.units import DOCUMENTS, SCORES

_HEADLINES = {
    "better": "Better than the baseline.",
    "worse": "Worse than the baseline.",
    "unclear": "No clear difference from the baseline.",
}
_DEPENDS = "It depends on position bias."
_SHOWN_POSITIONS = 5


def verdict_of(comparison: Comparison, name: str, sign: int | None) -> Verdict:
    """`sign` is 1 if a higher `name` is better, -1 if a lower is, and None if that is not known."""
    metric, bias = comparison.metrics[name], comparison.position_bias
    outcome = outcome_of(metric, metric.p_value, comparison.confidence, sign)
    if outcome == "same":
        where = " on every query" if comparison.query_metric else ""
        value = "" if name != comparison.query_metric and bias else f": {metric.model:.4f}"
        return Verdict(name, outcome, f"The two have the same {name}{where}{value}.")
    headline, level = _HEADLINES.get(outcome, ""), f"{100 * comparison.confidence:g}% interval"
    if (
        bias
        and bias.source == "bounds"
        and (outcome == "unclear" or name == comparison.query_metric)
    ):
        outcome, headline = "unclear", _DEPENDS
    if bias and name != comparison.query_metric:
        form = "+.1%"
        text = f"Corrected for position, the model's DCG differs by {metric.difference:{form}}"
        level += " over every strength of the bias:" * (bias.source == "bounds")
    else:
        way = "" if outcome == "unclear" else "higher: " if metric.difference > 0 else "lower: "
        form = "+.4f"
        text = (
            f"The model's {name} is {way}{metric.model:.4f} against {metric.baseline:.4f}, "
            f"{metric.difference:{form}}"
        )
    if metric.interval is None:
        return Verdict(name, outcome, f"{text}, with no test of chance.")
    low, high = metric.interval
    return Verdict(
        name, outcome, f"{headline} {text} ({level} {low:{form}} to {high:{form}}).".lstrip()
    )


def basis_of(comparison: Comparison, name: str) -> str | None:
    if comparison.queries is None:
        return None
    metric, text = comparison.metrics[name], f"It rests on {_queries(comparison.queries)}"
    if metric.grouping in (DOCUMENTS, SCORES):
        text += f", as {metric.units:,} groups with {metric.grouping}"
    elif metric.grouping is not None:
        text += f", as {metric.units:,} values of {metric.grouping}"
    if without := comparison.queries_without_relevant:
        text += f", and leaves out {_queries(without)} with nothing relevant"
    bias = comparison.position_bias
    return f"{text}. {_bias_text(bias)}" if bias else f"{text}."


def _queries(count: int) -> str:
    return "1 query" if count == 1 else f"{count:,} queries"


def _bias_text(bias: PositionBias) -> str:
    shown = ", ".join(f"{each:.2g}" for each in (bias.attention or ())[:_SHOWN_POSITIONS])
    if bias.source == "bounds":
        text = f"Position bias is unknown: {bias.obstacle}."
        if bias.turns_at is not None:
            text += (
                f" The verdict turns at a strength of {bias.turns_at:g}, where 0 is no bias and 1 "
                f"is the whole fall in click rate ({shown})."
            )
        return text
    return {
        "propensity": "Each click is weighed by its propensity.",
        "given": f"Attention by position is as given: {shown}.",
        "near ties": f"Attention by position, from near ties: {shown}; the interval has its error.",
    }[bias.source]
