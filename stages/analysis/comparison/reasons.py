"""Says which features put one row above another, from the difference of their TreeSHAP values."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from stages.analysis.comparison.result import Reason
from stages.analysis.comparison.scoring import Scored
from stages.analysis.comparison.seen import cells_of
from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.types import Dataset, Schema, SparseRows, Targets
from stages.ingest.matrix.host import to_dense, upload
from stages.model.explain import Explainer
from stages.relative import with_relative

Pair = tuple[int, int]
"""A row, and one that stands above it."""
_MOST_REASONS = 3


def reasons_for(
    pairs: Sequence[Pair], scored: Scored, backend: Backend
) -> dict[Pair, tuple[Reason, ...]]:
    """Empty where the scores are not a model's, or TreeSHAP cannot explain that model."""
    model, data, explainer = scored.side.model, scored.data, None
    if pairs and model is not None and model.task.outputs == 1:
        with suppress(UserError):
            explainer = Explainer(model, backend)
    if not (model and explainer and data and len(used := explainer.used_features)):
        return {}
    # Made from the whole queries, before a few of their rows are picked.
    whole = with_relative(data, model.relative, backend) if model.relative else data
    rows, columns = np.unique(pairs), np.union1d(used, explainer.used_columns)
    cells = cells_of(whole, rows, columns.tolist(), backend).T
    few = _dataset(cells, columns, whole.schema, backend)
    shares = backend.to_host(explainer.of_columns(few, used))[:, 0, :-1]
    cells = cells[:, : len(used)]

    def reasons(pair: Pair) -> tuple[Reason, ...]:
        low, high = rows.searchsorted(pair)
        leads = shares[high] - shares[low]
        # A feature on which the two agree gets a share through others, and tells nothing.
        differs = (cells[low] != cells[high]) & ~np.isnan(cells[[low, high]]).all(axis=0)
        order = np.argsort(-leads, kind="stable")
        return tuple(
            Reason(
                data.schema.names[used[at]],
                float(str(leads[at])),
                *(_spelt(cells[row, at], int(used[at]), data.schema) for row in (low, high)),
            )
            for at in order[(differs & (leads > 0))[order]][:_MOST_REASONS]
        )

    return {pair: reasons(pair) for pair in pairs}


def _dataset(cells: np.ndarray, used: np.ndarray, schema: Schema, backend: Backend) -> Dataset:
    """Sparse, as there may be millions of features. Only dense rows can have categories."""
    rows, width = cells.shape
    starts, shape = np.arange(rows + 1) * width, (rows, len(schema.names))
    matrix = SparseRows(starts, np.tile(used, rows), cells.ravel(), shape, absent_is_zero=False)
    features = upload(to_dense(matrix) if schema.categories else matrix, backend)
    return Dataset(features, Targets(rows, None), schema)


def _spelt(cell: np.float32, feature: int, schema: Schema) -> str:
    texts = schema.categories.get(feature)
    if texts is not None:
        return texts[int(cell)] if 0 <= cell < len(texts) else "missing or new"
    if np.isnan(cell):
        return "missing"
    offset = (schema.offsets or {}).get(feature, 0)
    if feature in schema.dates and np.isfinite(cell):
        return str(np.datetime64(int(np.floor(float(cell) + offset)), "D"))
    return f"{float(cell) + offset:.15g}" if offset else f"{cell:.6g}"
