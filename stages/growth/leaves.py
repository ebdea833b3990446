"""The score update: growth has already taken every training row to its leaf."""

from stages.core.backend import Backend
from stages.core.stage import Bound
from stages.core.types import Grown, Scores
from stages.growth.state import node_id_macro


def add_leaves(scores: Scores, grown: Grown, backend: Backend) -> Bound[Scores]:
    outputs, rows = scores.margins.shape
    steps = [
        backend.bind(
            "stages.growth.leaves.add_leaf_values",
            backend.cover(rows),
            *(grown.nodes[output], grown.row_nodes[output], rows, scores.margins[output]),
            **node_id_macro(grown.row_nodes),
        )
        for output in range(outputs)
    ]
    return Bound(scores, steps)
