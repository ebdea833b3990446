"""Callbacks for the estimators, with XGBoost's names and meanings. XGBoost's own work too."""

import os
import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from stages.core.errors import UserError
from stages.core.names import suggestion
from stages.core.params import converted
from stages.model.loaded.wording import warn

EvalsLog = dict[str, dict[str, list[float]]]
"""For `validation_0` and so on, each metric after each round."""
# XGBoost maximises a function whose name starts so, and minimises any other.
_RISING = ("auc", "map", "ndcg", "pre")


class TrainingCallback:
    """`model` is a `ModelInTraining`, and `epoch` counts this fit's rounds from 0.

    Return True from either `_iteration` method to stop.
    """

    def before_training(self, model: Any) -> Any:
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        return False

    def after_training(self, model: Any) -> Any:
        return model


class LearningRateScheduler(TrainingCallback):
    """The rate for `epoch` is set after that round, so the first has the estimator's own."""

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
    """Stops after `rounds` rounds that do not beat the best by more than `min_delta`.

    It watches the last metric of the last set unless told which. `save_best` drops the trees
    after the best round, which predictions leave out in any case.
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
            self._sign, self._best = (1 if self._maximizes(model, metric) else -1), 0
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

    def _maximizes(self, model: Any, metric: str) -> bool:
        known = model.higher_is_better(metric) if self.maximize is None else self.maximize
        if known is not None:
            return bool(known)
        rises = metric.startswith(_RISING) and metric != "mape"
        if not rises and metric.endswith("_score"):
            warn(
                f"Early stopping takes {metric} for a cost, as XGBoost does, and keeps its lowest. "
                "If higher is better, use callbacks=[EarlyStopping(rounds=..., maximize=True)]."
            )
        return rises


class EvaluationMonitor(TrainingCallback):
    """Reports the metrics every `period` rounds, and after the last."""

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
    """Saves `NAME_ROUND.json`, or a pickled `LoadedModel`, after every `interval` rounds."""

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
