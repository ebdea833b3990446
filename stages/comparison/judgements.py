"""What a run keeps of a split's labels, so that a comparison can tell the split is the same."""

from dataclasses import dataclass

import numpy as np

from pipelines.content import digest
from stages.backend import Backend
from stages.types import Targets


@dataclass(frozen=True)
class Judgements:
    labels: str
    """A digest of the queries, labels and weights."""
    query_weights: np.ndarray | None = None


def judgements(targets: Targets, backend: Backend) -> Judgements:
    queries = targets.queries
    return Judgements(
        digest([targets.labels, targets.weights, queries], backend),
        None if queries is None else queries.weights,
    )
