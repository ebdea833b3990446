"""Reasons to distrust a comparison whatever its figures say. A doubt shuts the gate."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from stages.analysis.comparison.differences import (
    QueryMeasure,
    Tester,
    counted_queries,
    weights_of,
)
from stages.analysis.comparison.giveaways import is_position
from stages.analysis.comparison.scoring import Measured
from stages.core.errors import UserError
from stages.core.types import Evaluation
from stages.evaluation import tie_warnings
from stages.ingest.messages import quoted

# Sure enough that a baseline which is merely useless is seldom taken for a reversed one.
_SURE = 0.999
_NOTABLE_TIES = 0.01


def against_random(evaluation: Evaluation) -> QueryMeasure | None:
    """The first ranking metric, beside that of a random order."""
    if evaluation.at_random is None:
        return None
    values = next(iter(evaluation.by_query.values()))
    return QueryMeasure(values, evaluation.at_random, weights_of(evaluation))


def refuse_reversed(baseline: Measured, sign: int, tester: Tester) -> None:
    """Anything beats ranks that are read as scores."""
    side, evaluation = baseline.side, baseline.evaluation
    if not side.gives_scores or (measure := against_random(evaluation)) is None:
        return
    if baseline.scored and baseline.scored.faults:
        return  # These say better what is wrong.
    found = measure.difference(counted_queries(evaluation), replace(tester, confidence=_SURE))
    if not (found and found.interval and max(sign * end for end in found.interval) < 0):
        return
    if found.p_value is None or found.p_value > 10 * (1 - _SURE):
        return
    remedy = "If its lowest value is best, negate it, or give it as a column with rank:NAME."
    if side.column is not None:
        best, form = ("highest", "column") if side.is_rank else ("lowest", "rank")
        remedy = f"If its {best} value is best, set baseline={form}:{side.column}."
    raise UserError(
        f"The baseline ranks worse than a random order: its {next(iter(evaluation.by_query))} is "
        f"{found.model:.4f} against {found.baseline:.4f}. {remedy}"
    )


def seen_data(key: str, side: Measured) -> Iterator[str]:
    remedy = "Compare on other data."
    if keys := [
        f"data.{key}" for key in ("split", "time") if side.side.settings.get(f"data.{key}")
    ]:
        remedy = f"Compare on other data, or on the test rows of {keys[0]}."
    for use, part in [*side.audit.seen.items()][:1]:
        yield f"the {key} {use} {part}, which flatters it. {remedy}"


def leaks(key: str, side: Measured, vouched: Sequence[str]) -> Iterator[str]:
    for name, why in side.audit.giveaways.items():
        if name in vouched:
            continue
        yield (
            f"the {key}'s feature {quoted(name)} {why}. If it is known only after the ranking, "
            "leave it out; if it is known before, name it in data.features or compare.features."
        )


def unknown_ranking(key: str, side: Measured, cutoff: int | None) -> Iterator[str]:
    if side.scored is None:
        return
    yield from side.scored.faults
    if side.scored.depth < (cutoff or float("inf")):
        yield (
            f"the {key}'s results are not the data's rows from rank {side.scored.depth + 1:g} on, "
            "so its figures are not its own. Set data.qrels, or give it a score for each row."
        )


def ordered_ties(model: Measured, baseline: Measured) -> Iterator[str]:
    """Under `evaluation.ties=input`, the order of a log's rows can decide the verdict."""
    gains = [
        next(iter(side.evaluation.means.values())) - by_rule["average"]
        for side in (model, baseline)
        if (by_rule := side.evaluation.by_tie_rule)
    ]
    if len(gains) == 2 and (lead := gains[0] - gains[1]) > _NOTABLE_TIES:
        yield f"the rule for ties gives the model {lead:.4f}. Set evaluation.ties=average."


def remarks_on(key: str, side: Measured) -> Iterator[str]:
    """What is worth saying, and shuts no gate."""
    if side.side.gives_scores:
        yield from tie_warnings(side.evaluation, f"the {key}'s")
    if side.scored is None:
        return
    yield from side.scored.notes
    if (
        side.side.is_rank
        and is_position(side.side.column or "")
        and side.scored.targets.positions is None
    ):
        yield "If the labels are clicks, set data.position: they favour the order that was shown."
