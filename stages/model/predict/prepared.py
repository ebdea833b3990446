"""A model laid out once for the CPU, so that scoring a few rows costs little but the walk."""

import numpy as np

from stages.core.backend import Backend
from stages.core.types import Model, Targets
from stages.model.forest import scoring_forest
from stages.model.predict.scoring import (
    compact_nodes,
    staging_threads,
    starting_scores,
    used_features,
)


class PreparedModel:
    """Gives `predict`'s margins on the caller's thread. Several threads may call it at once."""

    def __init__(self, model: Model, backend: Backend) -> None:
        from stages.model.predict.staged_cpu import plan_sweeps, walk_rows

        forest = scoring_forest(model)
        is_used = used_features(forest, len(model.schema.names))
        self._walk = walk_rows
        self._intercept = starting_scores(Targets(1, None), model.task, backend).margins
        self._forest = (
            *(forest.nodes, forest.node_starts, forest.categories, forest.category_starts),
            compact_nodes(forest.nodes, forest.node_starts, is_used, backend),
            np.flatnonzero(is_used).astype(np.int32),
        )
        self._sweeps = plan_sweeps(forest.nodes, forest.node_starts)

    @staticmethod
    def suits(model: Model, backend: Backend) -> bool:
        forest = scoring_forest(model)
        slots = int(used_features(forest, len(model.schema.names)).sum())
        return backend.name == "cpu" and staging_threads(forest, slots, backend) is not None

    def margins(self, rows: np.ndarray) -> np.ndarray:
        """float32 (outputs, rows), for contiguous float32 rows of the model's width."""
        count, width = rows.shape
        margins, dense = self._intercept.repeat(count, axis=1), (rows.ravel(), None, None, width)
        self._walk(margins, 0, count, *dense, False, self._forest, self._sweeps)
        return margins
