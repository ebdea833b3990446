"""A `Dataset` from NumPy or CuPy arrays. Device arrays stay on the device."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pipelines.errors import UserError
from stages.backend import Backend
from stages.ingest.targets import (
    TEXT,
    Grouping,
    RowFacts,
    build_targets,
    check_facts,
    group_by_query,
    on_host,
)
from stages.types import Dataset, Schema


def from_arrays(
    X: Any,
    y: Any = None,
    *,
    backend: Backend,
    qid: Any = None,
    group: Any = None,
    weights: Any = None,
    query_weights: Any = None,
    positions: Any = None,
    doc_ids: Any = None,
    base_margin: Any = None,
    feature_names: Sequence[str] | None = None,
    schema: Schema | None = None,
    source: str = "the data",
) -> Dataset:
    """Rows are grouped by `qid`, one id a row, or by `group`, the size of each query in turn."""
    features = backend.to_device(X, np.float32)
    rows, width = features.shape

    def place(row: int) -> str:
        return f"{source}, row {row}"

    def column(values: Any) -> Any:
        on_gpu = hasattr(values, "__cuda_array_interface__")
        return values if values is None or on_gpu else np.asarray(values)

    if qid is not None:
        qid = column(qid)
        grouping = group_by_query(qid.astype(TEXT) if qid.dtype.kind == "O" else qid)
    else:
        grouping = Grouping.of_sizes([rows] if group is None else on_host(group))
    if grouping.starts[-1] != rows:
        raise UserError(f"{source}: the queries cover {grouping.starts[-1]} rows of {rows}.")
    facts = RowFacts(y, weights=weights, positions=positions).map(column)
    if doc_ids is not None:
        facts = replace(facts, doc_ids=on_host(doc_ids).astype(TEXT))
    check_facts(facts, place)
    targets = build_targets(rows, facts, grouping, source, place, backend)
    if query_weights is not None:
        assert targets.queries is not None
        queries = replace(targets.queries, weights=on_host(query_weights).astype(np.float32))
        targets = replace(targets, queries=queries)
    if base_margin is not None:
        margins = column(base_margin).reshape(rows, -1)
        margins = margins if grouping.order is None else margins[grouping.order]
        targets = replace(targets, base_margin=backend.to_device(margins.T, np.float32))
    if grouping.order is not None:
        features = features[backend.to_device(grouping.order)]
    names = tuple(feature_names or (f"f{index}" for index in range(width)))
    return Dataset(features, targets, schema or Schema(names))
