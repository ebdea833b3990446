"""Feature sampling: a tree's set from all features, a level's from that, a node's from that."""

from functools import cache

import numpy as np

from stages.core.backend import Backend, Grid
from stages.core.errors import UserError
from stages.core.rng import Streams
from stages.core.stage import Array, Bound, Clock, Step
from stages.core.types import Columns, Pages, Task
from stages.sampling.params import SamplingParams

_SUBSETS = "stages.sampling.subsets"
_THREADS = 256  # one for each digit in subsets.cu
_LEAST_WEIGHT = 1e-6


def subset_size(fraction: float, members: int) -> int:
    """The product is float32, as XGBoost's is."""
    return min(members, max(1, int(np.float32(fraction) * np.float32(members))))


def sample_columns(
    pages: Pages,
    task: Task,
    params: SamplingParams,
    backend: Backend,
    clock: Clock,
    streams: Streams,
) -> Bound[Columns]:
    """Draws without replacement, each draw in proportion to `feature_weights`."""
    features, outputs = pages.features, task.outputs
    weights = _feature_weights(params, features, backend)
    tree_size = subset_size(params.colsample_bytree, features)
    level_size = subset_size(params.colsample_bylevel, tree_size)
    node_size = subset_size(params.colsample_bynode, level_size)

    def draw(
        purpose: str,
        masks: Array,
        size: int,
        among: Array | None,
        output: int = 0,
        depth: int = 0,
        live: Array | None = None,
    ) -> Step:
        slots = len(masks)
        blocks = backend.cover(slots * _THREADS, _THREADS).blocks
        return backend.bind(
            f"{_SUBSETS}.draw_subsets",
            Grid(blocks, _THREADS, work=slots * features * 16),
            *(masks, slots, live, features, among, weights, size),
            *(streams.key(f"sampling.{purpose}"), clock.round, output, depth),
        )

    tree, tree_masks = None, None
    steps: list[Step] = []
    if params.colsample_bytree < 1:
        tree = backend.empty((outputs, tree_size), np.int32)
        tree_masks = backend.empty((outputs, features), np.uint8)
        steps = [
            draw("tree", tree_masks, tree_size, None),
            backend.bind(
                f"{_SUBSETS}.list_members",
                Grid(outputs, _THREADS),
                *(tree_masks, outputs, features, tree_size, tree),
            ),
        ]

    @cache
    def shared_masks(purpose: str, slots: int) -> Array:
        return backend.zeros((slots, features), np.uint8)

    def at_level(output: int, depth: int, width: int, live: Array) -> Bound[Array]:
        allowed = None if tree_masks is None else tree_masks[output : output + 1]
        draws = []
        if params.colsample_bylevel < 1:
            among, allowed = allowed, shared_masks("level", 1)
            draws.append(draw("level", allowed, level_size, among, output, depth))
        if params.colsample_bynode < 1:
            among, allowed = allowed, shared_masks("node", width)
            draws.append(draw("node", allowed, node_size, among, output, depth, live))
        return Bound(allowed, draws)

    below_tree = params.colsample_bylevel < 1 or params.colsample_bynode < 1
    return Bound(Columns(tree, at_level if below_tree else None), steps)


def _feature_weights(params: SamplingParams, features: int, backend: Backend) -> Array | None:
    if params.feature_weights is None:
        return None
    if len(params.feature_weights) != features:
        raise UserError(
            f"sampling.feature_weights has {len(params.feature_weights)} weights, but the data has "
            f"{features} features. Give one for each."
        )
    # With the floor, features of weight 0 fill the places that the others cannot.
    return backend.to_device(np.maximum(params.feature_weights, _LEAST_WEIGHT), np.float64)
