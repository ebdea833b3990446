"""What an entry in the table of metrics provides, and what it is given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from pipelines.stage import Array, Step
from stages.backend import Backend
from stages.objective import OBJECTIVES
from stages.ranking import QueryLayout, Relevance, lay_out, order_by
from stages.types import Targets, Task


@dataclass
class Subject:
    """The scores being measured. What several metrics need is made once, when first asked for."""

    margins: Array  # float32 (outputs, rows)
    targets: Targets
    task: Task
    backend: Backend
    steps: list[Step] = field(default_factory=list)
    """Shared work, which runs before any metric's step."""

    @property
    def link(self) -> str:
        return OBJECTIVES[self.task.objective].link

    @property
    def exponential_gain(self) -> bool:
        return bool(self.task.options.get("ndcg_exp_gain", True))

    @cached_property
    def layout(self) -> QueryLayout:
        return lay_out(self.targets, self.backend)

    @cached_property
    def relevance(self) -> Relevance:
        return Relevance(self.targets.labels, self.exponential_gain, self.layout, self.backend)

    @cached_property
    def order(self) -> Array:
        """int32 (rows,): each query's rows by descending score."""
        order = order_by(self.margins[0], self.layout, self.backend)
        self.steps += order.steps
        return order.output


@dataclass(frozen=True)
class Metric:
    bind: Callable[[Array, Subject, "MetricName"], Step]
    """Checks the labels, and gives the step that fills a float64 for each query or each row."""
    higher_is_better: bool
    by_query: bool
    finish: Callable[[float], float] = float
    """From the weighted mean of those values to the metric."""


@dataclass(frozen=True)
class MetricName:
    """A parsed name such as `ndcg@10-`."""

    text: str
    """As results show it."""
    metric: Metric
    cutoff: int | None = None
    minus: bool = False
    """A query with no relevant row scores 0 instead of 1."""

    def ranks(self, layout: QueryLayout) -> int:
        return min(self.cutoff or layout.largest, layout.largest)
