"""The stage that writes a model in a target's format, with check rows beside it."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.stage import RunFolder, effect
from stages.core.types import Dataset, Model, Queries, Schema, Targets
from stages.ingest.messages import listed
from stages.model import apply_link, link_of, model_digest, scoring_forest
from stages.model.double_thresholds import finer_than_float32, rounding_to_nearest
from stages.model.export.check_lists import check_lists
from stages.model.export.check_rows import check_rows
from stages.model.export.dump import to_elasticsearch, to_opensearch
from stages.model.export.elasticsearch import to_elasticsearch_builtin
from stages.model.export.inputs import describe_inputs, input_notes
from stages.model.export.nested import as_json
from stages.model.export.onnx_graph import to_onnx
from stages.model.export.params import Converted, ExportParams
from stages.model.export.solr import to_solr
from stages.model.export.vespa import to_vespa_expression
from stages.model.predict import predict
from stages.model.predict.tables import replacing
from stages.model.relative import used_features, without_unused_relative
from stages.model.trees import is_numeric
from stages.model.xgboost.writer import names_categories, names_features, to_xgboost

CHECK_VERSION = 2
"""2 adds `qid`. The rows of a model that needs no list are written as 1."""


@dataclass(frozen=True)
class Exported:
    """What an export wrote, and what its user must know to get the same scores."""

    file: str
    check_file: str
    check_rows: int
    notes: str | None


@dataclass(frozen=True)
class SourceParams:
    model: RunFolder
    output: str


@effect
def spare_source(params: SourceParams) -> None:
    """Refuses an `output` that is the very file being exported."""
    output = Path(params.output).expanduser()
    if output.is_file() and output.samefile(params.model):
        raise UserError(f"output={params.output} is the model being exported. Name another file.")


@effect
def export_model(model: Model, params: ExportParams, backend: Backend) -> Exported:
    """Writes `output` and the files beside it, or none if the target cannot hold the model."""
    model = _as_exported(model, params)
    converted = _FORMATS[params.format](model, params)
    check = _check_document(model, converted, params, backend)
    check_file = f"{params.output}.check.json"
    files = {params.output: converted.content, check_file: as_json(check)}
    if converted.profile:
        files[f"{params.output}.profile"] = converted.profile.encode()
    with ExitStack() as drafts:
        for file, content in files.items():
            drafts.enter_context(replacing(file)).write_bytes(content)
    notes = "\n".join([*_notes(model, converted, params), *converted.notes])
    return Exported(params.output, check_file, len(check["rows"]), notes or None)


def _as_exported(model: Model, params: ExportParams) -> Model:
    """The trees in use, under the target's feature names and its rule for missing values."""
    if fine := finer_than_float32(model):
        raise UserError(
            f"The model splits {listed(fine)} between values that are one and the same float32, "
            "and an export compares float32. Subtract an offset from those features or round "
            "them, and train again."
        )
    model = rounding_to_nearest(model)
    forest, schema, names = scoring_forest(model), model.schema, params.feature_names
    if names is not None:
        if len(names) != len(schema.names):
            raise UserError(
                f"export.feature_names has {len(names)} names, and the model has "
                f"{len(schema.names)} features. Name them all, in order."
            )
        schema = replace(schema, names=names, headerless=())
    if params.missing_as_zero:
        nodes = forest.nodes.copy()
        numeric = is_numeric(nodes)
        nodes["default_left"][numeric] = nodes["threshold"][numeric] > 0
        forest = replace(forest, nodes=nodes)
    return without_unused_relative(replace(model, forest=forest, schema=schema, best_round=None))


def _check_document(
    model: Model, converted: Converted, params: ExportParams, backend: Backend
) -> dict[str, Any]:
    """Rows as the target takes them, each with the score that it should give."""
    schema, offsets = model.schema, np.zeros(len(model.schema.names))
    for feature in converted.subtracts_offsets:
        offsets[feature] = (schema.offsets or {}).get(feature, 0)
    rows, queries, lists = check_rows(model, converted, params.checked_splits), None, {}
    if model.relative:
        rows, starts = check_lists(model, rows)
        queries = Queries(starts)
        lists["qid"] = np.arange(len(queries)).repeat(np.diff(starts)).tolist()
    rows = rows + offsets
    cells = rows - offsets
    if params.missing_as_zero:
        sources = [each.feature for each in model.relative or ()]
        cells[:, sources] = np.nan_to_num(cells[:, sources])
    data = Dataset(backend.to_device(cells, np.float32), Targets(len(rows), None, queries), schema)
    scores = predict(model, data, backend)
    values = scores.margins if converted.gives_margins else apply_link(scores, model.task, backend)
    expected = backend.to_host(values).astype(np.float64) + converted.shift
    return {
        "version": CHECK_VERSION if lists else 1,
        "format": params.format,
        "model_digest": model_digest(model),
        "shift": converted.shift,
        "features": schema.names,
        **describe_inputs(replace(schema, offsets=_left_to_user(schema, converted).offsets)),
        # As exact doubles: a float32's shortest decimal can lie on the wrong side of a threshold.
        "rows": np.where(np.isnan(rows), np.array(None), rows.astype(object)).tolist(),
        **lists,
        "scores": (expected[0] if len(expected) == 1 else expected.T).tolist(),
    }


def _notes(model: Model, converted: Converted, params: ExportParams) -> list[str]:
    notes = []
    if converted.gives_margins and link_of(model.task) == "logistic":
        notes.append("Scores there are log-odds, which rank as the probabilities do.")
    if converted.gives_margins and link_of(model.task) == "log":
        notes.append("Scores there are the logarithms of the predictions, and rank as they do.")
    used = used_features(model)
    return notes + input_notes(_left_to_user(model.schema, converted), used, params.missing_as_zero)


def _left_to_user(schema: Schema, converted: Converted) -> Schema:
    """Without the conversions that the exported file makes by itself."""
    offsets = schema.offsets or {}
    return replace(
        schema,
        dates=tuple(feature for feature in schema.dates if feature not in converted.converts_dates),
        offsets={f: by for f, by in offsets.items() if f not in converted.subtracts_offsets},
    )


def _to_xgboost(model: Model, params: ExportParams) -> Converted:
    schema, notes = model.schema, []
    if schema.index_base == 1:
        notes.append("The training files' feature 1 is column 0 there.")
    if model.task.objective == "reg:quantileerror" and model.task.outputs > 1:
        notes.append("XGBoost 3.4 and later sort each row's quantiles, unless asked for margins.")
    if not names_features(schema):
        notes.append("XGBoost takes the features by position, in the check file's order.")
    if names_categories(schema):
        notes.append(
            "From 3.1, XGBoost also takes a data frame, but it misreads a category that it has not "
            "seen. Give such a column as text, with .astype('category').cat.set_categories(known) "
            "and the check file's categories, which makes an unseen one missing."
        )
    return Converted(json.dumps(to_xgboost(model), ensure_ascii=False).encode(), tuple(notes))


_FORMATS: dict[str, Callable[[Model, ExportParams], Converted]] = {
    "xgboost": _to_xgboost,
    "onnx": to_onnx,
    "elasticsearch": to_elasticsearch,
    "elasticsearch_builtin": to_elasticsearch_builtin,
    "opensearch": to_opensearch,
    "solr": to_solr,
    "vespa_expression": to_vespa_expression,
}
