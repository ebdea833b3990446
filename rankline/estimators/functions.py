"""A user's function as the objective or the metric, called as XGBoost's estimators call it."""

import inspect
import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.imported import targets_on_host
from stages.core.stage import Bound
from stages.core.types import Dataset, Gradients, Scores, Targets, Task
from stages.model.link import apply_link
from stages.objective import link_of
from stages.objective.labels import LARGEST

# By whether higher is better, the words that suggest so in a function's name.
_SUGGESTS = {
    True: re.compile("score|accura|recall|precision|mrr|dcg|auc|hit|corr|f1|r2", re.IGNORECASE),
    False: re.compile("loss|error|cost|regret|deviance|mse|msle|mae|mape", re.IGNORECASE),
}


def name_of(function: Callable[..., Any]) -> str:
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__))


def function_gradients(
    function: Callable[..., Any], scores: Scores, data: Dataset, backend: Backend
) -> Bound[Gradients]:
    """`function(y_true, margins)` gives gradients and hessians, for rows in input order.

    It gets `qid` and `sample_weight` if it names them. If not, the weights are applied here.
    """
    targets, (outputs, rows) = targets_on_host(data.targets, backend), scores.margins.shape
    assert targets.labels is not None
    assert targets.queries is not None
    places = np.arange(rows) if targets.input_rows is None else targets.input_rows
    by_input, sizes = places.argsort(), np.diff(targets.queries.starts)
    weights = targets.weights
    if targets.queries.weights is not None:
        weights = targets.queries.weights.repeat(sizes) * (1 if weights is None else weights)
    ids = np.arange(len(sizes)) if targets.queries.ids is None else targets.queries.ids
    offered = {"sample_weight": weights, "qid": ids.repeat(sizes)}
    wanted = inspect.signature(function).parameters
    named = {k: v if v is None else v[by_input] for k, v in offered.items() if k in wanted}
    labels = targets.labels[by_input]
    shape = (rows,) if outputs == 1 else (rows, outputs)
    pairs = backend.empty((outputs, rows, 2), np.float32)

    def step() -> None:
        margins = backend.to_host(scores.margins).T[by_input].reshape(shape)
        given = function(labels.copy(), margins, **named)
        fitting = [(rows * outputs,), (rows, outputs)]
        if not (isinstance(given, tuple | list) and len(given) == 2) or any(
            np.shape(part) not in fitting for part in given
        ):
            raise UserError(
                f"The objective {name_of(function)} must return (gradients, hessians), each of "
                f"shape {shape}."
            )
        values = np.stack([np.reshape(part, (rows, outputs))[places].T for part in given], axis=-1)
        if weights is not None and "sample_weight" not in named:
            values = values * weights[:, None]
        if not (abs(values) <= LARGEST).all():
            raise UserError(
                f"The objective {name_of(function)} returned a gradient or hessian that is not a "
                "finite float32."
            )
        # The GPU would flush subnormals, and the CPU would not.
        backend.assign(pairs, np.where(abs(values) < 1e-30, 0, values))

    return Bound(Gradients(pairs), [step], capturable=False)


class FunctionMetric:
    """`function(y_true, y_pred)` on one data set: on all its rows, or on each query's."""

    def __init__(
        self,
        function: Callable[..., float],
        targets: Targets,
        task: Task | None,
        by_query: bool,
        backend: Backend,
    ) -> None:
        """Without a `task`, the function is given margins."""
        self._function, self._task, self._backend = function, task, backend
        self._targets, self._by_query = targets_on_host(targets, backend), by_query

    def __call__(self, scores: Scores) -> float:
        return self._of(self._predictions(scores))

    def higher_is_better(self, scores: Scores, presumed: bool) -> bool:
        """If its name casts doubt on `presumed`, the function is tried.

        It is given the predictions dealt out in the labels' order, and then in the opposite one.
        """
        if not _SUGGESTS[not presumed].search(name_of(self._function)):
            return presumed
        labels, values = self._targets.labels, self._predictions(scores)
        assert labels is not None
        if len(values) == 1 or (self._task and link_of(self._task) != "softmax"):
            places = labels.argsort(kind="stable").argsort()
            best, worst = np.sort(values)[:, places], np.sort(values)[:, ::-1][:, places]
        else:
            # A row's highest value goes to its class, and then to the next class.
            turns = np.arange(len(values))[:, None] - labels.astype(np.int64) - 1
            best, worst = (
                np.take_along_axis(np.sort(values, axis=0), (turns - off) % len(values), axis=0)
                for off in (0, 1)
            )
        gap = self._of(best) - self._of(worst)
        return gap > 0 if gap else not presumed

    def _predictions(self, scores: Scores) -> np.ndarray:
        """(outputs, rows), on the host."""
        task, backend = self._task, self._backend
        values = scores.margins if task is None else apply_link(scores, task, backend)
        return backend.to_host(values).copy()

    def _of(self, values: np.ndarray) -> float:
        targets = self._targets
        assert targets.labels is not None
        assert targets.queries is not None
        labels = targets.labels.copy()
        predicted = values[0] if len(values) == 1 else values.T
        if self._by_query:
            # As in XGBoost, a query of one row scores 1: most such functions would refuse it.
            each = [
                self._number(labels[start:end], predicted[start:end]) if end - start > 1 else 1.0
                for start, end in pairwise(targets.queries.starts.tolist())
            ]
            return float(np.average(each, weights=targets.queries.weights))
        weighted = {} if targets.weights is None else {"sample_weight": targets.weights}
        return self._number(labels, predicted, **weighted)

    def _number(self, *arguments: Any, **named: Any) -> float:
        found = np.asarray(self._function(*arguments, **named))
        if found.shape or found.dtype.kind not in "biuf" or np.isnan(found):
            raise UserError(
                f"The eval_metric {name_of(self._function)} must return one number for "
                f"{self._targets.source}, not {found}."
            )
        return float(found)
