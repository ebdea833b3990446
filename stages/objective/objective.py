"""What an entry in the table of objectives provides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Context
from typing import Any, TypeAlias

import numpy as np

from stages.core.backend import Backend
from stages.core.rng import Streams
from stages.core.stage import Array, Clock, Step
from stages.core.types import LabelKind, Targets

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
    state: dict[str, Array] = field(default_factory=dict)
    """Where the objective lists the buffers that one round leaves for the next."""
    intercept: np.ndarray = field(default_factory=lambda: np.zeros(1, np.float32))
    """float32 (outputs,): the margins before any tree, unless the rows have base margins."""


@dataclass(frozen=True)
class Objective:
    """A loss and its traits. Nothing is read from its name."""

    defaults: Options
    """The options that are its own. Setting another objective's is an error."""
    check_labels: Callable[[Targets, Options], None]
    base_score: Callable[[Targets, Options, Backend], float | Sequence[float]]
    """The best constant for each output: as a prediction, or as a margin under softmax."""
    bind: Callable[[Problem], Sequence[Step]]
    default_metric: Callable[[Options], str]
    link: str = "identity"
    """How a margin becomes a prediction: identity, logistic, log or softmax."""
    ranks: bool = False
    """Whether it learns from queries, and so from their weights."""
    outputs: Callable[[Options], int] = lambda options: 1
    leaf_quantiles: Callable[[Options], Sequence[float]] = lambda options: ()
    """For built-in objectives: by output, the quantile of residuals that replaces each leaf."""
    capturable: bool = True
    """False if its steps do more than launch kernels."""
    labels: LabelKind = "numbers"
