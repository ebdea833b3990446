"""A ranker's results from elsewhere, as rows that can be measured."""

from dataclasses import dataclass, replace

import numpy as np

from stages.analysis.comparison.given_scores import in_grouped_order
from stages.core.backend import Backend
from stages.core.types import Targets


@dataclass(frozen=True)
class ResultLists:
    scores: np.ndarray
    targets: Targets
    """The data's rows or, beside judgments, the ranker's own."""
    notes: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    depth: float = np.inf
    """As in `Scored`."""


def column_results(scores: np.ndarray, targets: Targets, backend: Backend) -> ResultLists:
    """Beside judgments, a row without a score is one that the ranker did not retrieve."""
    kept = ~np.isnan(scores)
    if targets.judged is None or targets.queries is None or targets.doc_ids is None or kept.all():
        return ResultLists(scores, targets)
    queries = np.arange(len(targets.queries)).repeat(np.diff(targets.queries.starts))
    docs, labels = in_grouped_order(targets.doc_ids, targets, ""), backend.to_host(targets.labels)
    own = own_rows(targets, queries[kept], docs[kept], labels[kept], targets.judged[kept], backend)
    return ResultLists(scores[kept], own)


def own_rows(
    data: Targets,
    queries: np.ndarray,
    docs: np.ndarray,
    labels: np.ndarray,
    judged: np.ndarray,
    backend: Backend,
) -> Targets:
    """Other rows for the data's queries and judgments. `queries` are their numbers, ascending."""
    assert data.queries is not None
    lists = replace(data.queries, starts=queries.searchsorted(np.arange(len(data.queries) + 1)))
    on_device = backend.to_device(labels, np.float32)
    return Targets(len(docs), on_device, lists, source=data.source, doc_ids=docs, judged=judged)
