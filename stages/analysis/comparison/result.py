"""What a comparison finds, and its file."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from stages.core.errors import UserError
from stages.core.store import read_json, write_json
from stages.model.plain import from_plain

# A field that is added has a default, and so needs no new version.
FORMAT_VERSION = 1
URGENCY = ("worse", "lower", "higher", "better", "unclear", "same", "too_few")
"""The outcomes of segments, in the order in which they are shown."""


@dataclass(frozen=True)
class MetricDifference:
    model: float
    baseline: float
    difference: float
    """The model's value less the baseline's."""
    interval: tuple[float, float] | None = None
    p_value: float | None = None
    gains: int | None = None
    losses: int | None = None
    ties: int | None = None
    units: int | None = None
    """How many independent units the interval rests on."""
    grouping: str | None = None
    """The column, or the likeness, that joined queries into those."""
    idle: float = 0.0
    """The share of the queries on which no order matters, such as those of one row."""


@dataclass(frozen=True)
class Reason:
    """A feature that lifts a rival over a relevant row."""

    feature: str
    lead: float
    """How much more it contributes to the rival's score than to the row's."""
    value: str
    rival_value: str


@dataclass(frozen=True)
class Rival:
    """A less relevant row that the model puts above a relevant one, or level with it."""

    doc: str
    rank: int
    is_tied: bool
    reasons: tuple[Reason, ...]
    """The largest first. There are none where the model is only given as scores."""


@dataclass(frozen=True)
class Result:
    """A row, as one of the two rankers shows it."""

    doc: str
    label: float
    score: float
    other_rank: int | None
    """Where the other ranker puts it, from 1. None if it is not among that one's results."""
    rank: int | None = None
    other_score: float | None = None
    texts: dict[str, str] | None = None
    """By column of `compare.show`."""
    rival: Rival | None = None


@dataclass(frozen=True)
class QueryDifference:
    query: str
    model: float
    baseline: float
    difference: float
    model_top: tuple[Result, ...] | None = None
    baseline_top: tuple[Result, ...] | None = None
    """Best first. None where recorded metrics were compared, which keep no scores."""
    model_lower: tuple[Result, ...] = ()
    """The relevant rows below `model_top`, and their rivals."""
    about: dict[str, str] | None = None
    """By column, its segments, and the texts that all its rows share."""


@dataclass(frozen=True)
class SegmentDifference:
    column: str
    value: str
    queries: int
    metrics: dict[str, MetricDifference]
    adjusted_p_value: float | None
    """Of the verdict's metric, corrected for the number of segments tested."""
    outcome: str
    """As a verdict's, or `too_few`."""
    queries_without_relevant: int = 0


@dataclass(frozen=True)
class Verdict:
    metric: str
    outcome: str
    """`better`, `worse`, `same` or `unclear`; `higher` or `lower` where the good way is unknown."""
    text: str


@dataclass(frozen=True)
class PositionBias:
    source: str
    """`propensity`, `given`, `near ties`, or `bounds` where the log cannot tell."""
    attention: tuple[float, ...] | None
    """At the top positions. Under `bounds`, the fall in click rate."""
    obstacle: str | None = None
    """Why the log cannot tell."""
    turns_at: float | None = None
    """The verdict changes sides where attention is the fall in click rate to this power."""


@dataclass(frozen=True)
class Gate:
    holds: bool
    text: str
    failures: tuple[str, ...]


@dataclass(frozen=True)
class Comparison:
    model: str
    baseline: str
    split: str
    queries: int | None
    """Those that the figures are of: the ones with a relevant row."""
    confidence: float
    config: dict[str, dict[str, Any]] | None
    """By each key that differs, the model's and the baseline's value. None without two runs."""
    metrics: dict[str, MetricDifference]
    query_metric: str | None
    top_gains: tuple[QueryDifference, ...]
    top_losses: tuple[QueryDifference, ...]
    notes: tuple[str, ...]
    verdict: Verdict | None = None
    gate: Gate | None = None
    segments: tuple[SegmentDifference, ...] | None = None
    worst: tuple[QueryDifference, ...] | None = None
    """The queries on which the model does worst, whatever the baseline does."""
    trained_on: str | None = None
    """In words, how much of the compared data the model is known to have trained on."""
    queries_without_relevant: int | None = None
    position_bias: PositionBias | None = None
    at_random: float | None = None
    """`query_metric` for a random order."""
    guardrails: dict[str, dict[str, MetricDifference]] | None = None
    """By column, its one metric."""
    basis: str | None = None
    """What the verdict rests on, in a sentence or two."""


def save_comparison(comparison: Comparison, path: Path) -> None:
    write_json(path, {"version": FORMAT_VERSION, **asdict(comparison)})


def load_comparison(path: Path) -> Comparison:
    stored = read_json(path)
    if (version := stored.pop("version", None)) != FORMAT_VERSION:
        raise UserError(f"{path} has format version {version}; upgrade Rankline.")
    try:
        return from_plain(stored, Comparison, "comparison")
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is damaged: {error}. Compare again.") from error
