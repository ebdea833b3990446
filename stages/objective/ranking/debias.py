"""Position debiasing: how much each position flatters a click, and a miss, learnt as we go."""

from dataclasses import dataclass

import numpy as np

from stages.core.ranking import QueryLayout
from stages.core.stage import Step, Tap
from stages.core.types import Model
from stages.objective.objective import Problem
from stages.objective.ranking.structs import BiasTables

_KERNELS = "stages.objective.ranking.debias"
_TRACKED_UNDER_MEAN = 32
_NO_POSITIONS = (2**31, -(2**31))
_STATE = "position_bias"
_POSITIONS_PRINTED = 10


class PositionBias:
    """Positions come from the data's column, counted from its smallest, or from input order."""

    def __init__(self, problem: Problem, layout: QueryLayout) -> None:
        backend, options, given = problem.backend, problem.options, problem.targets.positions
        if given is None:
            positions, shown = backend.empty(layout.rows, np.int32), layout.largest
            chunks = (layout.chunks, len(layout.chunks))
            backend.run(f"{_KERNELS}.number_rows", layout.by_chunk(1), positions, *chunks)
        else:
            low, high = (int(given.min()), int(given.max())) if layout.rows else _NO_POSITIONS
            low, high = -backend.peers.most(-low), backend.peers.most(high)
            positions, shown = given - np.int32(low), high - low + 1
        drawn = options["lambdarank_pair_method"] == "mean"
        most = _TRACKED_UNDER_MEAN if drawn else options["lambdarank_num_pair_per_sample"]
        tracked = min(most, shown)
        bias = problem.state[_STATE] = backend.to_device(np.ones((2, tracked)))
        self.tables = BiasTables(bias, positions, tracked)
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
                *(totals, peak, self.costs, positions, layout.rows, tracked),
            ),
            *backend.peers.merge(totals, "sum"),
            backend.bind(
                f"{_KERNELS}.update_bias",
                backend.cover(2 * tracked),
                *(bias, totals, peak, tracked, 1 / (1 + options["lambdarank_bias_norm"])),
            ),
        ]


def bias_tap(problem: Problem) -> Tap[list[list[float]]] | None:
    bias = problem.state.get(_STATE)
    return None if bias is None else Tap((bias,), np.ndarray.tolist)


@dataclass(frozen=True)
class LearntBias:
    """By position: how readily a row is clicked, or passed over, against one shown first."""

    clicks: list[float]
    misses: list[float]
    text: str


def learnt_bias(history: list[list[list[float]]], model: Model) -> LearntBias | None:
    """The position bias as it stood after the last round that the model uses."""
    if not history:
        return None
    clicks, misses = history[-1 if model.best_round is None else model.best_round]
    more = " ..." if len(clicks) > _POSITIONS_PRINTED else ""
    return LearntBias(
        clicks, misses, " ".join(f"{b:.2f}" for b in clicks[:_POSITIONS_PRINTED]) + more
    )
