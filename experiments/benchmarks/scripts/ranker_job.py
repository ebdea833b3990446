"""Trains `Ranker` from Parquet files, with the arguments of xgboost_job.py."""

import json
import sys

import polars as pl

from rankline import Ranker


def main(folder: str, device: str, rounds: str, jobs: str) -> None:
    tables = (pl.read_parquet(f"{folder}/{split}.parquet") for split in ("train", "valid", "test"))
    train, valid, test = ((table.drop("label"), table["label"]) for table in tables)
    for job in json.loads(jobs):
        ranker = Ranker(n_estimators=int(rounds), device=device, eval_metric="ndcg@10", **job)
        print(ranker.fit(*train, eval_set=[valid], verbose=False).score(*test))
        ranker.save_model(f"{folder}/ranker.json")


if __name__ == "__main__":
    main(*sys.argv[1:])
