"""Trains CatBoost's YetiRank from Parquet files: FOLDER SETTINGS, which are JSON.

It prints the seconds of `fit`. It imports nothing of this project, so that its time as a process
is CatBoost's own.
"""

import json
import sys
import time
from typing import Any

import catboost
import pandas


def pool(rows: pandas.DataFrame) -> Any:
    cells = rows.drop(columns=["query_id", "label"])
    texts = list(cells.select_dtypes(exclude="number"))
    cells[texts] = cells[texts].astype(object).fillna("")
    return catboost.Pool(cells, rows["label"], texts, group_id=rows["query_id"])


def fit(train: Any, valid: Any, settings: dict[str, Any]) -> Any:
    """It measures the validation data only if it may stop on it."""
    model = catboost.CatBoostRanker(verbose=False, allow_writing_files=False, **settings)
    if "early_stopping_rounds" not in settings:
        return model.fit(train)
    return model.set_params(eval_metric="NDCG:top=10;type=Exp").fit(train, eval_set=valid)


def main(folder: str, settings: str) -> None:
    train, valid, test = (
        pool(pandas.read_parquet(f"{folder}/{split}.parquet"))
        for split in ("train", "valid", "test")
    )
    began = time.perf_counter()
    model = fit(train, valid, {"loss_function": "YetiRank", **json.loads(settings)})
    seconds = time.perf_counter() - began
    model.predict(test)
    model.save_model(f"{folder}/catboost.cbm")
    print(seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
