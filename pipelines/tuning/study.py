"""The trials of a search: Optuna draws their settings, and says which to drop early."""

import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import optuna

from pipelines.tuning.driver import Driver, tpe_sampler
from pipelines.tuning.trainer import ROUNDS_PER_STEP, Trainer, peak
from stages.core.errors import UserError
from stages.core.search import Range
from stages.core.store import write_json

TRIAL_FORMAT_VERSION = 1
_FIRST_RUNG, _KEPT_ONE_IN = 2 * ROUNDS_PER_STEP, 3
_RANDOM_TRIALS = 8
_DIGITS = 3
_MOST_FAILURES_IN_A_ROW = 20


@dataclass
class Trial:
    number: int
    settings: dict[str, Any]
    """What it changes of the starting settings."""
    state: str = "finished"
    """Or pruned, failed, or out of time."""
    score: float | None = None
    rounds: int | None = None
    """The number of rounds that gave the score."""
    seconds: float = 0.0
    error: str | None = None
    curve: list[float] = field(default_factory=list)


class Study:
    """Trial 0 has the starting settings.

    Each trial's curve is kept in `folder`. A later search goes through the same draws and decisions
    with those curves in place of training, so it resumes exactly.
    """

    def __init__(
        self,
        trainer: Trainer,
        start_rounds: int,
        folder: Path | None,
        check_files: Callable[[], None],
    ) -> None:
        """`check_files` raises if the data has changed, before a trial is kept under its name."""
        self._check_files = check_files
        self._trainer, self._search = trainer, trainer.search
        self._start_rounds, self._folder = start_rounds, folder
        self._sign = 1 if self._search.higher_is_better else -1
        self.trials: list[Trial] = []
        self.recalled = 0
        # Choices are drawn by their place, since Optuna's own cannot be lists.
        space = {
            key: values if isinstance(values, Range) else tuple(range(len(values)))
            for key, values in self._search.space.items()
        }
        points = ({}, *self._search.first)
        self._driver = Driver(
            space,
            tpe_sampler(
                seed=self._search.seed % 2**32, n_startup_trials=_RANDOM_TRIALS, multivariate=True
            ),
            [{key: self._drawn_as(key, value) for key, value in p.items()} for p in points],
            direction="maximize",
            pruner=optuna.pruners.SuccessiveHalvingPruner(_FIRST_RUNG, _KEPT_ONE_IN),
        )

    @property
    def best(self) -> Trial:
        """The earliest of the best."""
        scored = (trial for trial in self.trials if trial.score is not None)
        return max(scored, key=lambda trial: self._sign * (trial.score or 0.0))

    def run(self) -> Iterator[Trial]:
        """Yields each trial as it ends, until the budget is spent."""
        search, failures = self._search, 0
        while len(self.trials) != search.trials:
            left = (search.seconds or np.inf) - sum(trial.seconds for trial in self.trials)
            if left <= 0:
                return
            self.trials.append(trial := self._try(time.perf_counter() + left))
            failures = failures + 1 if trial.error else 0
            if failures == _MOST_FAILURES_IN_A_ROW:
                raise UserError(f"{failures} trials in a row failed. The last: {trial.error}")
            yield trial

    def _try(self, deadline: float) -> Trial:
        began, asked = time.perf_counter(), self._driver.ask(draws=bool(self.trials))
        space = self._search.space
        trial = Trial(asked.number, {k: _setting(v, space[k]) for k, v in asked.params.items()})
        rounds = self._search.max_rounds if trial.number else self._start_rounds
        if kept := self._recall(trial):
            self.recalled += 1
            self._follow(trial, asked, _steps(kept), lambda: False)
            trial.seconds = kept.seconds
        else:
            curves = self._trainer.curves(trial.settings, rounds)
            self._follow(trial, asked, curves, lambda: time.perf_counter() > deadline)
            self._check_files()
            trial.seconds = time.perf_counter() - began
            if self._folder is not None:
                with suppress(OSError):
                    self._folder.mkdir(parents=True, exist_ok=True)
                    self._keep(trial, self._folder)
        score = self._sign * (trial.score or 0.0) if trial.state == "finished" else None
        self._driver.tell(asked, score, avoid=True)
        return trial

    def _follow(
        self,
        trial: Trial,
        asked: optuna.Trial,
        curves: Iterable[list[float]],
        is_late: Callable[[], bool],
    ) -> None:
        """Reads the growing curve until it stops improving, falls behind or runs out of time."""
        try:
            for trial.curve in curves:
                rising = self._sign * np.array(trial.curve)
                trial.rounds, score = peak(rising, self._search.smoothing)
                trial.score = self._sign * score
                asked.report(score, len(trial.curve))
                # Asked of every trial, since that is how it enters the comparison at a rung.
                is_behind = asked.should_prune() and trial.number > len(self._search.first)
                if not trial.number:
                    continue  # The winner is tested against it, so it runs all its rounds.
                if len(trial.curve) - trial.rounds >= self._search.patience:
                    return
                may_drop = len(trial.curve) < self._search.max_rounds
                if may_drop and (is_behind or is_late()):
                    trial.state = "pruned" if is_behind else "out of time"
                    return
        except (UserError, MemoryError) as error:
            if not trial.number:
                raise
            trial.state, trial.error = "failed", str(error) or "out of memory"
            trial.score = trial.rounds = None

    def _drawn_as(self, key: str, value: Any) -> Any:
        values = self._search.space[key]
        return value if isinstance(values, Range) else values.index(value)

    def _keep(self, trial: Trial, folder: Path) -> None:
        if trial.state != "out of time":
            content = {"version": TRIAL_FORMAT_VERSION, "trial": asdict(trial)}
            write_json(folder / f"{trial.number}.json", content)

    def _recall(self, trial: Trial) -> Trial | None:
        """Once one trial is missing, later ones may have met other rivals, and are run again."""
        if self._folder is None or self.recalled < trial.number:
            return None
        with suppress(OSError, ValueError, KeyError, TypeError):
            content = json.loads((self._folder / f"{trial.number}.json").read_bytes())
            kept = Trial(**content["trial"])
            if content["version"] == TRIAL_FORMAT_VERSION and kept.settings == trial.settings:
                return kept
        return None


def _setting(drawn: Any, values: Range | tuple[Any, ...]) -> Any:
    """A fraction is rounded, so that the winner's settings read well."""
    if not isinstance(values, Range):
        return values[drawn]
    if isinstance(values.low, int) and isinstance(values.high, int):
        return drawn
    return float(np.clip(float(f"{drawn:.{_DIGITS}g}"), values.low, values.high))


def _steps(kept: Trial) -> Iterator[list[float]]:
    for first in range(0, len(kept.curve), ROUNDS_PER_STEP):
        yield kept.curve[: first + ROUNDS_PER_STEP]
    if kept.error:
        raise UserError(kept.error)
