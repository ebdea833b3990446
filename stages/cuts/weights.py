"""Row weights as integers, whose sums do not depend on their order."""

import math

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.stage import Array
from stages.core.types import Targets
from stages.cuts.combine import Combine, alone

_WEIGHT_BITS = 31  # leaves room in an int64 for the sum over 2**32 rows


def integer_weights(targets: Targets, backend: Backend, combine: Combine = alone) -> Array | None:
    """int64 (rows,): each row's weight times its query's, or None if there are neither.

    The scale is a power of two. Rounding is upwards, so that only a weight of 0 becomes 0.
    """
    xp, queries = backend.xp, targets.queries
    factors = [] if targets.weights is None else [targets.weights]
    if queries is not None and queries.weights is not None:
        ends = backend.to_device(queries.starts[1:], np.int64)
        query_of_row = xp.searchsorted(ends, xp.arange(targets.rows), side="right")
        factors.append(backend.to_device(queries.weights, np.float32)[query_of_row])
    if not factors:
        return None
    weights = xp.ones(targets.rows, np.float64)
    for factor in factors:
        # The GPU reads float32 subnormals as 0, so the CPU does too.
        weights *= xp.where(xp.abs(factor) < np.finfo(np.float32).tiny, np.float32(0), factor)
        if not (xp.isfinite(weights) & (weights >= 0)).all():
            raise UserError(f"{targets.source}: weights must be finite and not negative.")
    # The bits of floats that are not negative sort as the floats do.
    greatest = np.array([abs(float(weights.max())) if targets.rows else 0.0]).view(np.int64)
    greatest = backend.to_host(combine(backend.to_device(greatest), "max"))
    scale = 2.0 ** (_WEIGHT_BITS - math.frexp(greatest.view(np.float64)[0])[1])
    return xp.ceil(weights * scale).astype(np.int64)
