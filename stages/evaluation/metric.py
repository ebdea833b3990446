"""What an entry in the table of metrics provides, and what it is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.hashing import random_keys
from stages.core.ranking import QueryLayout, Relevance, lay_out, order_by
from stages.core.stage import Array, Step
from stages.core.types import Judgments, Targets, Task
from stages.evaluation.host_targets import HostTargets
from stages.objective import link_of
from stages.objective.gains import gains_of
from stages.objective.objective import Options
from stages.objective.propensities import with_weighted_gains


@dataclass(frozen=True)
class Rules:
    """The `evaluation.*` settings."""

    ties: str
    relevance_threshold: float | None
    err_max_grade: float


@dataclass
class Subject:
    """The scores being measured. What several metrics need is made once, when first asked for."""

    margins: Array  # float32 (outputs, rows)
    targets: Targets
    task: Task
    rules: Rules
    backend: Backend
    steps: list[Step] = field(default_factory=list)
    """Shared work, which runs before any metric's step."""
    _layout: QueryLayout | None = None
    _weighted: tuple[Targets, Options] | None = None

    @property
    def link(self) -> str:
        return link_of(self.task)

    @property
    def judgments(self) -> Judgments | None:
        """The judgments of `data.qrels`, if any. With them, metrics follow trec_eval's rules."""
        return None if self.targets.queries is None else self.targets.queries.judgments

    @property
    def options(self) -> Options:
        return {**self.task.options, **({"ndcg_exp_gain": False} if self.judgments else {})}

    def scores(self, metric: str) -> Array:
        """float32 (rows,), for a metric that takes one score for each row."""
        if len(self.margins) > 1:
            raise UserError(
                f"metrics: {metric} takes one score for each row, and {self.task.objective} gives "
                f"{len(self.margins)}. Choose another metric."
            )
        return self.margins[0]

    # These two may wait for other workers, and cached_property would hold a lock meanwhile.
    @property
    def weighted(self) -> tuple[Targets, Options]:
        """The gains and query weights that ranking metrics see, after any propensities."""
        given = self.targets, self.options, self.backend
        self._weighted = self._weighted or with_weighted_gains(*given)
        return self._weighted

    @property
    def layout(self) -> QueryLayout:
        self._layout = self._layout or lay_out(self.weighted[0], self.backend)
        return self._layout

    @cached_property
    def relevance(self) -> Relevance:
        gains = gains_of(*self.weighted, self.backend)
        return Relevance(*gains, self.layout, self.backend)

    @cached_property
    def relevant(self) -> Array:
        """uint8 (rows,): whether the label reaches the threshold, or else is 1."""
        labels: Array = self.targets.labels
        return (labels >= np.float32(self.rules.relevance_threshold or 0.5)).astype(np.uint8)

    def count_by_query(self, marks: Array) -> Array:
        """int64 (queries,): how many of each query's rows are marked."""
        before = self.backend.zeros(self.layout.rows + 1, np.int64)
        before[1:] = marks.astype(np.int64).cumsum()
        return before[self.layout.starts[1:]] - before[self.layout.starts[:-1]]

    @cached_property
    def order(self) -> Array:
        """int32 (rows,): each query's rows by descending score, then as the tie rule says."""
        if self.rules.ties == "worst":
            return self._order_with(HostTargets.of(self.targets, self.backend).negated_labels)
        if self.rules.ties == "doc_id":
            return self._order_with(_doc_id_ranks(self.targets))
        order = order_by(self.scores("a ranking metric"), self.layout, self.backend)
        self.steps += order.steps
        return order.output

    @cached_property
    def shuffled_order(self) -> Array:
        """Ties fall at random, which averages them for a metric that sees only one order."""
        rows = self.targets.first_row + np.arange(self.targets.rows)
        return self._order_with((random_keys(rows, 0, "ties") >> np.uint64(40)).astype(np.float32))

    def _order_with(self, tie_breakers: np.ndarray) -> Array:
        """Ties keep the order that they are given in, so they are given highest breaker first."""
        backend, layout, scores = self.backend, self.layout, self.scores("a ranking metric")
        given = order_by(backend.to_device(tie_breakers), layout, backend)
        for step in given.steps:
            step()
        moved, rows = backend.empty(layout.rows, np.float32), backend.empty(layout.rows, np.int32)
        places = order_by(moved, layout, backend)
        self.steps += [
            self._gather(moved, scores, given.output),
            *places.steps,
            self._gather(rows, given.output, places.output),
        ]
        return rows

    def _gather(self, target: Array, source: Array, places: Array) -> Step:
        return self.backend.bind(
            "stages.evaluation.ranked.gather",
            self.backend.cover(len(places)),
            *(target.view(np.uint32), source.view(np.uint32), places, len(places)),
        )


def _doc_id_ranks(targets: Targets) -> np.ndarray:
    """float32 (rows,), in the order of the ids' text. trec_eval puts the last of equals first."""
    if targets.doc_ids is None:
        raise UserError(
            f"evaluation.ties=doc_id needs the document ids of {targets.source}. Set data.doc; "
            "folds and a cluster's workers do not keep them."
        )
    ranks = np.unique(targets.doc_ids, return_inverse=True)[1]
    ranks = ranks if targets.input_rows is None else ranks[targets.input_rows]
    # Positive floats and their bits have the same order.
    return (ranks + (1 << 29)).astype(np.int32).view(np.float32)


@dataclass(frozen=True)
class Metric:
    bind: Callable[[Array, Subject, "MetricName"], Sequence[Step]]
    """Checks the labels, and gives the steps that fill a float64 for each query or each row."""
    higher_is_better: bool
    by_query: bool
    finish: Callable[[float], float] = float
    """From the weighted mean of those values to the metric."""
    binary: bool = False
    """Whether it sees rows as relevant or not, and so obeys `evaluation.relevance_threshold`."""
    capturable: bool = True
    """False if its steps do more than launch kernels."""
    takes_power: bool = False
    """Whether its name ends in a variance power, as `tweedie-nloglik@1.5` does."""


@dataclass(frozen=True)
class MetricName:
    """A parsed name such as `ndcg@10-`."""

    text: str
    """The name as results show it."""
    metric: Metric
    cutoff: int | None = None
    minus: bool = False
    """A query with no relevant row scores 0 instead of 1."""
    power: float | None = None

    def ranks(self, layout: QueryLayout) -> int:
        return min(self.cutoff or layout.largest, layout.largest)
