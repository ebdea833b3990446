"""The stage that compares a model with a baseline, query by query."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from pipelines.errors import UserError
from pipelines.rng import Streams
from stages.comparison.contenders import Contender, Contenders
from stages.comparison.measures import definitions
from stages.comparison.paired import bootstrap_interval, randomisation_p
from stages.comparison.rescoring import Rescored, rule_notes
from stages.comparison.result import Comparison, MetricDifference, QueryDifference
from stages.ingest.spelling import listed
from stages.types import Evaluation

# Keys that say where a run is recorded, which cannot explain a difference.
_BOOKKEEPING = ("home", "summary", "tracking", "cache", "checkpoint", "sweep")
_TRAINING = "These are the training queries, which favour the closer fit."
_RESCORE = "To score both models on one file, set data.test."


@dataclass(frozen=True)
class CompareParams:
    """docs/comparing.md describes each setting."""

    split: Literal["auto", "test", "valid", "held_out", "train"] = "auto"
    confidence: float = 0.95
    draws: int = 10_000
    top: int = 5
    other_features: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.confidence < 1:
            raise UserError(f"compare.confidence must be between 0 and 1, not {self.confidence}.")
        if self.draws < 100:
            raise UserError(f"compare.draws must be at least 100, not {self.draws}.")
        if self.top < 0:
            raise UserError(f"compare.top must be 0 or more, not {self.top}.")


def compare(
    contenders: Contenders, rescored: Rescored | None, params: CompareParams, streams: Streams
) -> Comparison:
    """On the data that `rescored` measured, or else on what the two runs recorded."""
    model, baseline = contenders.model, contenders.baseline
    if rescored is None:
        split = _shared_split(model, baseline, params.split)
        ours, theirs = model.splits[split].evaluation, baseline.splits[split].evaluation
        notes = _check_same_data(model, baseline, split, params)
        _check_same_metrics(model, baseline, ours, theirs)
        notes += _code_notes(model, baseline) + rule_notes(model)
    elif params.split not in ("auto", "test"):
        raise UserError(f"compare.split={params.split} has no effect with data.test. Unset one.")
    else:
        split, ours, theirs, notes = "data.test", rescored.model, rescored.baseline, rescored.notes
    metrics = _differences(ours, theirs, params, streams)
    lead = next((name for name in metrics if name in ours.by_query), None)
    if any(metric.interval is None for metric in metrics.values()):
        notes += ("An interval and a p-value need a ranking metric and two queries or more.",)
    gains, losses = (
        _extremes(ours, theirs, lead, sign, params.top) if lead else () for sign in (1, -1)
    )
    return Comparison(
        model.name,
        baseline.name,
        split,
        len(ours.by_query[lead]) if lead else None,
        params.confidence,
        _config_difference(model.settings, baseline.settings),
        metrics,
        lead,
        gains,
        losses,
        notes,
    )


def _shared_split(model: Contender, baseline: Contender, wanted: str) -> str:
    for key, side in ("model", model), ("baseline", baseline):
        if not side.splits:
            raise UserError(f"{key}={side.name} has no recorded metrics. {_RESCORE}")
    for split in ("test", "valid", "held_out") if wanted == "auto" else (wanted,):
        if split in model.splits and split in baseline.splits:
            return split
    raise UserError(
        f"The runs share no {'held-out' if wanted == 'auto' else wanted} data: model was scored on "
        f"{', '.join(model.splits)}, and baseline on {', '.join(baseline.splits)}. {_RESCORE}"
    )


def _check_same_data(
    model: Contender, baseline: Contender, split: str, params: CompareParams
) -> tuple[str, ...]:
    ours, theirs = model.splits[split], baseline.splits[split]
    if ours.evaluation.data_digest != theirs.evaluation.data_digest:
        raise UserError(
            f"The runs were scored on different {split} data: the queries, labels or weights "
            f"differ, so no query pairs up. {_RESCORE}"
        )
    read_alike = ours.reading_digest is not None and ours.reading_digest == theirs.reading_digest
    if read_alike or ours.features_digest == theirs.features_digest:
        return (_TRAINING,) if split == "train" else ()
    if not params.other_features:
        raise UserError(
            f"The runs were scored on different {split} data: the queries and labels are the same, "
            "but the features are not. If that is the change to measure, set "
            f"compare.other_features=true. {_RESCORE}"
        )
    return ("The queries and labels are the same, and the features differ.",)


def _check_same_metrics(
    model: Contender, baseline: Contender, ours: Evaluation, theirs: Evaluation
) -> None:
    if not (shared := ours.means.keys() & theirs.means.keys()):
        raise UserError(
            f"The runs share no metric: model has {', '.join(ours.means)}, and baseline has "
            f"{', '.join(theirs.means)}. {_RESCORE}"
        )
    first, second = (definitions(side.settings, shared) for side in (model, baseline))
    for key in first:
        if first[key] != second[key]:
            raise UserError(
                f"The runs' metrics are not the same measure: {key} is {first[key]} for model "
                f"and {second[key]} for baseline. {_RESCORE}"
            )


def _code_notes(model: Contender, baseline: Contender) -> tuple[str, ...]:
    ours, theirs = model.own_code, baseline.own_code
    if not (edited := [file for file in ours if theirs.get(file, ours[file]) != ours[file]]):
        return ()
    return (
        f"Warning: {listed(edited)} changed between the runs. If that changed a metric, its two "
        "values are not one measure: set data.test and metrics to score both afresh.",
    )


def _differences(
    ours: Evaluation, theirs: Evaluation, params: CompareParams, streams: Streams
) -> dict[str, MetricDifference]:
    metrics = {
        name: MetricDifference(mean, theirs.means[name], mean - theirs.means[name])
        for name, mean in ours.means.items()
        if name in theirs.means
    }
    paired = [name for name in metrics if len(ours.by_query.get(name, ())) > 1]
    if not paired:
        return metrics
    differences = np.array([ours.by_query[name] - theirs.by_query[name] for name in paired])
    weights = ours.query_weights
    weights = np.ones(differences.shape[1]) if weights is None else weights.astype(np.float64)
    intervals = bootstrap_interval(differences, weights, params.confidence, params.draws, streams)
    p_values = randomisation_p(differences, weights, params.draws, streams)
    for name, values, (low, high), p in zip(paired, differences, intervals, p_values, strict=True):
        metrics[name] = replace(
            metrics[name],
            interval=(float(low), float(high)),
            p_value=float(p),
            gains=int((values > 0).sum()),
            losses=int((values < 0).sum()),
            ties=int((values == 0).sum()),
        )
    return metrics


def _extremes(
    model: Evaluation, baseline: Evaluation, metric: str, sign: int, most: int
) -> tuple[QueryDifference, ...]:
    ours, theirs = model.by_query[metric], baseline.by_query[metric]
    ids = np.arange(len(ours)) if model.query_ids is None else model.query_ids
    change = sign * (ours - theirs)
    return tuple(
        QueryDifference(str(ids[q]), float(ours[q]), float(theirs[q]), float(ours[q] - theirs[q]))
        for q in np.argsort(-change, kind="stable")[:most]
        if change[q] > 0
    )


def _config_difference(
    ours: dict[str, Any], theirs: dict[str, Any]
) -> dict[str, dict[str, Any]] | None:
    if not ours or not theirs:
        return None
    return {
        key: {"model": ours.get(key), "baseline": theirs.get(key)}
        for key in sorted(ours.keys() | theirs.keys())
        if ours.get(key) != theirs.get(key) and key.partition(".")[0] not in _BOOKKEEPING
    }
