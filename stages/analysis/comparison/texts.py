"""Reads the columns of `compare.show`, such as titles, for the rows that are compared.

They get a reading of their own, so that naming one trains nothing again, and no text is held for
the training rows.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from stages.analysis.comparison.in_training import Baseline
from stages.analysis.comparison.on_files import ScoredSides
from stages.analysis.comparison.params import CompareParams
from stages.analysis.comparison.scoring import Texts
from stages.core.backend import Backend
from stages.core.errors import UserError, spelled
from stages.core.types import Dataset, Schema, Targets
from stages.ingest import DataParams, read_test, read_valid


def shown_columns(params: CompareParams) -> tuple[str, ...] | None:
    return params.show or None


def texts_in_training(
    columns: tuple[str, ...],
    baseline: Baseline,
    schema: Schema,
    valid: Targets | None,
    test: Targets | None,
    params: DataParams,
    backend: Backend,
) -> Texts:
    if (targets := {"valid": valid, "test": test}.get(baseline.split)) is None:
        raise UserError("compare.show needs held-out data. Set data.test or data.valid.")
    reader = read_test if baseline.split == "test" else read_valid
    return _texts(columns, reader, schema, targets, params, backend)


def texts_on_file(
    columns: tuple[str, ...], scored: ScoredSides, params: DataParams, backend: Backend
) -> Texts:
    ours = scored.model
    if ours.side.gives_scores and ours.targets.judged is not None:
        raise UserError("Beside data.qrels, compare.show needs a trained model. Unset it.")
    models = [side.model for side in (ours.side, scored.baseline.side) if side.model]
    schema = models[0].schema if models else Schema(())
    return _texts(columns, read_test, schema, ours.targets, params, backend)


def _texts(
    columns: tuple[str, ...],
    reader: Callable[[Schema, DataParams, Backend], Dataset | None],
    schema: Schema,
    targets: Targets,
    params: DataParams,
    backend: Backend,
) -> Texts:
    """Each column is read as the document id would be, and with no feature."""
    bare = Schema((), roles=schema.roles, headerless=schema.headerless, missing=schema.missing)

    def read(column: str) -> np.ndarray:
        try:
            is_table = schema.index_base is None
            data = reader(bare, replace(params, doc=column), backend) if is_table else None
        except UserError as error:
            raise UserError(spelled(str(error), {"data.doc": "compare.show"})) from None
        if data is None or data.targets.doc_ids is None:
            raise UserError(f"compare.show names a table's column, and {targets.source} has none.")
        return data.targets.doc_ids[_rows_among(data.targets, targets)]

    return {column: read(column) for column in columns}


def _rows_among(whole: Targets, part: Targets) -> np.ndarray:
    """The input rows of `whole` that are the rows of `part`, which may lack unjudged queries."""
    rows = np.arange(whole.rows) if whole.input_rows is None else whole.input_rows
    if whole.rows == part.rows or whole.queries is None or part.queries is None:
        return rows
    ids, judged = (np.asarray(own.ids).astype(str) for own in (whole.queries, part.queries))
    return rows[np.isin(ids, judged).repeat(np.diff(whole.queries.starts))]
