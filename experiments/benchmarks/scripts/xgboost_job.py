"""Trains XGBoost from Parquet files: FOLDER DEVICE ROUNDS JOBS, a JSON list of settings."""

import json
import sys
from typing import Any

import polars as pl
import xgboost


def matrix(path: str, device: str, reference: Any = None) -> Any:
    table = pl.read_parquet(path)
    features = table.drop("label", "qid").to_numpy()
    if device == "cuda":
        import cupy

        features = cupy.asarray(features)
    labels, ids = table["label"].to_numpy(), table["qid"].to_numpy()
    return xgboost.QuantileDMatrix(features, labels, qid=ids, ref=reference, max_bin=256)


def main(folder: str, device: str, rounds: str, jobs: str) -> None:
    train = matrix(f"{folder}/train.parquet", device)
    valid, test = (
        matrix(f"{folder}/{split}.parquet", device, train) for split in ("valid", "test")
    )
    for job in json.loads(jobs):
        settings = {"device": device, "objective": "rank:ndcg", "eval_metric": "ndcg@10", **job}
        model = xgboost.train(
            settings, train, int(rounds), evals=[(valid, "valid")], verbose_eval=False
        )
        print(model.eval(test, "test"))
        model.save_model(f"{folder}/xgboost.json")


if __name__ == "__main__":
    main(*sys.argv[1:])
