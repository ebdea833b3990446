"""The trials of a search: Optuna draws their settings, and says which to drop early."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import optuna

from pipelines.tuning.driver import Driver, tpe_sampler
from pipelines.tuning.trainer import ROUNDS_PER_STEP, Trainer, peak
from stages.core.errors import UserError
from stages.core.search import Range
from stages.core.store import write_json
from stages.core.together import together

TRIAL_FORMAT_VERSION = 1
_FIRST_RUNG, _KEPT_ONE_IN = 2 * ROUNDS_PER_STEP, 3
_RANDOM_TRIALS, _TRIALS_PER_UNHEARD = 8, 3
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


@dataclass
class _Drawn:
    trial: Trial
    asked: optuna.Trial
    curves: Iterator[list[float]] | None
    """None once the trial has ended."""
    is_recalled: bool = False

    def step(self) -> None:
        trial = self.trial
        assert self.curves is not None
        try:
            trial.curve = next(self.curves)
        except StopIteration:
            self.curves = None
        except (UserError, MemoryError) as error:
            if not trial.number:
                raise
            trial.state, trial.error = "failed", str(error) or "out of memory"
            trial.score = trial.rounds = self.curves = None


class Study:
    """Trial 0 has the starting settings.

    The trials under way take each step together. None passes an earlier one, so each meets the same
    rivals at a rung, and what a draw has heard follows from its number alone. So the trials are the
    same however many the device has room for.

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
        """Those that have ended, with all before them."""
        self._drawn: list[_Drawn] = []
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
                seed=self._search.seed % 2**32,
                n_startup_trials=_RANDOM_TRIALS,
                multivariate=True,
                constant_liar=False,  # It would steer away from the good trials under way.
            ),
            [{key: self._drawn_as(key, value) for key, value in p.items()} for p in points],
            direction="maximize",
            pruner=optuna.pruners.SuccessiveHalvingPruner(_FIRST_RUNG, _KEPT_ONE_IN),
        )

    @property
    def best(self) -> Trial:
        """The earliest of the best."""
        return self.ranked[0]

    @property
    def ranked(self) -> list[Trial]:
        """Those that have a score, the best first."""
        scored = (trial for trial in self.trials if trial.score is not None)
        return sorted(scored, key=lambda trial: -self._sign * (trial.score or 0.0))

    def run(self) -> Iterator[Trial]:
        """Yields the trials in order, until the budget is spent."""
        failures = 0
        while True:
            began = time.perf_counter()
            under_way, first = self._under_way, len(self._drawn)
            tasks: list[Callable[[], None]] = [each.step for each in under_way]
            # As tasks, so that the device has the others' rounds to work on meanwhile.
            while self._may_draw(first + len(tasks) - len(under_way), len(tasks)):
                tasks.append(self._start_next)
            if not tasks:
                return
            together(tasks, self._trainer.at_once)
            under_way += self._drawn[first:]
            training = [each.trial for each in under_way if not each.is_recalled]
            for trial in training:
                trial.seconds += (time.perf_counter() - began) / len(training)
            for each in under_way:
                self._judge(each)
            for each in takewhile(lambda each: not each.curves, self._drawn[len(self.trials) :]):
                self.trials.append(trial := self._ended(each))
                failures = failures + 1 if trial.error else 0
                if failures == _MOST_FAILURES_IN_A_ROW:
                    raise UserError(f"{failures} trials in a row failed. The last: {trial.error}")
                yield trial

    @property
    def _under_way(self) -> list[_Drawn]:
        return [each for each in self._drawn[len(self.trials) :] if each.curves]

    @property
    def _is_late(self) -> bool:
        return sum(each.trial.seconds for each in self._drawn) >= (self._search.seconds or np.inf)

    def _heard_before(self, number: int) -> int:
        """How many trials' scores a draw goes by. The fewer there are, the more each counts."""
        if number < _RANDOM_TRIALS:
            return 0
        unheard = max(0, number - _RANDOM_TRIALS - 1) // _TRIALS_PER_UNHEARD
        return number - min(unheard, self._search.at_once - 1)

    def _may_draw(self, number: int, under_way: int) -> bool:
        has_room = under_way < min(self._trainer.at_once, self._search.at_once)
        is_ready = has_room and self._heard_before(number) <= len(self.trials)
        return is_ready and number != self._search.trials and not self._is_late

    def _start_next(self) -> None:
        self._drawn.append(drawn := self._draw())
        drawn.step()

    def _draw(self) -> _Drawn:
        number, space = len(self._drawn), self._search.space
        for each in self._drawn[self._heard_before(number - 1) : self._heard_before(number)]:
            score = each.trial.score if each.trial.state == "finished" else None
            self._driver.tell(each.asked, score and self._sign * score, avoid=True)
        asked = self._driver.ask(draws=bool(number))
        trial = Trial(number, {k: _setting(v, space[k]) for k, v in asked.params.items()})
        if kept := self._recall(trial):
            self.recalled, trial.seconds = self.recalled + 1, kept.seconds
            return _Drawn(trial, asked, _steps(kept), is_recalled=True)
        rounds = self._search.max_rounds if number else self._start_rounds
        return _Drawn(trial, asked, self._trainer.curves(trial.settings, rounds))

    def _judge(self, drawn: _Drawn) -> None:
        """Ends a trial that has stopped improving, fallen behind or run out of time."""
        trial, search = drawn.trial, self._search
        if not drawn.curves:
            return
        trial.rounds, score = peak(self._sign * np.array(trial.curve), search.smoothing)
        trial.score = self._sign * score
        drawn.asked.report(score, len(trial.curve))
        # Asked of every trial, since that is how it enters the comparison at a rung.
        is_behind = drawn.asked.should_prune() and trial.number > len(search.first)
        if not trial.number:
            return  # The winner is tested against it, so it runs all its rounds.
        if len(trial.curve) - trial.rounds >= search.patience:
            drawn.curves = None
        elif len(trial.curve) < search.max_rounds and (
            is_behind or (self._is_late and not drawn.is_recalled)
        ):
            trial.state, drawn.curves = "pruned" if is_behind else "out of time", None

    def _ended(self, drawn: _Drawn) -> Trial:
        trial = drawn.trial
        if trial.state == "out of time":
            self._folder = None  # Later trials may have lacked a rival.
        if not drawn.is_recalled:
            self._check_files()
            if self._folder is not None:
                content = {"version": TRIAL_FORMAT_VERSION, "trial": asdict(trial)}
                with suppress(OSError):
                    write_json(self._folder / f"{trial.number}.json", content)
        return trial

    def _drawn_as(self, key: str, value: Any) -> Any:
        values = self._search.space[key]
        return value if isinstance(values, Range) else values.index(value)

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
