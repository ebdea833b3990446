"""What a pipeline's `search` section gives the engine's tuner."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`, both included. They are whole if the ends and step are."""

    low: int | float
    high: int | float
    log: bool = False
    step: int | float | None = None


@dataclass(frozen=True)
class Search:
    """Settings are named by their dotted config keys."""

    space: dict[str, Range | tuple[Any, ...]]
    """A tuple lists choices."""
    first: tuple[dict[str, Any], ...]
    """Points to try before any is drawn. What one leaves out is drawn."""
    fixed: dict[str, Any]
    """What every trial sets, and the winner's run does not."""
    splits: tuple[Any, ...]
    """A trial trains on each. The pipeline says which nodes a split's fields stand in for."""
    weights: tuple[float, ...]
    """Each split's share in a trial's score."""
    description: str
    """What the trials are scored on, for the terminal."""
    metric: str
    higher_is_better: bool
    smoothing: float
    """A number of rounds is judged by the mean over this last share of them, or by the last."""
    trials: int | None
    seconds: float | None
    max_rounds: int
    patience: int
    at_once: int
    """The most trials under way at once, on any device."""
    seed: int


@dataclass(frozen=True)
class Verdict:
    """The winner beside the starting settings."""

    figures: Any
    text: str


@dataclass(frozen=True)
class Proposal:
    """What a search that asks for its own trials has chosen."""

    settings: dict[str, Any]
    figures: dict[str, Any]
    text: str
