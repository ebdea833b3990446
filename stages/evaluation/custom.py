"""A user's metrics, written as NumPy functions and run on the host."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from stages.core.errors import UserError
from stages.core.imported import targets_on_host
from stages.core.stage import Array, Step
from stages.core.types import Targets
from stages.evaluation.metric import Metric, MetricName, Subject
from stages.objective.labels import check_finite

ByQuery = Callable[[np.ndarray, int | None], float]
ByRow = Callable[[np.ndarray, Targets], Any]


def query_metric(*, higher_is_better: bool) -> Callable[[ByQuery], Metric]:
    """For `function(labels, k) -> float`: a query's labels in ranked order, and the name's @k."""

    def describe(function: ByQuery) -> Metric:
        def bind(values: Array, subject: Subject, name: MetricName) -> list[Step]:
            if name.minus:
                raise UserError(
                    f"metrics: {name.text} has its own rule for a query with no relevant row. "
                    "Drop the final -."
                )
            check_finite(subject.targets, name.text)
            backend = subject.backend
            order = subject.shuffled_order if subject.rules.ties == "average" else subject.order
            labels = backend.to_host(subject.targets.labels)
            bounds = list(pairwise(backend.to_host(subject.layout.starts).tolist()))

            def step() -> None:
                ranked = labels[backend.to_host(order)]
                found = [function(ranked[start:end], name.cutoff) for start, end in bounds]
                backend.assign(values, _numbers(found, len(bounds), name, "a number"))

            return [step]

        return Metric(bind, higher_is_better, by_query=True, capturable=False)

    return describe


def row_metric(*, higher_is_better: bool) -> Callable[[ByRow], Metric]:
    """For `function(margins, targets)`, which gives a value for each row, or one for them all.

    `margins` is (rows,), or (rows, outputs) where there are several.
    """

    def describe(function: ByRow) -> Metric:
        def bind(values: Array, subject: Subject, name: MetricName) -> list[Step]:
            check_finite(subject.targets, name.text)
            backend = subject.backend
            targets = targets_on_host(subject.targets, backend)

            def step() -> None:
                margins = backend.to_host(subject.margins).copy()
                found = function(margins[0] if len(margins) == 1 else margins.T, targets)
                wanted = "a number, or one for each row"
                backend.assign(values, _numbers(found, targets.rows, name, wanted))

            return [step]

        return Metric(bind, higher_is_better, by_query=False, capturable=False)

    return describe


def _numbers(found: Any, count: int, name: MetricName, wanted: str) -> np.ndarray:
    numbers = np.asarray(found)
    if numbers.dtype.kind not in "biuf" or numbers.shape not in ((), (count,)):
        raise UserError(f"metrics: {name.text} must return {wanted}.")
    if np.isnan(numbers).any():
        raise UserError(f"metrics: {name.text} returned NaN. Give it a value for that case.")
    return np.full(count, numbers, np.float64)
