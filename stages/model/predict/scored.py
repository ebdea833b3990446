"""The stage that scores a file. It holds one batch of features, and every row's ids and scores."""

from dataclasses import dataclass

import numpy as np

from stages.core.backend import Backend
from stages.core.types import Model, Queries
from stages.ingest import DataParams
from stages.ingest.columns.targets import fixed_width, group_by_query
from stages.ingest.dataset import join_facts
from stages.model import apply_link, link_of
from stages.model.predict.batches import scoring_batches, whole_file
from stages.model.predict.rows import in_input_order
from stages.model.predict.scoring import predict


@dataclass(frozen=True)
class ScoredRows:
    """The scores of a file's rows, with their ids. Every array is in input order."""

    margins: np.ndarray  # float32 (outputs, rows)
    probabilities: np.ndarray | None  # float32 (outputs, rows), for a classifier
    queries: Queries | None
    query_of_row: np.ndarray | None  # int64 (rows,), counting queries by first appearance
    doc_ids: np.ndarray | None  # str (rows,)
    warnings: str | None

    def __len__(self) -> int:
        return self.margins.shape[1]


def score_file(model: Model, params: DataParams, backend: Backend) -> ScoredRows:
    """Scores `data.test` a batch at a time."""
    margins, probabilities, ids = [], [], []
    source = model.schema, params, backend
    for batch in [whole_file(*source)] if model.relative else scoring_batches(*source):
        scores, targets = predict(model, batch.data, backend), batch.data.targets
        margins.append(in_input_order(backend.to_host(scores.margins), targets, axis=1))
        if link_of(model.task) != "identity":
            linked = backend.to_host(apply_link(scores, model.task, backend))
            probabilities.append(in_input_order(linked, targets, axis=1))
        ids.append(batch.ids)
    facts = join_facts(ids, [part.shape[1] for part in margins])
    queries, query_of_row = (
        (None, None) if facts.query_ids is None else number_queries(facts.query_ids)
    )
    return ScoredRows(
        np.hstack(margins),
        np.hstack(probabilities) if probabilities else None,
        queries,
        query_of_row,
        None if facts.doc_ids is None else fixed_width(facts.doc_ids),
        "\n".join(batch.data.warnings) or None,
    )


def number_queries(query_ids: np.ndarray) -> tuple[Queries, np.ndarray]:
    """The queries in order of first appearance, and each row's place among them."""
    grouping = group_by_query(query_ids)
    sizes = np.diff(grouping.starts)
    numbers = np.arange(len(sizes)).repeat(sizes)
    if grouping.order is not None:
        numbers[grouping.order] = numbers.copy()
    return Queries(grouping.starts, grouping.ids), numbers
