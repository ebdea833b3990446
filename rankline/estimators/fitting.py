"""Takes a fit through its rounds, with its log, progress bar and callbacks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rankline.callback import EarlyStopping, EvalsLog, EvaluationMonitor
from rankline.estimators.functions import FunctionMetric, name_of
from rankline.estimators.in_training import ModelInTraining
from stages.analysis.comparison.audit import STOPPED, TRAINED, remembered
from stages.analysis.comparison.seen import SeenRows
from stages.core.errors import UserError
from stages.core.interrupts import keeps_ctrl_c
from stages.core.types import Dataset, Model, Scores
from stages.training import Training

_METHODS = ("before_training", "before_iteration", "after_iteration", "after_training")


class Fit:
    """With no callback and no function to call, the rounds run without waiting for the host."""

    def __init__(
        self,
        training: Training,
        data: Dataset,
        callbacks: Sequence[Any],
        functions: Sequence[Callable[..., float]],
        metric_of: Callable[..., FunctionMetric],
    ) -> None:
        """`metric_of(function, targets)` binds one of the `functions` that are metrics."""
        self.training, self._data, self._callbacks = training, data, callbacks
        self._taps = {f"validation_{i}": tap for i, tap in enumerate(training.bound.watched)}
        self._functions: dict[str, dict[str, tuple[FunctionMetric, Scores]]] = {}
        for name, (data, scores) in zip(self._taps, training.bound.watched.values(), strict=True):
            own = {name_of(each): (metric_of(each, data.targets), scores) for each in functions}
            self._functions[name] = own
        self._is_stepped = bool(callbacks or (functions and self._taps))
        self._logged = 0
        self.log: EvalsLog = {name: {} for name in self._taps}
        starts = zip(self._taps, training.start, strict=False)
        self.model = ModelInTraining(
            training,
            {name: means | self._own_means(name) for name, means in starts},
            self._functions,
        )

    @keeps_ctrl_c
    def run(self, verbose: int, progress: bool) -> None:
        with self._reporter(verbose, progress) as report:
            for _ in self._steps() if self._is_stepped else self.training.run():
                self.write_log()
                report()

    def write_log(self) -> None:
        """Brings `log` up to the rounds that have finished."""
        rounds = self.training.rounds
        if rounds == self._logged:
            return
        for name, tap in self._taps.items():
            fresh = self.training.collected(tap)[self._logged :]
            # XGBoost watches the last metric and the stages the first, so it was moved there.
            first, *others = fresh[0]
            added = {metric: [means[metric] for means in fresh] for metric in (*others, first)}
            added |= {metric: [mean] for metric, mean in self._own_means(name).items()}
            for metric, values in added.items():
                self.log[name].setdefault(metric, [])[self._logged :] = values
        self._logged = rounds

    def best_score(self) -> float | None:
        """The watched metric at the best round, under early stopping."""
        if self.model.best_score is not None or not self.training.settings.early_stopping_rounds:
            return self.model.best_score
        history = [*self.training.collected("valid"), *self.training.start[-1:]]
        return float(
            next(iter(history[self.model.best_iteration - self.model.earlier_rounds].values()))
        )

    def seen_rows(self, model: Model) -> tuple[SeenRows, ...]:
        """A sample of the rows that shaped `model`, by which `compare` knows them."""
        splits: dict[str, tuple[Dataset, str | None]] = {"train": (self._data, TRAINED)}
        if model.best_round is not None and self._taps:
            last, watched = [*self._taps][-1], self.training.bound.watched
            stoppers = [each for each in self._callbacks if isinstance(each, EarlyStopping)]
            names = {each.data_name or last for each in stoppers} or {last}
            for name in sorted(names & self._taps.keys()):
                splits[self._taps[name]] = watched[self._taps[name]][0], STOPPED
        return remembered(model, splits, self.training.backend)

    def _own_means(self, name: str) -> dict[str, float]:
        return {
            metric: measure(scores) for metric, (measure, scores) in self._functions[name].items()
        }

    def _steps(self) -> Iterator[None]:
        training = self.training
        self._pass_model("before_training")
        for epoch in range(training.settings.rounds):
            if self._is_stopped("before_iteration", epoch):
                break
            training.step()
            yield
            if self._is_stopped("after_iteration", epoch) or training.has_stalled:
                break
        if not training.rounds:
            raise UserError(
                "A callback stopped the fit before its first round, so it has no trees."
            )
        self._pass_model("after_training")

    def _is_stopped(self, method: str, epoch: int) -> bool:
        log = {name: metrics for name, metrics in self.log.items() if metrics}
        return any(getattr(each, method)(self.model, epoch, log) for each in self._callbacks)

    def _pass_model(self, method: str) -> None:
        for callback in self._callbacks:
            model = getattr(callback, method)(model=self.model)
            if not isinstance(model, ModelInTraining):
                raise UserError(f"{type(callback).__name__}.{method} must return the model.")
            self.model = model

    @contextmanager
    def _reporter(self, verbose: int, progress: bool) -> Iterator[Callable[[], None]]:
        bar, shown = None, 0
        if progress:
            from tqdm.auto import tqdm

            bar = tqdm(total=self.training.settings.rounds, unit="round")
        monitor = EvaluationMonitor(
            period=int(verbose) or 1, logger=print if bar is None else bar.write
        )

        def report() -> None:
            nonlocal shown
            for epoch in range(shown, self._logged) if verbose else ():
                monitor.after_iteration(self.model, epoch, self.log)
            if bar is not None:
                if self.log and self._logged:
                    metric, values = [*[*self.log.values()][-1].items()][-1]
                    bar.set_postfix_str(f"{metric} {values[-1]:.5f}", refresh=False)
                bar.update(self._logged - shown)
            shown = self._logged

        try:
            yield report
            monitor.after_training(self.model)
        finally:
            if bar is not None:
                bar.close()


def checked_callbacks(callbacks: Any) -> list[Any]:
    given = [] if callbacks is None else callbacks
    if not isinstance(given, list | tuple) or not all(
        not isinstance(each, type) and all(hasattr(each, method) for method in _METHODS)
        for each in given
    ):
        raise UserError(
            "callbacks must be a list of rankline.callback.TrainingCallback objects, or of "
            f"XGBoost's, not {callbacks!r}."
        )
    return [_as_ours(callback) for callback in given]


def _as_ours(callback: Any) -> Any:
    """XGBoost's early stopping wants its own booster, and would minimise `mrr` or `recall`."""
    kind = type(callback)
    if (kind.__module__, kind.__name__) != ("xgboost.callback", "EarlyStopping"):
        return callback
    same = {
        name: vars(callback)[name] for name in ("rounds", "metric_name", "maximize", "save_best")
    }
    return EarlyStopping(data_name=callback.data, min_delta=callback._min_delta, **same)
