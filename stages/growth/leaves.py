"""The score update: growth has already taken every training row to its leaf."""

from pipelines.stage import Bound
from stages.backend import Backend
from stages.growth.state import node_id_macro
from stages.types import Grown, Scores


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
