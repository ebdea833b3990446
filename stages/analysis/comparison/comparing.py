"""Compares a model with a baseline, query by query, once both are known to be measured alike."""

import math

from stages.analysis.comparison.changes import changed_settings
from stages.analysis.comparison.contenders import Contender, Contenders
from stages.analysis.comparison.differences import metric_differences
from stages.analysis.comparison.measures import definitions
from stages.analysis.comparison.params import CompareParams
from stages.analysis.comparison.queries import most_changed
from stages.analysis.comparison.rescoring import Rescored, rule_notes
from stages.analysis.comparison.result import Comparison
from stages.core.errors import UserError
from stages.core.rng import Streams
from stages.core.types import Evaluation
from stages.ingest.spelling import listed

_TRAINING = "These are the training queries, which favour the closer fit."
_RESCORE = "To score both models on one file, set data.test."


def compare(
    contenders: Contenders,
    rescored: Rescored | None,
    params: CompareParams,
    streams: Streams,
    most_resampled: float = math.inf,
) -> Comparison:
    """The differences on the data that `rescored` measured, or else in what the runs recorded."""
    model, baseline = contenders.model, contenders.baseline
    if rescored is None:
        split = _shared_split(model, baseline, params.split)
        ours, theirs = model.splits[split].evaluation, baseline.splits[split].evaluation
        notes = _check_same_data(model, baseline, split, params)
        _check_same_metrics(model, baseline, ours, theirs)
        notes += _code_notes(model, baseline) + rule_notes(model)
    elif params.split not in ("auto", rescored.split or "test"):
        raise UserError(f"compare.split={params.split} has no effect with data.test. Unset one.")
    else:
        split = rescored.split or "data.test"
        ours, theirs, notes = rescored.model, rescored.baseline, rescored.notes
    metrics = metric_differences(ours, theirs, params, streams, most_resampled)
    lead = next((name for name in metrics if name in ours.by_query), None)
    if any(metric.interval is None for metric in metrics.values()):
        notes += ("An interval and a p-value need a ranking metric and two queries or more.",)
    gains, losses = (
        most_changed(ours, theirs, lead, sign, params.top) if lead else () for sign in (1, -1)
    )
    return Comparison(
        model.name,
        baseline.name,
        split,
        len(ours.by_query[lead]) if lead else None,
        params.confidence,
        changed_settings(model.settings, baseline.settings),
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
    read_alike |= ours.source_digest is not None and ours.source_digest == theirs.source_digest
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
