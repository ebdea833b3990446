"""The tuner, and XGBoost tuned by Optuna for as long as the tuner took on the same fold.

Time is the process's CPU time on one thread, which is wall time on an idle machine. The tuner's
covers its whole run, from writing and reading the files to the report. Neither uses MLflow.
"""

import time
from typing import Any

import numpy as np
import optuna
import xgboost

from experiments.benchmarks.ranking import peers
from experiments.benchmarks.ranking.ours import tuned
from experiments.benchmarks.ranking.sets import Fold
from pipelines.config.sources import CONF, bundled_file
from stages.analysis.tuning.planning import TuneParams
from stages.analysis.tuning.space import read_space
from stages.core.search import Range

_SPACE = read_space(bundled_file(CONF / "search_space.yaml")["tune"]["space"])


def both_tuners(trials: int, fold: Fold) -> np.ndarray:
    """(2, rows): the tuner's scores and XGBoost's."""
    began = time.process_time()
    ours = tuned(fold, trials)
    return np.stack([ours, tuned_xgboost(fold, time.process_time() - began)])


def tuned_xgboost(fold: Fold, seconds: float) -> np.ndarray:
    """TPE from XGBoost's defaults, with median pruning. The last trial may run over the time."""
    deadline, models = time.process_time() + seconds, []
    train, valid, held_out = peers.xgboost_matrices(fold)

    def score(trial: optuna.Trial) -> float:
        settings = _drawn(trial) if trial.number else {}
        model = peers.fit_xgboost(
            train, valid, settings | {"seed": fold.shuffle}, [_Pruning(trial)], TuneParams.patience
        )
        models.append(model)
        return model.best_score

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=fold.shuffle),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=40),
    )
    while not models or time.process_time() < deadline:
        study.optimize(score, n_trials=1)
    return peers.xgboost_scores(max(models, key=lambda model: model.best_score), held_out)


def _drawn(trial: optuna.Trial) -> dict[str, Any]:
    """XGBoost's own objectives, and the tuner's ranges, whose settings it names alike."""
    drawn: dict[str, Any] = {
        "objective": trial.suggest_categorical("objective", ["rank:ndcg", "rank:pairwise"])
    }
    for key, values in _SPACE.items():
        if isinstance(values, Range):
            name = key.rpartition(".")[2]
            suggest: Any = trial.suggest_int if isinstance(values.low, int) else trial.suggest_float
            drawn[name] = suggest(name, values.low, values.high, log=values.log)
    return drawn


class _Pruning(xgboost.callback.TrainingCallback):
    def __init__(self, trial: optuna.Trial) -> None:
        self._trial = trial

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        if (epoch + 1) % 20 == 0:
            self._trial.report(max(evals_log["valid"]["ndcg@10"]), epoch + 1)
            if self._trial.should_prune():
                raise optuna.TrialPruned
        return False
