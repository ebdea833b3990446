"""Position debiasing: how much each position flatters a click, and a miss, learnt as we go."""

import numpy as np

from pipelines.stage import Step
from stages.objective.objective import Problem
from stages.ranking import QueryLayout

_KERNELS = "stages.objective.debias"
_TRACKED_UNDER_MEAN = 32
_NO_POSITIONS = (2**31, -(2**31))


class PositionBias:
    """Positions come from the data's column, counted from its smallest, or from input order."""

    def __init__(self, problem: Problem, layout: QueryLayout) -> None:
        backend, options, given = problem.backend, problem.options, problem.targets.positions
        if given is None:
            self.positions, shown = backend.empty(layout.rows, np.int32), layout.largest
            chunks = (layout.chunks, len(layout.chunks))
            backend.run(f"{_KERNELS}.number_rows", layout.by_chunk(1), self.positions, *chunks)
        else:
            low, high = (int(given.min()), int(given.max())) if layout.rows else _NO_POSITIONS
            low, high = -backend.peers.most(-low), backend.peers.most(high)
            self.positions, shown = given - np.int32(low), high - low + 1
        drawn = options["lambdarank_pair_method"] == "mean"
        most = _TRACKED_UNDER_MEAN if drawn else options["lambdarank_num_pair_per_sample"]
        self.tracked = tracked = min(most, shown)
        self.bias = problem.state["position_bias"] = backend.to_device(np.ones((2, tracked)))
        self.costs = backend.empty((layout.rows, 2), np.float64)

        peak, totals = backend.zeros(1, np.int64), backend.zeros((2, tracked, 2), np.int64)
        by_cost = backend.cover(2 * layout.rows)
        self.update: list[Step] = [
            backend.clear(peak),
            backend.clear(totals),
            backend.bind(f"{_KERNELS}.find_peak", by_cost, peak, self.costs, layout.rows),
            *backend.peers.merge(peak, "max"),
            backend.bind(
                f"{_KERNELS}.add_costs",
                by_cost,
                *(totals, peak, self.costs, self.positions, layout.rows, tracked),
            ),
            *backend.peers.merge(totals, "sum"),
            backend.bind(
                f"{_KERNELS}.update_bias",
                backend.cover(2 * tracked),
                *(self.bias, totals, peak, tracked, 1 / (1 + options["lambdarank_bias_norm"])),
            ),
        ]
