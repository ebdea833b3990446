"""Callbacks for the estimators, with XGBoost's names and meanings. XGBoost's own work too."""

import os
import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from stages.core.errors import UserError
from stages.core.names import suggestion
from stages.core.params import converted

__all__ = [
    "EarlyStopping",
    "EvaluationMonitor",
    "LearningRateScheduler",
    "TrainingCallback",
    "TrainingCheckPoint",
]

EvalsLog = dict[str, dict[str, list[float]]]
"""For `validation_0` and so on, each metric after each round."""


class TrainingCallback:
    """The base of a callback. Override any of its methods.

    Each is given the `model` so far, which has the methods of `LoadedModel`, and from XGBoost's
    booster `set_param` for the learning rate, `set_attr`, `attr` and `model[:end]`.
    """

    def before_training(self, model: Any) -> Any:
        """Called before the first round.

        Args:
            model: The model, which has no trees unless the fit continues one.

        Returns:
            That model.
        """
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        """Called before each round.

        Args:
            model: The model so far.
            epoch: The round, counted from 0 within this fit.
            evals_log: As `evals_result` gives it, for the rounds that have finished.

        Returns:
            True to stop the fit.
        """
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        """Called after each round.

        Args:
            model, epoch, evals_log: As in `before_iteration`.

        Returns:
            True to stop the fit.
        """
        return False

    def after_training(self, model: Any) -> Any:
        """Called after the last round.

        Args:
            model: The finished model.

        Returns:
            The model to keep: that one, or `model[:end]`.
        """
        return model


class LearningRateScheduler(TrainingCallback):
    """Changes the learning rate from round to round.

    As in XGBoost, rate `i` is set after round `i`, so the first round has the estimator's own.

    Args:
        learning_rates: A function of the round, or a list with a rate for each.

    Raises:
        UserError: During the fit, if the list runs out or a rate is negative.
    """

    def __init__(self, learning_rates: Callable[[int], float] | Sequence[float]) -> None:
        if not (callable(learning_rates) or hasattr(learning_rates, "__len__")):
            raise UserError(f"learning_rates must be a function or a list, not {learning_rates!r}.")
        self.learning_rates = learning_rates

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        rates = self.learning_rates
        if not callable(rates) and epoch >= len(rates):
            raise UserError(f"learning_rates ends after {len(rates)} rounds. Give one for each.")
        model.set_param("learning_rate", rates(epoch) if callable(rates) else rates[epoch])
        return False


class EarlyStopping(TrainingCallback):
    """Stops the fit once a metric has stopped improving. Predictions then end at the best round.

    Args:
        rounds: How many rounds to wait for a better value.
        metric_name, data_name: What to watch. By default, the last metric of the last set.
        maximize: Whether higher is better. A built-in metric knows. As in XGBoost, a function is
            minimised unless its name starts with `auc`, `map`, `ndcg` or `pre`; but one whose name
            suggests otherwise, such as `r2_score`, is tried.
        save_best: Whether to drop the trees after the best round.
        min_delta: By how much a value must beat the best.

    Raises:
        UserError: If `rounds` is under 1 or `min_delta` negative; or during the fit, if there is
            no such set or metric.
    """

    def __init__(
        self,
        *,
        rounds: int,
        metric_name: str | None = None,
        data_name: str | None = None,
        maximize: bool | None = None,
        save_best: bool = False,
        min_delta: float = 0.0,
    ) -> None:
        if not (rounds >= 1 and min_delta >= 0):
            raise UserError("EarlyStopping needs rounds of at least 1, and min_delta of 0 or more.")
        self.rounds, self.metric_name, self.data_name = rounds, metric_name, data_name
        self.maximize, self.save_best, self.min_delta = maximize, save_best, min_delta

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        if not evals_log:
            raise UserError("EarlyStopping needs data to watch. Give fit an eval_set.")
        data = _chosen("data_name", self.data_name, evals_log)
        metric = _chosen("metric_name", self.metric_name, evals_log[data])
        scores = evals_log[data][metric]
        if epoch == 0:
            rises = model.higher_is_better(metric, data) if self.maximize is None else self.maximize
            self._sign, self._best = (1 if rises else -1), 0
        elif self._sign * scores[-1] - self.min_delta > self._sign * scores[self._best]:
            self._best = epoch
        best, score = self._best, scores[self._best]
        start = model.starting_metrics.get(data, {}).get(metric)
        if start is not None and self._sign * start > self._sign * score:
            best, score = -1, start
        model.set_attr(best_iteration=model.earlier_rounds + best, best_score=score)
        return epoch - self._best >= self.rounds

    def after_training(self, model: Any) -> Any:
        has_best = self.save_best and model.attr("best_iteration") is not None
        return model[: model.best_iteration + 1] if has_best else model


class EvaluationMonitor(TrainingCallback):
    """Reports the metrics during the fit, and after its last round.

    Args:
        period: The rounds between reports.
        logger: Takes each line.

    Raises:
        UserError: If `period` is under 1.
    """

    def __init__(self, *, period: int = 1, logger: Callable[[str], None] = print) -> None:
        self.period, self.logger = _positive("period", period), logger
        self._unreported: str | None = None

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        cells = [
            f"{name}-{metric}:{values[epoch]:.5f}"
            for name, metrics in evals_log.items()
            for metric, values in metrics.items()
        ]
        self._unreported = "\t".join([f"[{epoch}]", *cells]) if cells else None
        if epoch % self.period == 0:
            self._report()
        return False

    def after_training(self, model: Any) -> Any:
        self._report()
        return model

    def _report(self) -> None:
        if self._unreported is not None:
            self.logger(self._unreported)
        self._unreported = None


class TrainingCheckPoint(TrainingCallback):
    """Saves the model so far as `NAME_ROUND.json`, from which `xgb_model` goes on.

    Args:
        directory: The folder, which is made if need be.
        name: How each file's name starts.
        as_pickle: Whether to write a pickled `LoadedModel`, as `NAME_ROUND.pkl`, instead.
        interval: The rounds between files.

    Raises:
        UserError: If `interval` is under 1.
    """

    def __init__(
        self,
        directory: str | os.PathLike[str],
        name: str = "model",
        as_pickle: bool = False,
        interval: int = 100,
    ) -> None:
        self.directory, self.name, self.as_pickle = Path(directory).expanduser(), name, as_pickle
        self.interval = _positive("interval", interval)

    def before_training(self, model: Any) -> Any:
        self.directory.mkdir(parents=True, exist_ok=True)
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        if epoch and epoch % self.interval == 0:
            stem = f"{self.name}_{model.earlier_rounds + epoch}"
            if self.as_pickle:
                (self.directory / f"{stem}.pkl").write_bytes(pickle.dumps(model))
            else:
                model.save_model(self.directory / f"{stem}.json")
        return False


def _chosen(argument: str, name: str | None, known: dict[str, Any]) -> str:
    if name is not None and name not in known:
        raise UserError(f"EarlyStopping's {argument} {name} is unknown. {suggestion(name, known)}")
    return name or list(known)[-1]


def _positive(argument: str, value: Any) -> int:
    if (number := converted(argument, getattr(value, "item", lambda: value)(), int)) < 1:
        raise UserError(f"{argument} must be at least 1, not {value}.")
    return int(number)
