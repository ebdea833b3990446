"""Row sampling: uniform, by whole queries, or by the size of the gradient."""

from dataclasses import replace

import numpy as np

from stages.core.backend import Backend, Grid
from stages.core.backend.base import ceil_div
from stages.core.errors import UserError
from stages.core.rng import Streams
from stages.core.stage import Bound, Clock, Step
from stages.core.types import Gradients, Sample, Targets
from stages.sampling.params import SamplingParams

_COINS = "stages.sampling.bernoulli"
_IMPORTANCE = "stages.sampling.importance"
# As in importance.cu.
_DIGITS = 256
_DIGIT_SHIFTS = (23, 16, 8, 0)
_MOST_ROWS_PER_BLOCK = 1 << 19


def sample_rows(
    gradients: Gradients,
    targets: Targets,
    params: SamplingParams,
    backend: Backend,
    clock: Clock,
    streams: Streams,
) -> Bound[Sample]:
    """Draws each tree's rows. Tree growth leaves out those with a negative hessian as well."""
    if params.subsample == 1:
        return Bound(Sample(gradients))
    if params.sampling_method == "gradient_based":
        return _by_gradient(gradients, targets, params.subsample, backend, clock, streams)
    outputs, rows, _ = gradients.pairs.shape
    kept = backend.empty((outputs, rows), np.uint8)
    if params.sampling_method == "uniform":
        step = backend.bind(
            f"{_COINS}.mask_rows",
            backend.cover(rows, cost=4 * outputs),
            *(kept, outputs, rows, params.subsample),
            *(streams.key("sampling.rows"), clock.round, targets.first_row),
        )
    elif targets.queries is None:
        raise UserError(
            f"sampling.sampling_method=query needs query ids, and {targets.source} has none. "
            "Give them, or use uniform."
        )
    else:
        queries = len(targets.queries)
        step = backend.bind(
            f"{_COINS}.mask_queries",
            backend.cover(queries * 32, cost=outputs),
            *(kept, outputs, rows, backend.to_device(targets.queries.starts, np.int64), queries),
            *(params.subsample, streams.key("sampling.queries"), clock.round, targets.first_query),
        )
    return Bound(Sample(gradients, kept), [step])


def _by_gradient(
    gradients: Gradients,
    targets: Targets,
    subsample: float,
    backend: Backend,
    clock: Clock,
    streams: Streams,
) -> Bound[Sample]:
    """Minimal variance sampling: keeps a row with chance min(1, importance / threshold)."""
    pairs = gradients.pairs
    outputs, rows, _ = pairs.shape
    wanted = max(1, int(backend.peers.total(rows) * subsample))
    importance = backend.empty((outputs, rows), np.int32)
    tallies = backend.zeros((outputs, _DIGITS, 2), np.int64)
    bracket = backend.zeros((outputs, 2), np.int64)
    below = backend.zeros(outputs, np.float64)
    thresholds = backend.zeros(outputs, np.float64)
    weighted = backend.empty(pairs.shape, np.float32)
    kept = backend.empty((outputs, rows), np.uint8)

    each_row = backend.cover(rows, cost=8 * outputs)
    blocks = max(backend.cover(rows // 8, 1024).blocks, ceil_div(rows, _MOST_ROWS_PER_BLOCK))
    steps: list[Step] = [
        backend.bind(f"{_IMPORTANCE}.measure_rows", each_row, pairs, outputs, rows, importance)
    ]
    for known, shift in zip((31, *_DIGIT_SHIFTS), _DIGIT_SHIFTS, strict=False):
        steps += [
            backend.bind(
                f"{_IMPORTANCE}.tally_digits",
                Grid(blocks, 1024, work=2 * outputs * rows),
                *(importance, outputs, rows, bracket, known, shift, tallies),
            ),
            *backend.peers.merge(tallies, "sum"),
            backend.bind(
                f"{_IMPORTANCE}.narrow_threshold",
                Grid(outputs, _DIGITS),
                *(tallies, outputs, wanted, known, shift, bracket, below, thresholds),
            ),
        ]
    steps.append(
        backend.bind(
            f"{_IMPORTANCE}.keep_by_importance",
            each_row,
            *(pairs, importance, outputs, rows, thresholds),
            *(streams.key("sampling.rows"), clock.round, targets.first_row, weighted, kept),
        )
    )
    return Bound(Sample(replace(gradients, pairs=weighted), kept), steps)
