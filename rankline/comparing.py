"""`rankline.compare`: the command's verdict, for models and scores in memory."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rankline.estimators.inputs import model_of, path_of, rows_seen_by
from stages.analysis.comparison import CompareParams, Comparison, describe, judge
from stages.analysis.comparison.audit import RunAudit, read_audit
from stages.analysis.comparison.given_scores import PLAIN_METRICS, PLAIN_RANKER
from stages.analysis.comparison.scoring import Rows, measure_both, score, with_gains
from stages.analysis.comparison.sides import Side, side_at
from stages.core.backend import Backend, open_backend
from stages.core.errors import UserError
from stages.core.hashing import id_hashes
from stages.core.interrupts import keeps_ctrl_c
from stages.core.names import suggestion
from stages.core.params import build_params
from stages.core.rng import Streams
from stages.core.stage import COLUMN, RANK
from stages.core.types import Dataset, Model, Schema, Targets
from stages.evaluation import EvaluationParams, parse_metric
from stages.ingest import from_arrays
from stages.ingest.columns.names import is_unit_name
from stages.ingest.columns.targets import (
    Extras,
    Grouping,
    RowFacts,
    build_targets,
    check_facts,
    on_host,
)
from stages.ingest.formats.frames import as_frame, is_frame
from stages.ingest.matrix.host import take_rows, upload
from stages.model.loaded.queries import own_ids, query_columns, without
from stages.model.loaded.reading import RowReader
from stages.model.loaded.wording import arguments_of, in_arguments, speaks_of
from stages.objective import ObjectiveParams, default_metric, ranks_queries

_RULES = {"ties", "relevance_threshold", "err_max_grade"}
_GAINS = {"ndcg_exp_gain", "label_gain"}
_SETTINGS = {field.name for field in fields(CompareParams)} - {"split", "other_features"}
_ARGUMENTS = arguments_of("compare", CompareParams) | {"metrics": "metrics"}


class ShownComparison(Comparison):
    """Shows itself as the command prints it."""

    def __repr__(self) -> str:
        return describe(self)


@speaks_of(_ARGUMENTS)
@keeps_ctrl_c
def compare(
    model: Any,
    baseline: Any,
    X: Any = None,
    y: Any = None,
    *,
    qid: Any = None,
    group: Any = None,
    sample_weight: Any = None,
    segments: Mapping[str, Any] | None = None,
    units: Any = None,
    doc: Any = None,
    position: Any = None,
    propensity: Any = None,
    outcomes: Mapping[str, Any] | None = None,
    metrics: str | Sequence[str] = (),
    random_state: int = 0,
    device: str = "auto",
    **settings: Any,
) -> Comparison:
    """Whether `model` ranks the rows better than `baseline`, by paired tests over their queries.

    Args:
        model, baseline: Each an estimator, a loaded model, a run, a model's path, a score for each
            row, or `"column:NAME"` or `"rank:NAME"` of `X`.
        X: The rows. Two arrays of scores need none.
        y: A label for each row.
        qid, group: Each row's query id, or the queries' sizes. By default, a `qid` column of `X`.
        sample_weight: A weight for each query, or for each row under a metric of rows.
        segments: By name, a value for each row, the same within a query.
        units: A value for each row, equal for searches that are not independent, such as a user's
            id; or several by name. Columns of `X` with such names count unasked.
        doc: Each row's document id.
        position, propensity: For clicks: where each row was shown, or its chance of being seen.
            These and `doc` default to the columns of `X` that a run used as such.
        outcomes: By name, the values of each of the `guardrails` that is not a column of `X`.
        metrics: The first ranking metric decides. By default `ndcg@10`, or the model's own.
        random_state: Keys the randomisation test.
        device: `auto`, `cpu` or `cuda`.
        **settings: The command's `compare` and `evaluation` keys, such as `require`, `margin`,
            `guardrails`, `position_bias`, `features`, `show` and `ties`;
            and `ndcg_exp_gain` or `label_gain`.

    Returns:
        The comparison, which prints as the command does. Read `verdict.outcome`,
        `metrics[name].interval` and, with `require`, `gate.holds`.

    Raises:
        UserError: If the inputs do not line up, or the baseline ranks below a random order.
    """
    known = _RULES | _SETTINGS | _GAINS
    for name in settings.keys() - known:
        raise UserError(f"compare takes no {name}. {suggestion(name, known)}")
    settings = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in settings.items()}
    params = build_params(CompareParams, _only(_SETTINGS, settings), {}, "compare")
    X, backend = as_frame(X), open_backend(device)
    sides = {"model": _side(model, "model", X), "baseline": _side(baseline, "baseline", X)}
    models = [side.model for side in sides.values() if side.model]
    if y is None or (models and X is None):
        raise UserError("compare needs the labels y, and the rows X unless both sides are scores.")
    task = models[0].task if models else PLAIN_RANKER
    task = with_gains(task, build_params(ObjectiveParams, _only(_GAINS, settings), {}, "objective"))
    usual = PLAIN_METRICS if ranks_queries(task) else [default_metric(task)]
    named = {"metrics": [metrics] if isinstance(metrics, str) else [*(metrics or usual)]}
    rules = build_params(EvaluationParams, named | _only(_RULES, settings), {}, "evaluation")
    by_query = any(parse_metric(name).metric.by_query for name in rules.metrics)
    needs_queries = by_query or any(each.relative for each in models)
    if needs_queries and qid is None and group is None and (qid := own_ids(X, models)) is None:
        raise UserError("compare needs queries. Give qid or group, or X with a qid column.")
    facts = {"qid": qid, "group": group, "query_weights" if by_query else "weights": sample_weight}
    facts |= {
        "doc_ids": _or_column(doc, "doc", X, models),
        "positions": _or_column(position, "position", X, models),
        "propensities": _or_column(propensity, "propensity", X, models),
    }
    targets = _targets(y, models, facts, backend)
    units = units if isinstance(units, Mapping) else {} if units is None else {"units": units}
    likely = [name for name in X.columns if is_unit_name(str(name))] if is_frame(X) else []
    columns = {
        "segments": segments or {},
        "units": units,
        "likely_units": {name: X[name] for name in likely if name not in units and by_query},
        "outcomes": {
            name: outcomes[name]
            if outcomes and name in outcomes
            else _column(X, name, "guardrails")
            for name in params.rails
        },
    }
    targets = _with_columns(targets, columns, backend)

    def read(schema: Schema | None, _: str | None) -> Dataset:
        matrix = None if schema is None else _features(X, schema, targets, backend)
        return Dataset(matrix, targets, schema or Schema(()))

    rows = Rows(read)
    ours, theirs = (score(side, key, rows, task, backend) for key, side in sides.items())
    order = slice(None) if targets.input_rows is None else targets.input_rows
    texts = {name: on_host(_column(X, name, "show")).astype(str)[order] for name in params.show}
    measured = measure_both(replace(ours, texts=texts), theirs, rules, backend)
    found = judge(*measured, "the given rows", params, Streams(random_state), backend)
    reworded = partial(in_arguments, more=_ARGUMENTS)
    gate = found.gate and replace(found.gate, failures=tuple(map(reworded, found.gate.failures)))
    notes = tuple(map(reworded, found.notes))
    return ShownComparison(**vars(replace(found, notes=notes, gate=gate)))


def _only(names: set[str], settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name in names}


def _side(given: Any, key: str, X: Any) -> Side:
    side = Side("the given scores")
    if isinstance(given, str) and given.startswith((COLUMN, RANK)):
        side = side_at(Path(given))
        given = _column(X, given.partition(":")[2], key)
    elif path := path_of(given):
        model = model_of(given, key)
        if (path / "manifest.json").is_file():
            return replace(side_at(path), model=model)
        return Side(str(path), model, audit=read_audit(path))
    elif hasattr(type(given), "predict"):
        audit = RunAudit(rows_seen_by(given), {})
        return Side(type(given).__name__, model_of(given, key), audit=audit)
    values = np.asarray(on_host(given))
    if values.dtype.kind not in "biuf":
        raise UserError(f"{key} must be a model, or a number for each row.")
    return replace(side, values=values)


def _column(X: Any, name: str, key: str) -> Any:
    if not is_frame(X) or name not in X.columns:
        raise UserError(f"{key} names the column {name!r}, so X must be a data frame that has it.")
    return X[name]


def _or_column(given: Any, role: str, X: Any, models: Sequence[Model]) -> Any:
    """Unless given, the column of `X` that had this role in a model's training."""
    names = [model.schema.roles.get(role) for model in models] if is_frame(X) else []
    return next((X[name] for name in names if given is None and name and name in X.columns), given)


def _targets(y: Any, models: Sequence[Model], facts: dict[str, Any], backend: Backend) -> Targets:
    classes = {model.schema.classes for model in models} - {()}
    if len(classes) > 1:
        raise UserError("model and baseline have different classes.")
    schema, blank = Schema(("f0",), classes=next(iter(classes), ())), np.zeros((len(y), 1), "f4")
    return from_arrays(blank, y, backend=backend, schema=schema, source="y", **facts).targets


def _with_columns(
    targets: Targets, columns: Mapping[str, Mapping[str, Any]], backend: Backend
) -> Targets:
    """`columns` has the values of each of the names in `Extras`, which get a file's checks."""

    def stacked(read: Callable[[np.ndarray], np.ndarray], *kinds: str) -> np.ndarray | None:
        arrays = {(k, name): on_host(each) for k in kinds for name, each in columns[k].items()}
        for (kind, name), values in arrays.items():
            if values.shape != (targets.rows,):
                raise UserError(f"{kind}[{name!r}] needs one value for each of the rows.")
        return (
            np.column_stack([_by_runs(read, each) for each in arrays.values()]) if arrays else None
        )

    def place(row: int) -> str:
        return f"row {row}"

    facts = RowFacts(
        segments=stacked(lambda values: values.astype(str).astype(object), "segments"),
        units=stacked(_unit_hashes, "units", "likely_units"),
        outcomes=stacked(lambda values: np.nan_to_num(values.astype(float), posinf=-1), "outcomes"),
    )
    check_facts(facts, place)
    assert targets.queries is not None
    grouping = Grouping(targets.queries.starts, targets.queries.ids, targets.input_rows)
    extras = Extras(**{kind: tuple(named) for kind, named in columns.items()})
    own = build_targets(targets.rows, facts, grouping, "y", place, backend, extras)
    assert own.queries is not None
    queries = replace(own.queries, weights=targets.queries.weights)
    return replace(targets, queries=queries, outcomes=own.outcomes)


def _by_runs(read: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """Reads each run of equal values once, since a query's rows share theirs."""
    values = values.astype(str) if values.dtype == object else values
    starts = np.append(0, np.flatnonzero(values[1:] != values[:-1]) + 1)
    return read(values[starts]).repeat(np.diff(starts, append=len(values)))


def _unit_hashes(values: np.ndarray) -> np.ndarray:
    """0 where the value is missing."""
    texts = values.astype(str)
    return id_hashes(np.where(np.isin(texts, ("nan", "None", "<NA>", "NaT")), "", texts))


def _features(X: Any, schema: Schema, targets: Targets, backend: Backend) -> Any:
    """In grouped order."""
    own = without(X, [name for name in query_columns(X) if name not in schema.names])
    matrix = RowReader(schema, backend).read(own)
    if matrix.shape[0] != targets.rows:
        raise UserError(f"X has {matrix.shape[0]:,} rows, and y has {targets.rows:,}.")
    moved = targets.input_rows
    return upload(matrix if moved is None else take_rows(matrix, moved), backend)
