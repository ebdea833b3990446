"""The other trainers, on one thread. Each trains on a fold and scores its test rows.

They run at learning rate 0.1 and otherwise their defaults, and keep the round that is best on the
validation data's NDCG@10. Each library is imported only when it is needed.
"""

from functools import partial
from typing import Any

import numpy as np

from experiments.benchmarks.ranking.results import Trainer
from experiments.benchmarks.ranking.sets import Fold

RATE, MOST_ROUNDS, PATIENCE = 0.1, 2000, 300
"""The limits are those of the presets' members, since stopping sooner would cost the peers."""
TRIALS = 25


def xgboost_ndcg(fold: Fold, trials: int | None = 1, seconds: float | None = None) -> np.ndarray:
    from experiments.benchmarks.ranking.xgboost_search import best_scores

    usual = {"objective": "rank:ndcg", "learning_rate": RATE}
    return best_scores(fold, usual, MOST_ROUNDS, PATIENCE, trials, seconds)


def lightgbm_lambdarank(fold: Fold) -> np.ndarray:
    import lightgbm

    train, valid = (
        lightgbm.Dataset(
            t.cells, t.labels, group=t.query_sizes, categorical_feature=[*t.categorical]
        )
        for t in (fold.train, fold.valid)
    )
    settings = {"objective": "lambdarank", "eval_at": [10], "learning_rate": RATE}
    model = lightgbm.train(
        settings | {"num_threads": 1, "seed": fold.seed, "verbosity": -1},
        train,
        MOST_ROUNDS,
        valid_sets=[valid.set_reference(train)],
        callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
    )
    return np.asarray(model.predict(fold.test.cells, num_threads=1))


def catboost_ranker(loss: str, fold: Fold) -> np.ndarray:
    from experiments.benchmarks.ranking.catboost_job import fit, pool

    train, valid, test = (pool(t.rows.to_pandas()) for t in (fold.train, fold.valid, fold.test))
    settings: dict[str, Any] = {
        "loss_function": loss,
        "learning_rate": RATE,
        "iterations": MOST_ROUNDS,
        "early_stopping_rounds": PATIENCE,
        "random_seed": fold.seed,
        "thread_count": 1,
    }
    return fit(train, valid, settings).predict(test, thread_count=1)


PEERS: dict[str, Trainer] = {
    "xgboost": xgboost_ndcg,
    "xgboost_tuned": partial(xgboost_ndcg, trials=TRIALS),
    "lightgbm": lightgbm_lambdarank,
    "catboost_yetirank": partial(catboost_ranker, "YetiRank"),
    "catboost_query_rmse": partial(catboost_ranker, "QueryRMSE"),
}
