"""The bytes that each kernel must read and write in a round, over all its launches.

Data that stays in the cache can beat a floor drawn from these.
"""

from collections.abc import Callable
from dataclasses import dataclass

from experiments.benchmarks.cases import Scenario
from experiments.benchmarks.workloads import Workload

_SECTOR = 32  # the least that a GPU reads from memory at once
_SCORE, _LABEL, _RANK, _GRADIENT_PAIR, _NODE_ID = 4, 4, 4, 8, 2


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


def _walk(sizes: Sizes) -> float:
    """A row's path reads the expected number of distinct sectors among `depth` random ones."""
    sectors = 4 * sizes.workload.features / _SECTOR
    touched = sectors * (1 - (1 - 1 / sectors) ** sizes.depth)
    return sizes.valid_rows * (touched * _SECTOR + 2 * _SCORE)


BYTES_A_ROUND: dict[str, Callable[[Sizes], float]] = {
    "logistic": lambda sizes: sizes.rows * (_SCORE + _LABEL + _GRADIENT_PAIR),
    "add_pairs": lambda sizes: sizes.rows * (_RANK + _SCORE + _LABEL + _GRADIENT_PAIR),
    "finish_pairs": lambda sizes: sizes.rows * (_RANK + 2 * _GRADIENT_PAIR),
    "toss_rows": lambda sizes: sizes.rows,
    "add_leaf_values": lambda sizes: sizes.rows * (_NODE_ID + 2 * _SCORE),
    "walk_trees": _walk,
}
