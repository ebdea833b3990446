"""The stages that write a file's contributions, a batch at a time, and a model's importance."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.stage import effect
from stages.core.types import Model
from stages.ingest import DataParams
from stages.model import output_names
from stages.model.explain.explainer import Explainer
from stages.model.explain.importance import KINDS, Importance
from stages.model.predict.batches import ScoringBatch, column_batches
from stages.model.predict.output import Written
from stages.model.predict.scored import number_queries
from stages.model.predict.tables import TABLE_FORMATS, format_by_suffix, replacing, write_table

if TYPE_CHECKING:
    import polars as pl

_MOST_COLUMNS = 4096
_MOST_CELLS = 1 << 25


@dataclass(frozen=True)
class ExplainParams:
    """Where `pipeline=explain` writes each row's contributions, if anywhere."""

    output: str | None = None

    def __post_init__(self) -> None:
        if self.output is not None:
            format_by_suffix(self.output, TABLE_FORMATS)


@effect
def contribution_output(params: ExplainParams) -> ExplainParams:
    """Hands these settings to `write_contributions`, whose own are the data's."""
    return params


@effect
def write_contributions(
    model: Model, output: ExplainParams, params: DataParams, backend: Backend
) -> Written | None:
    """Explains `data.test` into `output`. None if no output is named."""
    if output.output is None:
        if params.test is not None or params.dir is not None:
            raise UserError("Set output, such as output=shap.parquet, to explain the data's rows.")
        return None
    parts = _ContributionTable(model, params, backend)
    with replacing(output.output, params) as draft:
        warnings = write_table(parts, draft, format_by_suffix(output.output, TABLE_FORMATS))
    return Written(output.output, parts.rows, "\n".join([*parts.warnings, *warnings]) or None)


def save_importance(importance: Importance, path: Path) -> None:
    """A CSV file of the features in use, by falling total gain."""
    import polars as pl

    columns = {"feature": importance.names, **{kind: importance.of(kind) for kind in KINDS}}
    write_table([pl.DataFrame(columns)[importance.order]], path, "csv")


class _ContributionTable:
    """The table of contributions: a row for each input row and output."""

    def __init__(self, model: Model, params: DataParams, backend: Backend) -> None:
        self._model, self._backend = model, backend
        self._explainer, self._features = Explainer(model, backend), None
        self._names = list(model.schema.names)
        self.rows = 0
        self.warnings: dict[str, None] = {}
        if len(self._names) > _MOST_COLUMNS:
            self._features = self._explainer.used_features
            self._names = [self._names[feature] for feature in self._features]
            self.warnings["Features that no tree uses contribute 0, and have no column."] = None
        most_rows = max(1, _MOST_CELLS // (model.task.outputs * (len(self._names) + 1)))
        self._params = replace(params, batch_rows=min(params.batch_rows, most_rows))
        self._has_docs: bool | None = None

    def __iter__(self) -> Iterator["pl.DataFrame"]:
        import polars as pl

        for batch in column_batches(self._model, self._params, self._backend):
            values = self._explainer.of_columns(batch.data, self._features)
            rows, _, columns = values.shape
            cells = self._backend.to_host(values.reshape(-1, columns).T.copy())
            names = [*self._names, self._free_name("bias")]
            ids = {self._free_name(name): column for name, column in self._ids(batch).items()}
            yield pl.DataFrame(ids | dict(zip(names, cells, strict=True)))
            self.rows += rows
            self.warnings |= dict.fromkeys(batch.data.warnings)

    def _ids(self, batch: ScoringBatch) -> dict[str, Any]:
        import polars as pl

        rows, outputs, ids = batch.data.targets.rows, self._model.task.outputs, batch.ids
        columns = {}
        if ids.query_ids is not None:
            queries, query_of_row = number_queries(ids.query_ids)
            columns["query_id"] = pl.Series(queries.ids).gather(query_of_row)
        if self._has_docs is None:
            self._has_docs = ids.doc_ids is not None
        if self._has_docs:
            docs = [""] * rows if ids.doc_ids is None else ids.doc_ids.tolist()
            columns["doc_id"] = pl.Series(docs)
        elif ids.doc_ids is not None:
            self.warnings["The first rows have no document ids, so none are written."] = None
        if outputs == 1:
            return columns
        row, output = np.divmod(np.arange(rows * outputs), outputs)
        return {
            "row": self.rows + row,
            **{name: column.gather(row) for name, column in columns.items()},
            "output": pl.Series(output_names(self._model)).gather(output),
        }

    def _free_name(self, name: str) -> str:
        """`name` for one of the table's own columns, with `_` added while a feature has it."""
        free = name
        while free in self._names:
            free += "_"
        if free != name:
            self.warnings[f"A feature is named {name}, so the {name} column is {free}."] = None
        return free
