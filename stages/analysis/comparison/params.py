"""The `compare.*` settings."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

from stages.core.errors import UserError

Requirement: TypeAlias = Literal["better", "no_worse"]


@dataclass(frozen=True)
class CompareParams:
    """docs/comparing.md describes each setting."""

    split: Literal["auto", "test", "valid", "held_out", "train"] = "auto"
    confidence: float = 0.95
    draws: int = 10_000
    top: int = 5
    other_features: bool = False
    depth: int = 5
    min_queries: int = 20
    require: Requirement | None = None
    margin: float = 0.0
    segment_require: Requirement | None = None
    segment_margin: float | None = None

    def __post_init__(self) -> None:
        if not 0 < self.confidence < 1:
            raise UserError(f"compare.confidence must be between 0 and 1, not {self.confidence}.")
        for key, least in ("draws", 100), ("depth", 1), ("min_queries", 2):
            if (value := getattr(self, key)) < least:
                raise UserError(f"compare.{key} must be at least {least}, not {value}.")
        for key in "top", "margin", "segment_margin":
            if not 0 <= (value := getattr(self, key) or 0) < math.inf:
                raise UserError(f"compare.{key} must be 0 or more, not {value}.")
        if self.margin and not self.is_gated:
            raise UserError("compare.margin has no effect without compare.require. Set that too.")
        if self.segment_margin is not None and self.segment_require is None:
            raise UserError(
                "compare.segment_margin has no effect without compare.segment_require. "
                "Set that too."
            )

    @property
    def is_gated(self) -> bool:
        return bool(self.require or self.segment_require)
