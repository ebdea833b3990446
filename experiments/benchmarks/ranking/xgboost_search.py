"""XGBoost under Optuna's TPE, which starts from given settings and draws the tuner's ranges."""

import math
import time
from typing import Any

import numpy as np
import optuna
import xgboost

from experiments.benchmarks.ranking.sets import Fold, Table
from pipelines.config.sources import CONF, bundled_file
from stages.analysis.tuning.planning import TuneParams
from stages.analysis.tuning.space import read_space
from stages.core.search import Range

_SPACE = read_space(bundled_file(CONF / "search_space.yaml")["tune"]["space"])


def best_scores(
    fold: Fold,
    first: dict[str, Any],
    rounds: int,
    patience: int,
    trials: int | None,
    seconds: float | None,
) -> np.ndarray:
    """The test scores of the trial that is best on the validation data.

    Drawn trials have the tuner's patience. With `seconds`, of CPU time, poor trials are pruned to
    make room for more, and the last may run over.
    """
    deadline, models = time.process_time() + (seconds or math.inf), []
    train, valid, test = map(_matrix, (fold.train, fold.valid, fold.test))

    def score(trial: optuna.Trial) -> float:
        settings = first | (_drawn(trial) if trial.number else {})
        model = xgboost.train(
            settings | {"eval_metric": "ndcg@10", "nthread": 1, "seed": fold.seed},
            train,
            rounds,
            evals=[(valid, "valid")],
            early_stopping_rounds=TuneParams.patience if trial.number else patience,
            verbose_eval=False,
            callbacks=[_Pruning(trial)] if seconds else None,
        )
        models.append((model.best_score, model[: model.best_iteration + 1]))
        return model.best_score

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=fold.seed),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=40),
    )
    while not models or (len(study.trials) != trials and time.process_time() < deadline):
        study.optimize(score, n_trials=1)
    return max(models, key=lambda each: each[0])[1].predict(test)


def _matrix(table: Table) -> xgboost.DMatrix:
    kinds = ["c" if f in table.categorical else "q" for f in range(table.features.width)]
    return xgboost.DMatrix(
        table.cells, table.labels, group=table.query_sizes, feature_types=kinds, nthread=1
    )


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
