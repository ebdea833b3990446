"""The bytes that each kernel must read and write in a round, over all its launches.

Data that stays in the cache can beat a floor drawn from these.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from experiments.benchmarks.cases import Scenario
from experiments.benchmarks.workloads import Workload

_SECTOR = 32  # the least that a GPU reads from memory at once
_SCORE, _LABEL, _RANK, _GRADIENT_PAIR, _NODE_ID, _LIMB, _ENTRY = 4, 4, 4, 8, 2, 4, 8
_HISTOGRAM_BYTES_A_FEATURE = 255 * 16
_SMALLER_CHILD = 1 / 3  # the usual share of a level's rows that is built rather than derived


@dataclass(frozen=True)
class Sizes:
    workload: Workload
    scenario: Scenario

    @property
    def rows(self) -> int:
        return self.workload.rows

    @property
    def valid_rows(self) -> int:
        return self.workload.held_out_rows

    @property
    def depth(self) -> int:
        """That of a full, balanced tree."""
        return self.scenario.max_depth or (self.scenario.max_leaves - 1).bit_length()


def _listed_rows(sizes: Sizes) -> float:
    return sizes.rows * sizes.scenario.subsample * _SMALLER_CHILD * (sizes.depth - 1)


def _histograms(sizes: Sizes) -> float:
    """The bytes of the histograms that are built from rows: one for each pair of siblings."""
    features = sizes.workload.features * sizes.scenario.colsample_bytree
    return 2 ** (sizes.depth - 1) * features * _HISTOGRAM_BYTES_A_FEATURE


def _build(sizes: Sizes) -> float:
    features = sizes.workload.features * sizes.scenario.colsample_bytree
    rows = sizes.rows * sizes.scenario.subsample + _listed_rows(sizes)
    return rows * (math.ceil(features / _SECTOR) * _SECTOR + _ENTRY) + _histograms(sizes)


def _route(sizes: Sizes) -> float:
    moving = sizes.depth * sizes.rows * (2 * _NODE_ID + 1)
    return moving + (sizes.depth - 1) * sizes.rows * _LIMB + _listed_rows(sizes) * _ENTRY


def _walk(sizes: Sizes) -> float:
    """A row's path reads the expected number of distinct sectors among `depth` random ones."""
    sectors = 4 * sizes.workload.features / _SECTOR
    touched = sectors * (1 - (1 - 1 / sectors) ** sizes.depth)
    return sizes.valid_rows * (touched * _SECTOR + 2 * _SCORE)


BYTES_A_ROUND: dict[str, Callable[[Sizes], float]] = {
    "logistic": lambda sizes: sizes.rows * (_SCORE + _LABEL + _GRADIENT_PAIR),
    "add_pairs": lambda sizes: sizes.rows * (_RANK + _SCORE + _LABEL + _GRADIENT_PAIR),
    "finish_pairs": lambda sizes: sizes.rows * (_RANK + 2 * _GRADIENT_PAIR),
    "mask_rows": lambda sizes: sizes.rows,
    "sort_runs": lambda sizes: sizes.rows * (_SCORE + _RANK),
    "measure_gradients": lambda sizes: sizes.rows * _GRADIENT_PAIR,
    "quantise_gradients": lambda sizes: sizes.rows * (_GRADIENT_PAIR + _LIMB + _NODE_ID),
    "expand_level": _histograms,
    "build_histograms": _build,
    # Each pair reads its parent and its built child, and all but the last level store the other.
    "find_splits": lambda sizes: 2.5 * _histograms(sizes),
    "route_rows": _route,
    "add_leaf_values": lambda sizes: sizes.rows * (_NODE_ID + 2 * _SCORE),
    "walk_trees": _walk,
}
