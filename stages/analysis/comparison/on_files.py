"""The stages of `pipeline=compare`: on the rows of `data.test`, or on what two runs recorded."""

from dataclasses import dataclass, field, replace

from stages.analysis.comparison.given_scores import PLAIN_METRICS, PLAIN_RANKER
from stages.analysis.comparison.judging import judge
from stages.analysis.comparison.params import CompareParams
from stages.analysis.comparison.recorded import as_recorded, recorded_sides
from stages.analysis.comparison.result import Comparison
from stages.analysis.comparison.scoring import (
    Rows,
    Scored,
    Texts,
    measure_both,
    reading_like,
    score,
    with_gains,
)
from stages.analysis.comparison.sides import Sides
from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.rng import Streams
from stages.core.types import Dataset, Schema, Task
from stages.evaluation import EvaluationParams
from stages.evaluation.measure import judged_by
from stages.evaluation.reading import evaluation_rules
from stages.ingest import DataParams, read_test
from stages.ingest.dataset import no_queries_error
from stages.ingest.sources.files import spelt
from stages.objective import OBJECTIVES, LabelRules, ObjectiveParams, ranks_queries


@dataclass(frozen=True)
class JudgingParams(EvaluationParams):
    compare: CompareParams = field(default_factory=CompareParams)


@dataclass(frozen=True)
class ScoredSides:
    model: Scored
    baseline: Scored


def judging_task(sides: Sides, params: ObjectiveParams) -> Task:
    """That of the first model, with any gains that `objective` gives to the labels."""
    models = [side.model for side in (sides.model, sides.baseline) if side.model is not None]
    return with_gains(models[0].task if models else PLAIN_RANKER, params)


def rules_of(
    sides: Sides, task: Task, outcomes: tuple[str, ...] | None, params: EvaluationParams
) -> LabelRules:
    """What the readers check and keep. The metrics check for queries once they are known."""
    exponential = bool(task.options.get("ndcg_exp_gain", True))
    classes = task.outputs if task.outputs > 1 else None
    rules = LabelRules(task.objective, exponential, classes, ranks=ranks_queries(task))
    units = params.units or tuple(sides.model.settings.get("evaluation.units") or ())
    return evaluation_rules(rules, replace(params, metrics=(), units=units), outcomes)


def score_sides(
    sides: Sides, task: Task, rules: LabelRules, params: DataParams, backend: Backend
) -> ScoredSides | None:
    """Each model reads the file by its own schema, so their features may differ."""
    both = {"model": sides.model, "baseline": sides.baseline}
    if (location := params.location_of("test")) is None:
        for key in (key for key, side in both.items() if side.gives_scores):
            raise UserError(f"{key}={both[key].name} needs the rows that it scores. Set data.test.")
        return None
    if params.test_fraction and all(side.splits for side in both.values()):
        return None  # These are the keys of an experiment that also trains.
    if sides.model.model and sides.baseline.model:
        known = {"model": sides.baseline.model.schema, "baseline": sides.model.model.schema}
        both = {key: reading_like(side, known[key], key) for key, side in both.items()}
    schemas = [side.model.schema for side in both.values() if side.model]
    any_column = next((side.column for side in both.values() if side.column), None)
    readings: list[tuple[tuple[Schema, int | str | None], Dataset]] = []

    def read(schema: Schema | None, column: str | None) -> Dataset:
        """Sides that can share one reading do."""
        own = schema or next(iter(schemas), Schema(())), column or params.baseline or any_column
        data = next((data for wanted, data in readings if wanted == own), None)
        data = data or read_test(own[0], replace(params, baseline=own[1]), backend, rules)
        if data is None:
            raise UserError("data.train has no test rows to compare on. Set data.test.")
        readings.append((own, data))
        return data

    rows = Rows(read, params)
    ours, theirs = (score(side, key, rows, task, backend) for key, side in both.items())
    if params.baseline is not None and sides.model.column and sides.baseline.column:
        logged = read(None, None).targets  # The score that ordered the lists is neither side's.
        if logged.judged is None:
            theirs = replace(theirs, targets=logged)
    if len({judged_by(data.targets, backend) for _, data in readings}) > 1:
        raise UserError(
            f"model and baseline read different labels, queries or weights from {spelt(location)}. "
            "Name the columns with data.label, data.query and data.weight."
        )
    absent = [schema.absent for schema in schemas]
    if len(set(absent)) > 1 and schemas[0].index_base is not None:
        note = (
            f"An entry left out of a row is {absent[0]} to the model and {absent[1]} to the "
            "baseline. For an XGBoost model, pipeline=import sets this with import.absent."
        )
        theirs = replace(theirs, notes=(*theirs.notes, note))
    return ScoredSides(ours, theirs)


def unused_data(params: DataParams, scored: ScoredSides | None = None) -> str | None:
    """Only a warning, since an experiment's file that also trains may set these keys."""
    named = [f"data.{key}" for key in ("train", "valid", "dir", "sql") if getattr(params, key)]
    if not named or scored or (params.location_of("test") and not params.test_fraction):
        return None
    return (
        f"These are the runs' recorded metrics; {' and '.join(named)} gave no file to score. "
        "To score both models afresh, set data.test."
    )


def judge_sides(
    sides: Sides,
    task: Task,
    scored: ScoredSides | None,
    params: JudgingParams,
    streams: Streams,
    backend: Backend,
    texts: Texts | None = None,
) -> Comparison:
    """Without `metrics`, on those that the runs were trained with."""
    compare = params.compare
    if scored is None:
        model, baseline, split, notes = recorded_sides(sides, params, compare)
        notes += ("compare.show needs the rows. Set data.test.",) * bool(compare.show)
        return judge(model, baseline, split, compare, streams, backend, notes, params.segments)
    if compare.split not in ("auto", "test"):
        raise UserError(f"compare.split={compare.split} has no effect with data.test. Unset one.")
    rules: EvaluationParams = params
    notes = ()
    if not params.metrics and (runs := [s for s in (sides.model, sides.baseline) if s.settings]):
        rules, notes = as_recorded(runs[0], params)
    if not rules.metrics and task.objective not in OBJECTIVES:
        raise UserError(f"Set metrics: {task.objective} is not a built-in objective.")
    if not rules.metrics and sides.model.gives_scores and sides.baseline.gives_scores:
        rules = replace(rules, metrics=PLAIN_METRICS)
    needs = evaluation_rules(LabelRules(task.objective), rules)
    if needs.metrics_need_queries and scored.model.targets.queries is None:
        raise no_queries_error(scored.model.targets.source, needs)
    model, baseline = measure_both(
        replace(scored.model, texts=texts), scored.baseline, rules, backend
    )
    return judge(model, baseline, "data.test", compare, streams, backend, notes)
