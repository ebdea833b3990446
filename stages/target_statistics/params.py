"""The `target_statistics.*` settings."""

import math
from dataclasses import dataclass

from stages.core.errors import UserError


@dataclass(frozen=True)
class TargetStatisticsParams:
    enabled: bool = False
    min_categories: int = 32
    """A categorical column with fewer values keeps its splits on sets."""
    smoothing: float = 10.0
    """How many rows of an average label each category starts with."""
    within_queries: bool = True
    """Whether a ranker's labels count from their query's mean, and not from that of the data."""
    folds: int | None = None
    """In a large column, a row sees the other folds' queries, and not only the earlier ones."""

    def __post_init__(self) -> None:
        if self.min_categories < 1:
            raise UserError(
                f"target_statistics.min_categories must be 1 or more, not {self.min_categories}."
            )
        if self.folds is not None and self.folds < 2:
            raise UserError(
                f"target_statistics.folds must be 2 or more, or null, not {self.folds}."
            )
        if not 0 < self.smoothing < math.inf:
            raise UserError(f"target_statistics.smoothing must be above 0, not {self.smoothing}.")
