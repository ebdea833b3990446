"""The `compare.*` settings."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

from stages.core.errors import UserError
from stages.evaluation import parse_metric

Requirement: TypeAlias = Literal["better", "no_worse"]
_MOST_DRAWS = 1_000_000


@dataclass(frozen=True)
class Guardrail:
    margin: float = 0.0
    metric: str | None = None
    """The comparison's first ranking metric, if unset."""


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
    features: tuple[str, ...] = ()
    show: tuple[str, ...] = ()
    position_bias: Literal["auto", "none"] | tuple[float, ...] = "auto"
    guardrails: dict[str, Guardrail | None] | None = None

    def __post_init__(self) -> None:
        if not 0 < self.confidence < 1:
            raise UserError(f"compare.confidence must be between 0 and 1, not {self.confidence}.")
        for key, least in ("draws", 100), ("depth", 1), ("min_queries", 2):
            if (value := getattr(self, key)) < least:
                raise UserError(f"compare.{key} must be at least {least}, not {value}.")
        if self.draws > _MOST_DRAWS:
            raise UserError(f"compare.draws must be at most {_MOST_DRAWS:,}, not {self.draws:,}.")
        curve = self.position_bias
        if isinstance(curve, tuple) and not (curve and all(0 < each < math.inf for each in curve)):
            raise UserError(
                "compare.position_bias must be auto, none, or the attention at each position, all "
                f"above 0, such as [1,0.6,0.4]; not {list(curve)}."
            )
        for name, rail in self.rails.items():
            if not 0 <= rail.margin < math.inf:
                raise UserError(f"compare.guardrails: the margin of {name} must be 0 or more.")
            if rail.metric is not None and not parse_metric(rail.metric).metric.by_query:
                raise UserError(
                    f"compare.guardrails: give {name} a ranking metric, such as dcg@10."
                )
        for key in "top", "margin", "segment_margin":
            if not 0 <= (value := getattr(self, key) or 0) < math.inf:
                raise UserError(f"compare.{key} must be 0 or more, not {value}.")
        if self.margin and not (self.require or self.segment_require):
            raise UserError("compare.margin has no effect without compare.require. Set that too.")
        if self.segment_margin is not None and self.segment_require is None:
            raise UserError(
                "compare.segment_margin has no effect without compare.segment_require. "
                "Set that too."
            )

    @property
    def is_gated(self) -> bool:
        return bool(self.require or self.segment_require or self.guardrails)

    @property
    def rails(self) -> dict[str, Guardrail]:
        return {name: rail or Guardrail() for name, rail in (self.guardrails or {}).items()}


def no_gate(params: CompareParams) -> str | None:
    """For a pipeline that reads `compare` only to keep the guardrails out of the features."""
    if not (params.require or params.segment_require):
        return None
    return "This pipeline has no gate. Give two such runs to pipeline=compare for one."


def guardrail_columns(params: CompareParams) -> tuple[str, ...] | None:
    return tuple(params.rails) or None
