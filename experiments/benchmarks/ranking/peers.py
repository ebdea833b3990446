"""The other trainers, on one thread. Each trains on a fold and scores its held-out rows.

They run at learning rate 0.1 and otherwise their defaults, and keep the round that is best on the
validation part's NDCG@10, stopping 50 rounds after it.
"""

from typing import Any

import numpy as np

from experiments.benchmarks.ranking.sets import Fold, Table

RATE, MOST_ROUNDS, PATIENCE = 0.1, 1000, 50


def xgboost_ndcg(fold: Fold) -> np.ndarray:
    train, valid, held_out = xgboost_matrices(fold)
    return xgboost_scores(fit_xgboost(train, valid, {"seed": fold.shuffle}), held_out)


def xgboost_matrices(fold: Fold) -> list[Any]:
    import xgboost

    width = fold.train.features.shape[1]
    kinds = ["c" if f in fold.train.categorical else "q" for f in range(width)]
    return [
        xgboost.DMatrix(t.features, t.labels, group=t.query_sizes, feature_types=kinds, nthread=1)
        for t in (fold.train, fold.valid, fold.held_out)
    ]


def fit_xgboost(
    train: Any,
    valid: Any,
    settings: dict[str, Any],
    callbacks: Any = None,
    patience: int = PATIENCE,
) -> Any:
    import xgboost

    usual = {"objective": "rank:ndcg", "eval_metric": "ndcg@10", "learning_rate": RATE}
    return xgboost.train(
        usual | {"nthread": 1} | settings,
        train,
        MOST_ROUNDS,
        evals=[(valid, "valid")],
        early_stopping_rounds=patience,
        verbose_eval=False,
        callbacks=callbacks,
    )


def xgboost_scores(model: Any, rows: Any) -> np.ndarray:
    return model.predict(rows, iteration_range=(0, model.best_iteration + 1))


def lightgbm_lambdarank(fold: Fold) -> np.ndarray:
    import lightgbm

    train, valid = (
        lightgbm.Dataset(
            t.features, t.labels, group=t.query_sizes, categorical_feature=list(t.categorical)
        )
        for t in (fold.train, fold.valid)
    )
    settings = {"objective": "lambdarank", "eval_at": [10], "learning_rate": RATE}
    model = lightgbm.train(
        settings | {"num_threads": 1, "seed": fold.shuffle, "verbosity": -1},
        train,
        MOST_ROUNDS,
        valid_sets=[valid.set_reference(train)],
        callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
    )
    return np.asarray(model.predict(fold.held_out.features, num_threads=1))


def catboost_ranker(loss: str, fold: Fold) -> np.ndarray:
    import catboost
    import pandas

    def pool(table: Table) -> Any:
        cells = pandas.DataFrame(table.features)
        for feature in table.categorical:
            cells[feature] = cells[feature].fillna(-1).astype(int)
        categorical = list(table.categorical)
        return catboost.Pool(cells, table.labels, categorical, group_id=table.query_of_row)

    model = catboost.CatBoostRanker(
        loss_function=loss,
        eval_metric="NDCG:top=10;type=Exp",
        learning_rate=RATE,
        iterations=MOST_ROUNDS,
        early_stopping_rounds=PATIENCE,
        random_seed=fold.shuffle,
        thread_count=1,
        verbose=False,
        allow_writing_files=False,
    )
    model.fit(pool(fold.train), eval_set=pool(fold.valid))
    return model.predict(pool(fold.held_out), thread_count=1)
