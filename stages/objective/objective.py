"""What an entry in the table of objectives provides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Context
from typing import Any, TypeAlias

from pipelines.rng import Streams
from pipelines.stage import Array, Clock, Step
from stages.backend import Backend
from stages.types import Targets

PORTABLE = Context(prec=30)
"""For exp and log on the host: decimal's are correctly rounded, while C libraries differ."""

Options: TypeAlias = Mapping[str, Any]
"""An objective's settings under XGBoost's names, with defaults filled in."""


@dataclass(frozen=True)
class Problem:
    """What an objective's steps read, and the buffer they fill."""

    pairs: Array  # float32 (outputs, rows, 2)
    margins: Array  # float32 (outputs, rows)
    targets: Targets
    options: Options
    backend: Backend
    clock: Clock
    streams: Streams


@dataclass(frozen=True)
class Objective:
    defaults: Options
    """The options that are its own. Setting another objective's is an error."""
    check_labels: Callable[[Targets, Options], None]
    base_score: Callable[[Targets, Options, Backend], float]
    """The best constant prediction, which is a probability under the logistic link."""
    bind: Callable[[Problem], Sequence[Step]]
    default_metric: Callable[[Options], str]
    link: str = "identity"
    """How a margin becomes a prediction: identity or logistic."""
    ranks: bool = False
    """Whether it learns from queries, and so from their weights."""
