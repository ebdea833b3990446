"""Drives Optuna, for `pipeline=tune` and for sweeps: it draws trials and hears their scores."""

import math
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from stages.core.errors import UserError
from stages.core.search import Range

Space = Mapping[str, Range | tuple[Any, ...]]
"""By key, a range or the choices."""


class Driver:
    """A study over one space.

    `sampler` is one of Optuna's, or what makes a grid's from its values. `first` are points to try
    before any is drawn. `study` holds further arguments of `optuna.create_study`.
    """

    def __init__(
        self, space: Space, sampler: Any, first: Iterable[dict[str, Any]] = (), **study: Any
    ) -> None:
        self._space = {key: _distribution(values) for key, values in space.items()}
        self.most_trials: float = math.inf
        if is_grid := callable(sampler):
            grid = {key: _grid_values(key, values) for key, values in self._space.items()}
            sampler, self.most_trials = sampler(grid), math.prod(map(len, grid.values()))
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(sampler=sampler, load_if_exists=True, **study)
        if is_grid:
            # The grid's sampler stops the study at its end, which only `optimize` allows.
            self._study.stop = lambda: None  # type: ignore[method-assign]
        for point in first:
            self._study.enqueue_trial(point)

    def ask(self, draws: bool = True) -> optuna.Trial:
        """The next trial, with the drawn values in its `params`."""
        return self._study.ask(self._space if draws else None)

    def tell(self, trial: optuna.Trial, score: float | None, avoid: bool = False) -> None:
        """The sampler ignores a trial with no score, unless it is told to `avoid` its like."""
        unscored = TrialState.PRUNED if avoid else TrialState.FAIL
        self._study.tell(trial, score, unscored if score is None else None)

    def best(self) -> optuna.trial.FrozenTrial | None:
        is_scored = self._study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        return self._study.best_trial if is_scored else None


def tpe_sampler(**settings: Any) -> optuna.samplers.TPESampler:
    """Without Optuna's warning that drawing the keys jointly is experimental."""
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        return optuna.samplers.TPESampler(**settings)


def _distribution(values: Range | tuple[Any, ...]) -> optuna.distributions.BaseDistribution:
    if not isinstance(values, Range):
        return CategoricalDistribution(values)
    low, high, step = values.low, values.high, values.step or 1
    if isinstance(low, int) and isinstance(high, int) and isinstance(step, int):
        return IntDistribution(low, high, values.log, step)
    return FloatDistribution(low, high, values.log, values.step)


def _grid_values(key: str, values: Any) -> list[Any]:
    if isinstance(values, CategoricalDistribution):
        return list(values.choices)
    if values.step is None:
        raise UserError(f"A grid cannot hold the interval of {key}. Give it a range or a list.")
    count = round((values.high - values.low) / values.step)
    return [values.low + place * values.step for place in range(count)]
