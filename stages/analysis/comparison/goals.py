"""What a comparison measures besides the metrics' own values: corrected clicks, and guardrails."""

from dataclasses import replace

import numpy as np

from stages.analysis.comparison.clicks import Clicks
from stages.analysis.comparison.differences import (
    Tester,
    counted_queries,
    query_measures,
)
from stages.analysis.comparison.paired import Terms
from stages.analysis.comparison.params import CompareParams
from stages.analysis.comparison.result import MetricDifference
from stages.analysis.comparison.scoring import Measured, Scored
from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.hashing import shuffle_keys
from stages.core.types import Evaluation, Targets
from stages.evaluation import EvaluationParams, evaluate, parse_metric
from stages.objective.gains import gains_of

_BLOCKS = 20


def corrected_name(cutoff: int | None) -> str:
    return "corrected_dcg" + (f"@{cutoff}" if cutoff else "")


def click_gains(side: Scored, backend: Backend) -> np.ndarray:
    grades, exponential = gains_of(side.targets, side.task.options, backend)
    values = backend.to_host(grades).astype(np.float64)
    return np.exp2(values) - 1 if exponential else values


def check_outcomes(targets: Targets, params: CompareParams) -> None:
    for column in params.rails.keys() - (targets.outcomes or {}).keys():
        raise UserError(
            f"compare.guardrails: {targets.source} has no column {column!r} for each of both "
            "sides' results. Add it, or correct the name."
        )


def guardrail_differences(
    model: Measured,
    baseline: Measured,
    lead: str,
    clicks: Clicks | None,
    params: CompareParams,
    tester: Tester,
    backend: Backend,
) -> dict[str, dict[str, MetricDifference]]:
    """By column, its metric over the queries that have any of it. Gain is linear."""
    if model.scored is None or baseline.scored is None or model.rules is None:
        raise UserError("compare.guardrails needs the rows and their columns. Set data.test.")
    sides, found = (model.scored, baseline.scored), {}
    for side in sides:
        check_outcomes(side.targets, params)
    for column, rail in params.rails.items():
        name, values = parse_metric(rail.metric or lead), (sides[0].targets.outcomes or {})[column]
        if clicks is None:
            threshold = float(np.finfo(np.float32).eps) if name.metric.binary else None
            rules = EvaluationParams((name.text,), model.rules.ties, threshold)
            ours, theirs = (_with_labels(side, values, rules, backend) for side in sides)
            measure, text = query_measures(ours, theirs)[name.text], name.text
            own = measure.difference(counted_queries(ours), tester)
        elif rail.metric and not rail.metric.startswith(("dcg", "ndcg")):
            raise UserError(
                f"compare.guardrails: only DCG can be corrected for position, and {column} has "
                f"{rail.metric}. Give it dcg@10, or set compare.position_bias=none."
            )
        else:
            corrected, text = clicks.measure(values, name.cutoff), corrected_name(name.cutoff)
            own = corrected.difference(np.arange(corrected.count), tester)
        found[column] = {text: own} if own else {}
    return found


def with_block_test(
    found: MetricDifference,
    name: str,
    sides: tuple[Scored, Scored],
    tester: Tester,
    backend: Backend,
) -> MetricDifference:
    """For a metric of rows, which may not be a mean: by its spread over blocks of units."""
    targets = sides[0].targets
    sizes = np.ones(targets.rows, np.int64)
    if targets.queries is not None and len(targets.queries) > 1:
        sizes = np.diff(targets.queries.starts)
    fitting = [units for units in tester.groupings.values() if len(units) == len(sizes)]
    units = min(fitting, key=np.max, default=np.arange(len(sizes)))
    blocks = (shuffle_keys(units.max() + 1, 0, "blocks").argsort() % _BLOCKS)[units].repeat(sizes)
    weights = np.ones(targets.rows) if targets.weights is None else backend.to_host(targets.weights)
    means, rules = [], EvaluationParams((name,))
    for block in np.unique(blocks[weights > 0]):
        own = backend.to_device(weights * (blocks == block), np.float32)
        part = replace(targets, weights=own, queries=None)
        try:
            means.append(
                [evaluate(s.scores, part, s.task, rules, backend).means[name] for s in sides]
            )
        except UserError:
            continue  # such as AUC, where a block has one class
    changes = np.array([ours - theirs for ours, theirs in means])
    changes = changes[np.isfinite(changes)]
    if len(changes) < 2:
        return found
    terms = Terms(changes - changes.mean() + found.difference, np.ones(len(changes)))
    return replace(tester, groupings={}).with_test(found, terms)


def _with_labels(
    side: Scored, values: np.ndarray, rules: EvaluationParams, backend: Backend
) -> Evaluation:
    lists = side.targets.queries and replace(side.targets.queries, judgments=None)
    targets = replace(side.targets, labels=backend.to_device(values, np.float32), queries=lists)
    task = replace(side.task, options={"ndcg_exp_gain": False})
    return evaluate(side.scores, targets, task, rules, backend)
