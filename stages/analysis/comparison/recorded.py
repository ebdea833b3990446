"""Takes two runs' recorded metrics in place of scores, once they are known to be measured alike."""

from dataclasses import fields
from typing import Any

from stages.analysis.comparison.audit import TRAINED, Audit, all_of
from stages.analysis.comparison.measures import definitions, is_built_in
from stages.analysis.comparison.params import CompareParams
from stages.analysis.comparison.scoring import Measured, vouched
from stages.analysis.comparison.sides import Side, Sides
from stages.core.errors import UserError
from stages.core.types import Evaluation
from stages.evaluation import EvaluationParams
from stages.ingest.messages import listed

_RESCORE = "To score both models on one file, set data.test."
_RULES = {
    field.name: field.default
    for field in fields(EvaluationParams)
    if field.name not in ("metrics", "segments", "units")
}


def recorded_sides(
    sides: Sides, rules: EvaluationParams, params: CompareParams
) -> tuple[Measured, Measured, str, tuple[str, ...]]:
    """The model, the baseline, the split that they share, and notes."""
    model, baseline = sides.model, sides.baseline
    split = _shared_split(model, baseline, params.split)
    ours, theirs = (_measured(side, split, rules) for side in (model, baseline))
    known = (ours.evaluation.units or {}) | (theirs.evaluation.units or {})
    for column in set(rules.units) - known.keys():
        raise UserError(f"Neither run was measured with evaluation.units=[{column}]. {_RESCORE}")
    notes = _check_same_data(model, baseline, split, params)
    _check_same_metrics(model, baseline, ours.evaluation, theirs.evaluation)
    notes += _code_notes(model, baseline) + _rule_notes(model, _recorded_rules(model))
    return ours, theirs, split, notes


def as_recorded(side: Side, params: EvaluationParams) -> tuple[EvaluationParams, tuple[str, ...]]:
    """The run's metrics and rules, for scoring afresh, and notes. Ties never stay in input order
    unasked: on other rows, that order could decide the verdict.
    """
    # A recorded name of a user's own metric would import its module, so only ours carry over.
    metrics = tuple(name for name in side.settings["metrics"] or () if is_built_in(name))
    own = _changed_rules(params)
    taken = {k: v for k, v in _recorded_rules(side).items() if k not in own and v != "input"}
    rules = EvaluationParams(metrics, **taken, **own, segments=params.segments, units=params.units)
    return rules, _rule_notes(side, taken)


def _measured(side: Side, split: str, rules: EvaluationParams) -> Measured:
    """With no file to score, only what the run measured can be asked for."""
    evaluation = side.splits[split].evaluation
    known = {*evaluation.means, *(side.settings["metrics"] or ())}
    lacking = [name for name in rules.metrics if name not in known] + [
        f"evaluation.{rule}={value}"
        for rule, value in _changed_rules(rules).items()
        if value != side.settings.get(f"evaluation.{rule}")
    ]
    if lacking:
        raise UserError(
            f"Run {side.name} was not measured with {', '.join(lacking)}. "
            "To score both models afresh, set data.test."
        )
    audit = Audit({TRAINED: all_of(evaluation.query_ids)} if split == "train" else {})
    if side.audit is not None:
        audit = vouched(side.audit.splits[split], side.settings.get("data.features"))
    return Measured(side, evaluation, audit)


def _recorded_rules(side: Side) -> dict[str, Any]:
    return {rule: side.settings.get(f"evaluation.{rule}", usual) for rule, usual in _RULES.items()}


def _changed_rules(params: EvaluationParams) -> dict[str, Any]:
    return {rule: value for rule, usual in _RULES.items() if (value := vars(params)[rule]) != usual}


def _rule_notes(side: Side, taken: dict[str, Any]) -> tuple[str, ...]:
    """A rule set to its default looks unset, so the run's own prevails, and that must be said."""
    return tuple(
        f"Measured with evaluation.{rule}={value}, as run {side.name[:8]} was. For the default, "
        f"{'null' if usual is None else usual}, set data.test and metrics."
        for rule, value in taken.items()
        if value != (usual := _RULES[rule])
    )


def _shared_split(model: Side, baseline: Side, wanted: str) -> str:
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
    model: Side, baseline: Side, split: str, params: CompareParams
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
        return ()
    if not params.other_features:
        raise UserError(
            f"The runs were scored on different {split} data: the queries and labels are the same, "
            "but the features are not. If that is the change to measure, set "
            f"compare.other_features=true. {_RESCORE}"
        )
    return ("The queries and labels are the same, and the features differ.",)


def _check_same_metrics(model: Side, baseline: Side, ours: Evaluation, theirs: Evaluation) -> None:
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


def _code_notes(model: Side, baseline: Side) -> tuple[str, ...]:
    ours, theirs = model.own_code, baseline.own_code
    if not (edited := [file for file in ours if theirs.get(file, ours[file]) != ours[file]]):
        return ()
    return (
        f"Warning: {listed(edited)} changed between the runs. If that changed a metric, its two "
        "values are not one measure: set data.test and metrics to score both afresh.",
    )
