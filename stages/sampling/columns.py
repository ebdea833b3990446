"""Feature sampling: a tree's set from all features, a level's from that, a node's from that."""

from functools import cache

import numpy as np

from stages.core.backend import Backend, Grid
from stages.core.errors import UserError
from stages.core.names import suggestion
from stages.core.rng import Streams
from stages.core.stage import Array, Bound, Clock, Step
from stages.core.types import Columns, Cuts, Pages, Schema, Task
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
    schema: Schema | None = None,
) -> Bound[Columns]:
    """Draws without replacement, each draw in proportion to `feature_weights`.

    A relative feature has its source's weight, and is left out with it.
    """
    features, outputs = pages.features, task.outputs
    weights = _feature_weights(params, pages.cuts, backend)
    members = _members(params, schema, pages.cuts)
    tree_size = subset_size(params.colsample_bytree, features if members is None else len(members))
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
    if members is not None:
        is_member = np.isin(np.arange(features), members)
        tree = backend.to_device(np.tile(members, (outputs, 1)), np.int32)
        tree_masks = backend.to_device(np.tile(is_member, (outputs, 1)), np.uint8)
    if params.colsample_bytree < 1:
        among = None if tree_masks is None else tree_masks[:1]
        tree = backend.empty((outputs, tree_size), np.int32)
        tree_masks = backend.empty((outputs, features), np.uint8)
        steps = [
            draw("tree", tree_masks, tree_size, among),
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


def _members(params: SamplingParams, schema: Schema | None, cuts: Cuts) -> list[int] | None:
    """The places of `sampling.features`, ascending."""
    if params.features is None:
        return None
    places = {name: place for place, name in enumerate(schema.names if schema else ())}
    for name in (name for name in params.features if name not in places):
        hint = suggestion(name, places)
        raise UserError(f"sampling.features: there is no feature {name!r}. {hint}")
    chosen = [places[name] for name in params.features]
    return np.flatnonzero(np.isin(cuts.sources, chosen)).tolist()


def _feature_weights(params: SamplingParams, cuts: Cuts, backend: Backend) -> Array | None:
    if params.feature_weights is None:
        return None
    if len(params.feature_weights) != (features := cuts.plain_features):
        raise UserError(
            f"sampling.feature_weights has {len(params.feature_weights)} weights, but the data has "
            f"{features} features. Give one for each."
        )
    # With the floor, features of weight 0 fill the places that the others cannot.
    weights = np.maximum(params.feature_weights, _LEAST_WEIGHT)
    return backend.to_device(weights[cuts.sources], np.float64)
